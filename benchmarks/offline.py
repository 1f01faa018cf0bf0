"""The parts that need no cluster: dumps, awkward shapes, and start-up."""

from argparse import Namespace
from collections.abc import Iterable
from math import ceil
from pathlib import Path

import msgspec

from benchmarks.drift import Json, Scenario, drifted
from benchmarks.lifelike import with_bulk, with_history
from benchmarks.measure import COST_COLUMNS, FailedError, Workbench, median, progress, show
from benchmarks.shapes import SHAPES
from resettle.cli.common import without_cycle_collection
from resettle.snapshot.folder import write_snapshot
from tests.builders import TAKEN_AT, capture_of

_OUTCOME = ("evictions", "blocked", "digest")
_QUERY = "SELECT namespace, count(*) FROM pods GROUP BY ALL"
_START_UP_RUNS = 9
PATIENCE = 20  # times a drifted cluster's processor time, after which a shape is stopped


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
            snapshot, limit = snapshot_for(bench, name, nodes, options), ceil(PATIENCE * usual)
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


def start_up(bench: Workbench, options: Namespace) -> None:
    bench.export("--from", write_dump(drifted(30, options.seed), bench.folder))
    commands = {"resettle --help": ("--help",), "a small query": ("query", bench.snapshot, _QUERY)}
    rows = [
        (name, *median([bench.resettle(*words) for _ in range(_START_UP_RUNS)]).cells())
        for name, words in commands.items()
    ]
    show("Start-up", ("command", *COST_COLUMNS), rows)


def snapshot_for(bench: Workbench, shape: str, nodes: int, options: Namespace) -> Path:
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
