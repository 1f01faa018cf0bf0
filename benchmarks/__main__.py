"""Prints the chosen parts of the benchmark as Markdown. README.md gives the method."""

import argparse
import os
import platform
import signal
import sys
import tempfile
from pathlib import Path

from benchmarks import commands, evicting, live, offline, packing
from benchmarks.measure import MEMORY_MIB, Workbench
from benchmarks.shapes import SHAPES
from benchmarks.trace import read_trace

TRACE_PARTS = {"packing": packing.packing, "packed": packing.packed, "gpus": packing.gpus}
PARTS = {
    "start-up": offline.start_up,
    "dumps": offline.dumps,
    "shapes": offline.shapes,
    "commands": commands.commands,
    "loading": live.loading,
    "live": live.live,
    "apply": evicting.apply,
    "requests": evicting.requests,
    "quality": evicting.quality,
    **TRACE_PARTS,
}


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def _program(text: str) -> Path:
    if not os.access(text, os.X_OK):
        raise argparse.ArgumentTypeError(f"{text} is not a program")
    return Path(text).absolute()


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--peer", type=_program, help="a kubernetes-sigs/descheduler binary")
    parser.add_argument(
        "--trace",
        nargs=2,
        type=Path,
        metavar=("NODES.csv", "PODS.csv"),
        help="the node and pod lists of Alibaba's cluster-trace-gpu-v2023",
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--live-nodes", nargs="+", type=_positive, default=[1000, 5000])
    parser.add_argument("--shape-nodes", nargs="+", type=_positive, default=[1000, 5000])
    parser.add_argument("--command-nodes", nargs="+", type=_positive, default=[1000, 5000])
    parser.add_argument("--every-command", action="store_true", help="those with no target too")
    parser.add_argument("--packing-nodes", nargs=2, type=_positive, default=[400, 1000])
    parser.add_argument("--snapshots", type=Path, help="keep the shapes' snapshots here, for reuse")
    sizes = {
        "--runs": 3,
        "--dump-nodes": 100,
        "--apply-nodes": 1000,
        "--loading-nodes": 100,
        "--evictions": 1000,
        "--quality-nodes": 30,
        "--quality-seeds": 5,
        "--packing-seeds": 3,
        "--packed-nodes": 60,
        "--gpu-nodes": 60,
        "--gpu-seeds": 3,
    }
    for name, default in sizes.items():
        parser.add_argument(name, type=_positive, default=default)
    options = parser.parse_args()
    options.parts = options.parts or [p for p in PARTS if options.trace or p not in TRACE_PARTS]
    if not options.trace and TRACE_PARTS.keys() & options.parts:
        parser.error(f"the parts {', '.join(TRACE_PARTS)} need --trace")
    try:
        options.trace = options.trace and read_trace(*options.trace)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    return options


def main() -> None:
    options = _options()
    # Leave through the `with` blocks, which stop the servers.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    gibibytes = MEMORY_MIB / 1024
    print(
        f"{os.cpu_count()} cores ({platform.machine()}), {gibibytes:.0f} GiB, {platform.system()}, "
        f"Python {platform.python_version()}. Seed {options.seed}; medians of {options.runs}."
    )
    for part in options.parts:
        with tempfile.TemporaryDirectory(prefix="resettle-bench-") as folder:
            PARTS[part](Workbench(Path(folder)), options)


if __name__ == "__main__":
    main()
