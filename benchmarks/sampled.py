"""Runs `resettle ARGUMENTS`, and writes to a file the share of its time that each stage took.

A hundred times a second it notes the innermost stage on the stack.
"""

import json
import signal
import sys
import time
from collections import Counter
from functools import cache
from pathlib import Path
from types import FrameType

# By how the name of a module starts.
STAGES = {
    "SQL": ("sql.", "query."),
    "scores": ("model.scores", "model.resource_scores"),
    "filters": ("model.filters", "model.parked"),
    "preemption": ("model.preemption", "model.placeholders"),
    "node groups": ("model.growth", "model.skews", "plan.supply"),
    "the failure's queue": ("model.failure", "model.playout", "model.queue"),
    "outcomes": ("model.impact", "model.pending", "model.survival"),
    "the planner": ("plan.",),
    "the reserve": ("advise.reserve.",),
    "deploys": ("manifests.", "advise."),
}
REST = "reading and writing"


@cache
def stage_of(module: str) -> str | None:
    name = module.removeprefix("resettle.") if module.startswith("resettle.") else ""
    return next((stage for stage, starts in STAGES.items() if name.startswith(starts)), None)


def main() -> None:
    seconds, last = Counter[str](), time.perf_counter()

    def note(_: int, frame: FrameType | None) -> None:
        nonlocal last
        stage = None
        while frame and not stage:
            stage, frame = stage_of(frame.f_globals.get("__name__", "")), frame.f_back
        now = time.perf_counter()
        seconds[stage or REST] += now - last
        last = now

    def write() -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)
        shares = {stage: each / seconds.total() for stage, each in seconds.most_common()}
        Path(sys.argv[1]).write_text(json.dumps(shares))

    signal.signal(signal.SIGXCPU, lambda *_: write())  # it is about to be stopped
    signal.signal(signal.SIGALRM, note)
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    try:
        from resettle.cli import main as resettle

        resettle(sys.argv[2:], "resettle")
    finally:
        write()


if __name__ == "__main__":
    main()
