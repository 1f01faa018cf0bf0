"""The parts that need no cluster: dumps, awkward shapes, other commands, and start-up."""

import sys
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterable
from math import ceil
from pathlib import Path

import msgspec

from benchmarks.drift import POLICY, Json, Scenario, drifted, plain_nodes
from benchmarks.lifelike import with_bulk, with_history
from benchmarks.measure import COST_COLUMNS, Cost, FailedError, Workbench, median, progress, show
from benchmarks.shapes import SHAPES
from resettle.cli.common import without_cycle_collection
from resettle.snapshot.folder import write_snapshot
from tests.builders import TAKEN_AT, ZONE, capture_of

_OUTCOME = ("evictions", "blocked", "digest")
_QUERY = "SELECT namespace, count(*) FROM pods GROUP BY ALL"
_START_UP_RUNS = 9
_DRAINED_SHARE = 0.03
_PATIENCE = 20  # times a drifted cluster's processor time, after which a shape is stopped


def dumps(bench: Workbench, options: Namespace) -> None:
    rows = []
    for nodes in (options.dump_nodes, 10 * options.dump_nodes):
        scenario = drifted(nodes, options.seed)
        dump = write_dump(scenario, bench.folder)
        source = ("--from", dump, "--at", TAKEN_AT.isoformat())
        cost = median([bench.export(*source) for _ in range(options.runs)])
        rows.append((nodes, scenario.pod_count, round(dump.stat().st_size / 2**20), *cost.cells()))
    show("Export from one JSON dump", ("nodes", "pods", "dump MiB", *COST_COLUMNS), rows)


def shapes(bench: Workbench, options: Namespace) -> None:
    columns = ("cluster", *COST_COLUMNS, "processor time, in drifted", *_OUTCOME)
    for nodes in options.shape_nodes:
        rows, usual = [], 0.0
        for name in ("drifted", *options.shapes):
            snapshot, limit = _snapshot(bench, name, nodes, options), ceil(_PATIENCE * usual)
            try:
                cost = median([bench.plan(snapshot, limit) for _ in range(options.runs)])
                outcome: tuple[object, ...] = bench.outcome()
            except FailedError as error:
                if not usual:
                    raise
                progress(str(error))
                cost, outcome = error.cost, ("unfinished", "", "")
            usual = usual or cost.processor
            rows.append((name, *cost.cells(), f"{cost.processor / usual:.1f}", *outcome))
            progress(str(rows[-1]))
        show(f"`plan` on each shape: {nodes:,} nodes", columns, rows)


def commands(bench: Workbench, options: Namespace) -> None:
    bench.use(POLICY | {"resettle": {"steer": True}})
    unsteered = bench.folder / "unsteered.yaml"
    unsteered.write_text(msgspec.json.encode(POLICY).decode())
    for nodes in options.command_nodes:
        snapshot, drain = _snapshot(bench, "drifted", nodes, options), bench.folder / "drain"
        plan = ("plan", snapshot, "--out", bench.plan_folder)
        names = list(plain_nodes(nodes))[: ceil(nodes * _DRAINED_SHARE)]
        drained = [f"--drain={name}" for name in names]
        contenders = {
            "plan": plan,
            "plan --policy recommended": (*plan, "--policy", "recommended"),
            "plan --policy consolidate": (*plan, "--policy", "consolidate"),
            "plan, with no caps": (*plan, "--policy", unsteered),
            "plan, with no caps and steered": (*plan, "--policy", bench.policy),
            "plan --drain --until-empty": (
                "plan",
                snapshot,
                *drained,
                "--until-empty",
                "--out",
                drain,
            ),
            "simulate --lose, a zone": ("simulate", snapshot, "--lose", f"{ZONE}=a"),
            "simulate --lose-each node": ("simulate", snapshot, "--lose-each", "node"),
            "advise": ("advise", snapshot, "--out", bench.folder / "advice"),
        }
        costs = defaultdict(list)
        for _ in range(options.runs):
            for name, words in contenders.items():
                costs[name].append(bench.resettle(*words))
                progress(f"{name}: {costs[name][-1]}")
            costs["one wave of that drain"].append(_one_wave(bench, snapshot, drain))
        usual = median(costs["plan"])
        rows = [
            (name, *cost.cells(), f"{cost.seconds / usual.seconds:.1f}", f"{busy:.1f}")
            for name, cost in zip(costs, map(median, costs.values()), strict=True)
            for busy in [cost.processor / usual.processor]
        ]
        columns = ("command", *COST_COLUMNS, "time, in plans", "processor time, in plans")
        show(f"Beside `plan` with the default policy: {nodes:,} nodes", columns, rows)


def _one_wave(bench: Workbench, snapshot: Path, plan: Path) -> Cost:
    """The applier is already running when it plans a wave, so start-up does not count."""
    whole = bench.run(sys.executable, Path(__file__).with_name("timed_replan.py"), snapshot, plan)
    seconds, processor = map(float, bench.log.read_text().split()[-2:])
    return Cost(seconds, processor, whole.mebibytes)


def start_up(bench: Workbench, options: Namespace) -> None:
    bench.export("--from", write_dump(drifted(30, options.seed), bench.folder))
    commands = {"resettle --help": ("--help",), "a small query": ("query", bench.snapshot, _QUERY)}
    rows = [
        (name, *median([bench.resettle(*words) for _ in range(_START_UP_RUNS)]).cells())
        for name, words in commands.items()
    ]
    show("Start-up", ("command", *COST_COLUMNS), rows)


def _snapshot(bench: Workbench, shape: str, nodes: int, options: Namespace) -> Path:
    """Made in this process and without bulk, none of which a snapshot holds."""
    folder = (options.snapshots or bench.folder) / f"{shape}-{nodes}-{options.seed}"
    if not folder.exists():
        scenario = SHAPES.get(shape, drifted)(nodes, options.seed)
        save_snapshot(with_history(scenario.manifests()), folder)
    return folder


def save_snapshot(manifests: Iterable[Json], folder: Path) -> None:
    with without_cycle_collection():
        capture = capture_of(manifests, captured="all")
        write_snapshot(capture.snapshot("bench", TAKEN_AT), folder)


def write_dump(scenario: Scenario, folder: Path) -> Path:
    """One indented List, as `kubectl get -o json` writes."""
    dump = folder / "cluster.json"
    with dump.open("wb") as file:
        separator = b'{\n    "apiVersion": "v1",\n    "items": ['
        for item in map(with_bulk, with_history(scenario.manifests())):
            text = b"\n" + msgspec.json.format(msgspec.json.encode(item), indent=4)
            file.write(separator + text.replace(b"\n", b"\n        "))
            separator = b","
        file.write(b'\n    ],\n    "kind": "List"\n}\n')
    return dump
