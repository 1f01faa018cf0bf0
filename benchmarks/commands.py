"""Each command beside a plain `plan` of the same snapshot, and its target."""

import sys
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from math import ceil
from pathlib import Path
from typing import NamedTuple

import msgspec

from benchmarks.drift import POLICY, numbered, plain_nodes
from benchmarks.measure import COST_COLUMNS, Cost, FailedError, Workbench, median, progress, show
from benchmarks.offline import PATIENCE, snapshot_for
from tests import builders
from tests.builders import ZONE

_PLAIN = "plan --policy recommended"
_DRAINED_SHARE, _LEAST_SHOWN = 0.03, 0.05
_SHARES, _WAVE = "shares.json", Path(__file__).with_name("timed_replan.py")
_MOST_MIB, _MOST_GROWTH = {1000: 1024, 5000: 2048}, 6 / 5
_API = (
    "import sys; from resettle import api; api.open(sys.argv[1]).simulate(lose_each='zone').height"
)


class Contender(NamedTuple):
    name: str
    words: tuple[object, ...]
    target: float | None = None  # in plain plans
    shape: str = "drifted"


def commands(bench: Workbench, options: Namespace) -> None:
    """Contenders without a target are left out unless they are asked for."""
    before: dict[tuple[str, str], tuple[int, Cost]] = {}
    for nodes in options.command_nodes:
        rows, profiles = [], []
        for (shape, name), (cost, usual, target, profile) in _measured(
            bench, nodes, options
        ).items():
            ratio, growth = cost.seconds / usual.seconds, 0.0
            if smaller := before.get((shape, name)):
                growth = (cost.seconds / smaller[1].seconds) / (nodes / smaller[0])
            before[shape, name] = nodes, cost
            misses = {
                "unfinished": cost.processor >= PATIENCE * usual.processor,
                "time": target is not None and ratio > target,
                "memory": cost.mebibytes > _MOST_MIB.get(nodes, cost.mebibytes),
                "growth": growth > _MOST_GROWTH,
            }
            missed = ", ".join(what for what, is_missed in misses.items() if is_missed)
            ratios = f"{ratio:.1f}", f"{cost.processor / usual.processor:.1f}"
            rows.append((name, shape, *cost.cells(), *ratios, target or "", missed))
            if missed:
                profiles.append((name, shape, profile))
        columns = "command", "cluster", *COST_COLUMNS, "in plans", "processor, in plans"
        show(f"Beside `{_PLAIN}`: {nodes:,} nodes", (*columns, "target", "missed"), rows)
        if profiles:
            title = f"Where the time of each miss goes: {nodes:,} nodes"
            show(title, ("command", "cluster", "profile"), profiles)


def _measured(
    bench: Workbench, nodes: int, options: Namespace
) -> dict[tuple[str, str], tuple[Cost, Cost, float | None, str]]:
    """Each one's cost, that of a plain plan, its target and its profile. They run by turns."""
    chosen = [
        each
        for each in _contenders(bench, nodes, options)
        if each.target or options.every_command or each.name == _PLAIN
        if each.shape in ("drifted", *options.shapes)
    ]
    costs: dict[tuple[str, str], list[Cost]] = defaultdict(list)
    profiles, shares = {}, bench.folder / _SHARES
    for _ in range(options.runs):
        for each in chosen:
            plain = costs.get((each.shape, _PLAIN)) or costs.get(("drifted", _PLAIN))
            limit = ceil(PATIENCE * plain[0].processor) if plain else 0
            shares.write_text("{}")
            try:
                cost = bench.run(*each.words, limit=limit)
            except FailedError as error:
                if not error.is_stopped:
                    raise
                cost = error.cost
            if _WAVE in each.words:  # it times itself
                cost = Cost(*map(float, bench.log.read_text().split()[-2:]), cost.mebibytes)
            costs[each.shape, each.name].append(cost)
            stages = msgspec.json.decode(shares.read_bytes()).items()
            profiles[each.shape, each.name] = ", ".join(
                f"{stage} {share:.0%}" for stage, share in stages if share >= _LEAST_SHOWN
            )
            progress(f"{each.name}, {each.shape}: {cost}")
    return {
        (each.shape, each.name): (
            median(costs[each.shape, each.name]),
            median(costs.get((each.shape, _PLAIN)) or costs["drifted", _PLAIN]),
            each.target,
            profiles[each.shape, each.name],
        )
        for each in chosen
    }


def _contenders(bench: Workbench, nodes: int, options: Namespace) -> Iterator[Contender]:
    """A shape's plain plan comes first. One that has none is held to the drifted cluster's."""
    folder = bench.folder
    program = sys.executable, "-P", Path(__file__).with_name("sampled.py"), folder / _SHARES
    each_zone, zone_a = ("--lose-each", "zone"), f"{ZONE}=a"

    def on(shape: str, name: str, command: str, *words: object, target: int | None = None):
        snapshot = snapshot_for(bench, shape, nodes, options)
        return Contender(name, (*program, command, snapshot, *words), target, shape)

    def plan(shape: str, name: str, *words: object, out: str = "other", target: int | None = None):
        return on(shape, name, "plan", *words, "--out", folder / out, target=target)

    def written(name: str, document: object) -> Path:
        (folder / name).write_bytes(msgspec.json.encode(document))
        return folder / name

    given = {"kind": "Deployment", "namespace": numbered("team", 0), "pending": 6}
    deployment = [*builders.owners("new", given | {"spread": [{"topologyKey": "zone"}]})]
    gate = "--manifests", written("new.json", builders.find(deployment, "Deployment", "new"))
    for shape in ("drifted", "packed", "priorities"):
        yield plan(shape, _PLAIN, "--policy", "recommended", out=shape)
        yield on(shape, "simulate --lose-each zone", "simulate", *each_zone, target=2)
        yield on(shape, "simulate --lose-each node", "simulate", "--lose-each", "node", target=2)
        yield on(shape, "the gate, --lose-each zone", "simulate", *gate, *each_zone, target=3)
        page = "--plan", folder / shape, "--out", folder / "report.html"
        yield on(shape, "report --plan", "report", *page, target=3)
        both = "--remove", zone_a, "--lose", f"{ZONE}=b"
        yield on(shape, "simulate --remove and --lose", "simulate", *both, target=3)
        drain = "--policy", "maintenance", "--drain", zone_a, "--until-empty"
        yield plan(shape, "plan --drain, a zone", *drain, target=8)
    yield on("drifted", "advise", "advise", "--out", folder / "advice", target=5)
    reserve = "--reserve", "zone", "--out", folder / "reserve"
    yield on("packed", "advise --reserve zone", "advise", *reserve, target=8)
    uncapped = "--policy", written("uncapped.json", POLICY)
    for shape in ("tenants", "not-in-selectors"):
        yield plan(shape, "plan, with no caps", *uncapped, target=4)

    yield plan("drifted", "plan, with no caps", *uncapped)
    steered = written("steered.json", POLICY | {"resettle": POLICY["resettle"] | {"steer": True}})
    yield plan("drifted", "plan, with no caps and steered", "--policy", steered)
    yield on("drifted", "check", "check")
    snapshot = snapshot_for(bench, "drifted", nodes, options)
    yield Contender("api, simulate(lose_each=zone)", (sys.executable, "-c", _API, snapshot))
    few = [f"--drain={name}" for name in list(plain_nodes(nodes))[: ceil(nodes * _DRAINED_SHARE)]]
    yield plan("drifted", "plan --drain, 3% of the nodes", *few, "--until-empty", out="drain")
    wave = sys.executable, _WAVE, snapshot, folder / "drain"
    yield Contender("one wave of that drain", wave)
    if options.every_command:
        yield plan("scaled", _PLAIN, "--policy", "recommended")
        yield on("scaled", "simulate --peak", "simulate", "--peak")
        for shape in ("drifted", "scaled"):
            yield plan(shape, "plan --policy consolidate", "--policy", "consolidate")
