"""Apply plans under kills and faults at seeded random points, and check what apply promises.

    python -m tests.apply.faults --applies 200 --seed 1

The checks rest on what the proxy and a watch of all pods saw, not on what apply reports.
"""

import argparse
import multiprocessing
import os
import random
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from resettle.cli import main as resettle
from resettle.errors import InputError
from resettle.records.folder import RECEIPT_FILE
from tests import builders
from tests.apply.stage import Stage
from tests.support.cluster import Cluster
from tests.support.proxy import EXPIRED, Answer, Proxy, Reset, Stall, failure

WORKLOADS = {
    "web": {"pods": {"a1": 2, "b1": 2}, "budget": {"maxUnavailable": 1}},
    "db": {"pods": {"a1": 2, "b1": 1}, "kind": "StatefulSet", "budget": {"minAvailable": 2}},
    "api": {"pods": {"a1": 2, "b1": 1}},
    "guarded": {"pods": {"a1": 1, "b1": 1}, "annotations": {"karpenter.sh/do-not-disrupt": "true"}},
}
NODES = ("a1", "b1", "c1")
OPTIONS = ("--lease-duration", "1", "--api-timeout", "20")
BREACHES = (
    "unapproved evictions",
    "pods evicted twice",
    "budgets broken",
    "unreadable receipts",
    "receipts that disagree with the cluster",
    "approved evictions left undone",
    "crashes",
)


class Witness:
    """Watches every pod. A workload's budget, and the policy, let it be one pod short."""

    def __init__(self, tally):
        self.approved, self.departed = set(), set()
        self._tally = tally
        self._ready = {name: set() for name in WORKLOADS}

    def __call__(self, change, pod):
        meta = pod["metadata"]
        uid, name = meta["uid"], meta["labels"]["workload"]
        if change != "DELETED" and "deletionTimestamp" not in meta:
            if pod["status"]["phase"] == "Running":
                self._ready[name].add(uid)
        elif uid not in self.departed:
            self.departed.add(uid)
            self._ready[name].discard(uid)
            self._tally["evictions"] += 1
            self._tally["unapproved evictions"] += uid not in self.approved
            wanted = sum(WORKLOADS[name]["pods"].values())
            self._tally["budgets broken"] += len(self._ready[name]) < wanted - 1


class Saboteur:
    """The proxy's fault for one apply, or for two at once."""

    def __init__(self, proxy, tally, seed):
        self.victim = None
        self._proxy, self._tally = proxy, tally
        self._random, self._lock = random.Random(seed), threading.Lock()
        self._signal = self._random.choice([signal.SIGKILL] * 6 + [signal.SIGTERM] * 3 + [None])
        # Most requests only list and watch, so count those that surround an eviction, or all.
        self._counts_all = self._random.random() < 0.4
        self._countdown = self._random.randint(1, 45 if self._counts_all else 5)

    def __call__(self, request):
        with self._lock:
            if request.is_eviction:
                earlier = {done.uid for done in self._proxy.evictions}
                self._tally["pods evicted twice"] += request.uid in earlier
            self._countdown -= self._counts_all or "/shop/" in request.path
            if self._countdown == 0 and self._signal and self.victim:
                delay = self._random.choice([0, self._random.uniform(0, 0.3)])
                threading.Timer(delay, self._strike, [self._signal]).start()
                self._signal = None
            if self._random.random() < (0.3 if request.is_eviction else 0.03):
                return self._fault(request)
            return None

    def _strike(self, number):
        if self.victim.exitcode is None:
            with suppress(ProcessLookupError):
                os.kill(self.victim.pid, number)
                self._tally[number.name] += 1

    def _fault(self, request):
        faults = {
            "429": Answer(429, "Too many requests", retry_after=self._random.choice([0, 0, 1])),
            "500": failure(500),
            "reset before the request": Reset(),
            "reset after the request": Reset(after=True),
            "stall": Stall(self._random.uniform(0.1, 1.5)),
        }
        if request.is_watch:
            faults["410"] = EXPIRED
        elif request.is_eviction:
            faults["all watches broken"] = None
        name = self._random.choice(sorted(faults))
        self._tally[f"fault: {name}"] += 1
        if faults[name] is None:
            self._proxy.break_watches()
        return faults[name]


def _apply(arguments, log):
    sys.stdout = sys.stderr = log.open("a", buffering=1)
    resettle(arguments)


class FaultRun:
    def __init__(self, stage, seed):
        self.tally = Counter()
        self._stage, self._random = stage, random.Random(seed)
        self._witness = Witness(self.tally)
        # Each apply is a real process, forked from one that has done the imports.
        self._processes = multiprocessing.get_context("forkserver")
        self._processes.set_forkserver_preload(
            [
                "tests.apply.stage",
                "tests.support.proxy",
                "tests.support.cluster",
                "resettle.apply.summary",
                "resettle.cli.apply",
            ]
        )

    def run(self, applies):
        """At least `applies`: the last plan is seen through."""
        cluster = self._stage.cluster
        cluster.kubelets.observers.append(self._witness)
        try:
            cluster.load(builders.manifests({name: {} for name in NODES}, WORKLOADS))
            while self.tally["applies"] < applies:
                self._see_through(self._propose())
                breaches = {name: self.tally[name] for name in BREACHES if self.tally[name]}
                print(f"{self.tally['applies']} applies:", breaches or "no breach", file=sys.stderr)
        finally:
            cluster.kubelets.observers.remove(self._witness)
        return self.tally

    def _propose(self):
        """Taint the fullest node, plan, and veto at random. Returns the approved UIDs."""
        stage = self._stage
        pods = Counter(pod["spec"].get("nodeName") for pod in stage.cluster.items("Pod"))
        for name in NODES:
            is_fullest = name == max(NODES, key=pods.__getitem__)
            taints = [{"key": "retiring", "effect": "NoSchedule"}] if is_fullest else None
            stage.cluster.patch("Node", None, name, {"spec": {"taints": taints}})
        shutil.rmtree(stage.folder, ignore_errors=True)
        stage.plan()
        stage.proxy.requests.clear()
        approved = set()
        for move in stage.document["moves"]:
            if self._random.random() < 0.2:
                stage.veto(move["pod"])
                self.tally["vetoes"] += 1
            else:
                approved.add(move["uid"])
        self._witness.approved = approved
        self.tally["plans"] += 1
        return approved

    def _see_through(self, approved):
        stage, is_whole = self._stage, True
        for _ in range(50):
            if 0 in self._apply_once():
                break
            if self._read_receipt() and self._random.random() < 0.25:
                (stage.folder / RECEIPT_FILE).unlink()
                self.tally["receipts deleted"] += 1
                is_whole = False
        stage.cluster.settle(0.3)
        departed = self._witness.departed & {move["uid"] for move in stage.document["moves"]}
        receipt = self._read_receipt()
        claimed = (
            {entry.uid for entry in receipt.evictions if entry.evicted_at} if receipt else set()
        )
        is_truthful = claimed == departed if is_whole else claimed <= departed
        self.tally["receipts that disagree with the cluster"] += not is_truthful
        self.tally["approved evictions left undone"] += len(approved - departed)

    def _apply_once(self):
        """Returns the exit codes. Now and then two appliers start together."""
        stage, log = self._stage, self._stage.home / "apply.log"
        start = log.stat().st_size if log.exists() else 0
        stage.proxy.fault = saboteur = Saboteur(stage.proxy, self.tally, self._random.random())
        arguments = list(map(str, stage.arguments(*OPTIONS)))
        count = 2 if self._random.random() < 0.1 else 1
        processes = [
            self._processes.Process(target=_apply, args=(arguments, log)) for _ in range(count)
        ]
        for process in processes:
            process.start()
        saboteur.victim = processes[0]
        for process in processes:
            process.join(300)
            process.kill()
        self.tally["applies"] += count
        self.tally["pairs started together"] += count == 2
        if "Traceback" in (output := log.read_text()[start:]):
            self.tally["crashes"] += 1
            print(output, file=sys.stderr)
        return [process.exitcode for process in processes]

    def _read_receipt(self):
        try:
            return self._stage.receipt
        except InputError:
            self.tally["unreadable receipts"] += 1
            return None


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--applies", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    started = time.monotonic()
    with Cluster() as cluster, Proxy(cluster) as proxy, tempfile.TemporaryDirectory() as home:
        tally = FaultRun(Stage(cluster, proxy, Path(home)), options.seed).run(options.applies)
    for name in (*sorted(tally.keys() - set(BREACHES)), *BREACHES):
        print(f"{tally[name]:6}  {name}")
    print(f"{time.monotonic() - started:6.0f}  seconds")
    return int(any(tally[name] for name in BREACHES))


if __name__ == "__main__":
    sys.exit(main())
