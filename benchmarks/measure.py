"""Running whole processes, and printing what they cost."""

import compileall
import hashlib
import os
import statistics
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

import resettle
from benchmarks.drift import POLICY, Json
from resettle.output import print_rows
from resettle.planfile.folder import read_plan
from tests.support.cluster import Cluster

MEMORY_MIB = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**20
_PEER_FLAGS = (
    "--secure-port=0",
    "--disable-metrics",
    "--client-connection-qps=5000",
    "--client-connection-burst=5000",
)


@dataclass(frozen=True)
class Cost:
    seconds: float
    processor: float  # seconds, of all threads
    mebibytes: float  # peak resident memory

    def then(self, other: "Cost") -> "Cost":
        times = self.seconds + other.seconds, self.processor + other.processor
        return Cost(*times, max(self.mebibytes, other.mebibytes))

    def cells(self) -> tuple[str, str, str]:
        return f"{self.seconds:.2f}", f"{self.processor:.2f}", f"{self.mebibytes:.0f}"


COST_COLUMNS = ("seconds", "processor seconds", "peak MiB")


def median(costs: Sequence[Cost]) -> Cost:
    """The median times, and the highest peak."""
    return Cost(
        statistics.median(cost.seconds for cost in costs),
        statistics.median(cost.processor for cost in costs),
        max(cost.mebibytes for cost in costs),
    )


class FailedError(RuntimeError):
    def __init__(self, message: str, cost: Cost, is_stopped: bool) -> None:
        super().__init__(message)
        self.cost, self.is_stopped = cost, is_stopped


class Workbench:
    """A folder with the policy in it, in which the tools run."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.policy, self.log = folder / "policy.yaml", folder / "last.log"
        self.snapshot, self.plan_folder = folder / "snapshot", folder / "plan"
        self.use(POLICY)
        # As pip does on install. Under PYTHONDONTWRITEBYTECODE, a checkout compiles on every run.
        compileall.compile_dir(Path(resettle.__file__).parent, quiet=1)

    def use(self, policy: Json) -> None:
        self.policy.write_text(yaml.safe_dump(policy))

    def run(self, *command: object, limit: int = 0) -> Cost:
        """`limit` is in processor seconds. A failure is raised: its time would mean nothing."""
        stopwatch = [sys.executable, "-S", "-I", Path(__file__).with_name("stopwatch.py"), self.log]
        words = [str(word) for word in command]
        code, *figures = subprocess.check_output([*stopwatch, str(limit), *words]).split()
        seconds, processor, kibibytes = map(float, figures)
        cost = Cost(seconds, processor, kibibytes / 1024)
        if int(code):
            said = self.log.read_text()[-2000:]
            raise FailedError(f"{' '.join(words)}: exit {int(code)}\n{said}", cost, int(code) < 0)
        return cost

    def resettle(self, *arguments: object, limit: int = 0) -> Cost:
        return self.run(Path(sys.executable).with_name("resettle"), *arguments, limit=limit)

    def export(self, *source: object) -> Cost:
        return self.resettle("export", *source, "--out", self.snapshot)

    def plan(self, snapshot: Path | None = None, limit: int = 0) -> Cost:
        files = (snapshot or self.snapshot, "--policy", self.policy, "--out", self.plan_folder)
        return self.resettle("plan", *files, limit=limit)

    def mend(self, cluster: Cluster) -> None:
        self.export("--kubeconfig", cluster.exporter)
        self.plan()
        self.resettle("apply", self.plan_folder, "--kubeconfig", cluster.applier)

    def peer(self, program: Path, kubeconfig: Path) -> Cost:
        """One cycle of kubernetes-sigs/descheduler."""
        files = (f"--kubeconfig={kubeconfig}", f"--policy-config-file={self.policy}")
        return self.run(program, *files, *_PEER_FLAGS)

    def outcome(self) -> tuple[int, int, str]:
        """The last plan's evictions and blocked findings, and a digest of those evictions."""
        plan = read_plan(self.plan_folder)
        moves = repr([(move.key, move.wave, move.predicted_node) for move in plan.moves])
        return len(plan.moves), len(plan.blocked), hashlib.sha256(moves.encode()).hexdigest()[:8]


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def show(title: str, columns: Sequence[str], rows: Sequence[Sequence[object]], *notes: str) -> None:
    print(f"\n### {title}\n", flush=True)
    print_rows(columns, rows, style="markdown")
    for note in notes:
        print(f"\n{note}")
    sys.stdout.flush()
