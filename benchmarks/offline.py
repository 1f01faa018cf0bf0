"""The parts that need no cluster: dumps, awkward shapes, and start-up."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

import msgspec

from benchmarks.drift import Scenario, drifted
from benchmarks.measure import Workbench, median, progress, show
from benchmarks.shapes import SHAPES
from tests.builders import TAKEN_AT

_COLUMNS = (
    *("cluster", "nodes", "pods", "dump MiB", "export s", "plan s", "peak MiB", "growth"),
    *("evictions", "blocked", "digest"),
)
_QUERY = "SELECT namespace, count(*) FROM pods GROUP BY ALL"
_START_UP_RUNS = 9


def dumps(bench: Workbench, options: Namespace) -> None:
    rows = _at_two_sizes(bench, "drifted", drifted, options.dump_nodes, options)
    show("From one JSON dump", _COLUMNS, rows)


def shapes(bench: Workbench, options: Namespace) -> None:
    rows = [
        row
        for name in options.shapes
        for row in _at_two_sizes(bench, name, SHAPES[name], options.shape_nodes, options)
    ]
    show("Shapes that break naive joins", _COLUMNS, rows)


def start_up(bench: Workbench, options: Namespace) -> None:
    bench.export("--from", write_dump(drifted(30, options.seed), bench.folder))
    commands = {"resettle --help": ("--help",), "a small query": ("query", bench.snapshot, _QUERY)}
    rows = [
        (name, *median([bench.resettle(*words) for _ in range(_START_UP_RUNS)]).cells())
        for name, words in commands.items()
    ]
    show("Start-up", ("command", "seconds", "peak MiB"), rows)


def _at_two_sizes(
    bench: Workbench,
    name: str,
    make: Callable[[int, int], Scenario],
    smaller: int,
    options: Namespace,
) -> list[tuple[object, ...]]:
    """`growth` is the time of export and plan, over that at the smaller size."""
    rows, totals = [], []
    for nodes in (smaller, 10 * smaller):
        scenario = make(nodes, options.seed)
        dump = write_dump(scenario, bench.folder)
        source = ("--from", dump, "--at", TAKEN_AT.isoformat())
        runs = [(bench.export(*source), bench.plan()) for _ in range(options.runs)]
        export, plan = map(median, zip(*runs, strict=True))
        totals.append(export.then(plan))
        size = (name, nodes, scenario.pod_count, round(dump.stat().st_size / 2**20))
        costs = (export.cells()[0], plan.cells()[0], totals[-1].cells()[1])
        growth = f"{totals[-1].seconds / totals[0].seconds:.1f}"
        rows.append((*size, *costs, growth, *bench.outcome()))
        progress(", ".join(f"{c} {cell}" for c, cell in zip(_COLUMNS, rows[-1], strict=True)))
    return rows


def write_dump(scenario: Scenario, folder: Path) -> Path:
    """One indented List, as `kubectl get -o json` writes."""
    dump = folder / "cluster.json"
    with dump.open("wb") as file:
        separator = b'{\n    "apiVersion": "v1",\n    "items": ['
        for item in scenario.manifests():
            text = b"\n" + msgspec.json.format(msgspec.json.encode(item), indent=4)
            file.write(separator + text.replace(b"\n", b"\n        "))
            separator = b","
        file.write(b'\n    ],\n    "kind": "List"\n}\n')
    return dump
