"""Apply plans under seeded kills, faults and changes, and check what apply promises.

    python -m tests.apply.faults --applies 200 --seed 1

The checks rest on what the proxy and a watch of all pods saw, not on what apply reports.
"""

import argparse
import itertools
import multiprocessing
import os
import random
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

from resettle.cli import main as resettle
from resettle.errors import InputError
from resettle.records.folder import RECEIPT_FILE
from tests import builders
from tests.apply.stage import EMPTY, Stage, is_ready, with_hashes
from tests.support.api import ApiError
from tests.support.cluster import Cluster
from tests.support.kubelets import running_status
from tests.support.processes import wait_for
from tests.support.proxy import EXPIRED, Answer, Proxy, Reset, Stall, failure

ROLLING = {"strategy": {"rollingUpdate": {"maxUnavailable": 0}}, "revisionHistoryLimit": 1}
SURGED = {"kind": "Deployment", "ownerSpec": ROLLING}
WORKLOADS = {
    "web": {"pods": {"a1": 2, "b1": 2}, "budget": {"maxUnavailable": 1}},
    "db": {"pods": {"a1": 2, "b1": 1}, "kind": "StatefulSet", "budget": {"minAvailable": 2}},
    "api": {"pods": {"a1": 2, "b1": 1}},
    "cart": {"pods": {"a1": 2, "b1": 1}, "budget": {"maxUnavailable": 0}} | SURGED,
    "lone": {"pods": {"a1": 1}} | SURGED,
    "guarded": {"pods": {"a1": 2}, "annotations": {"karpenter.sh/do-not-disrupt": "true"}},
    # It comes during the review of a drain, and could move only with downtime that nobody saw.
    "solo": {"pods": {}, "kind": "Deployment", "ownerSpec": {"strategy": {"type": "Recreate"}}},
}
# A Service over a whole workload is dark only if that is, so these select single pods.
SERVICES = {
    "api-leader": {"app": "api", "role": "leader"},
    "db-0": {"statefulset.kubernetes.io/pod-name": "db-0"},
}
NODES = ("a1", "b1", "c1")
OPTIONS = ("--lease-duration=1", "--api-timeout=20", "--ready-timeout=6", "--budget-timeout=10")
KINDS = ("mend", "steer", "drain")  # of plans, in turn
IN_FLIGHT_SECONDS = 0.5  # for a change to reach the applier, and a request to leave it
BREACHES = (
    "unapproved evictions",
    "evictions from a node that was not approved and cordoned",
    "pods evicted twice",
    "evictions with nowhere to land",
    "budgets broken",
    "last Ready pods lost",
    "Services left with no Ready pod",
    "surged workloads below their Ready count",
    "stray pods",
    "steering entries left behind",
    "nodes wrongly labelled or reported",
    "marks left by a call-off",
    "unreadable receipts",
    "receipts that disagree with the cluster",
    "approved evictions left undone",
    "crashes",
)


def is_surged(name):
    return WORKLOADS[name].get("kind") == "Deployment"


class Witness:
    """Watches every pod. A workload may be one pod short, and one that is surged none."""

    def __init__(self, tally):
        self.approved, self.departed = set(), set()
        self.drained, self.vetoed = set(), set()  # a drain approves nodes, but for vetoed pods
        self.replicas = {name: sum(given["pods"].values()) for name, given in WORKLOADS.items()}
        self.asked_at = {}  # by UID: when its last eviction request reached the proxy
        self.ready = defaultdict(set)
        self.may_darken = set()  # workloads for which a drain has shown that risk to a Service
        self._behind = {name: {} for name in SERVICES}  # the Ready pods, and since when
        self._tally = tally
        self.begin()

    def begin(self):
        """Of a plan, with every workload whole."""
        self.floor = {name: count - (not is_surged(name)) for name, count in self.replicas.items()}
        self._hurt_at = {}
        self.closed_at = float("inf")  # since when no node takes a replacement

    def __call__(self, change, pod):
        meta = pod["metadata"]
        uid, name = meta["uid"], meta["labels"]["workload"]
        ready, was_ready = self.ready[name], uid in self.ready[name]
        (ready.add if change != "DELETED" and is_ready(pod) else ready.discard)(uid)
        self._follow_services(change, pod)
        if change != "DELETED" and "deletionTimestamp" not in meta:
            if was_ready and uid not in ready:  # not the applier's doing, but it may take no more
                self._hurt_at[name] = time.monotonic()
                self.floor[name] = min(self.floor[name], len(ready))
        elif uid not in self.departed and self.replicas[name]:
            self.departed.add(uid)
            # A Deployment's pods also go by rollouts, scaling and undone surges.
            if uid in self.asked_at or not is_surged(name):
                self._tally["evictions"] += 1
                is_drained = pod["spec"].get("nodeName") in self.drained and uid not in self.vetoed
                self._tally["unapproved evictions"] += not (uid in self.approved or is_drained)
            is_late = self.asked_at.get(uid, 0) > self.closed_at + IN_FLIGHT_SECONDS
            self._tally["evictions with nowhere to land"] += is_late and not is_surged(name)
            if was_ready and len(ready) < max(self.floor[name], 1):
                self._blame(name, uid)

    def _follow_services(self, change, pod):
        meta = pod["metadata"]
        uid, is_leaving = meta["uid"], change == "DELETED" or "deletionTimestamp" in meta
        for name, behind in self._behind.items():
            if (
                not is_leaving
                and is_ready(pod)
                and SERVICES[name].items() <= meta["labels"].items()
            ):
                behind.setdefault(uid, time.monotonic())
            elif (since := behind.pop(uid, None)) and is_leaving and not behind:
                if meta["labels"]["workload"] in self.may_darken:
                    self._tally["last pods of a Service moved, as reviewed"] += 1
                elif self.asked_at.get(uid, float("inf")) < since + IN_FLIGHT_SECONDS:
                    self._tally["evictions in flight as the leader changed"] += 1
                else:
                    self._tally["Services left with no Ready pod"] += 1

    def _blame(self, name, uid):
        hurt_at = self._hurt_at.get(name, float("-inf"))
        if self.asked_at.get(uid, float("inf")) < hurt_at + IN_FLIGHT_SECONDS:
            self._tally["evictions in flight as a sibling failed"] += 1
            self.floor[name] = len(self.ready[name])
            return
        self._tally[
            "surged workloads below their Ready count" if is_surged(name) else "budgets broken"
        ] += 1
        self._tally["last Ready pods lost"] += not self.ready[name]
        print(f"{name} fell to {len(self.ready[name])} Ready pods", file=sys.stderr)


class Meddler:
    """Changes the cluster under a running apply, and mends it afterwards."""

    def __init__(self, cluster, witness, tally):
        self.touched = set()  # workloads whose moves may rightly be skipped
        self._cluster, self._witness, self._tally = cluster, witness, tally

    def meddle(self, chance):
        changes = [self.sibling_fails, self.replacements_never_start, self.nodes_are_cordoned]
        change = chance.choice([*changes, self.rollout, self.scaling, self.leader_changes])
        self._tally[f"change: {change.__name__.replace('_', ' ')}"] += 1
        with suppress(ApiError):  # the pod has just gone
            change(chance)

    def sibling_fails(self, chance):
        name = self._pick(chance, ["web", "db", "api", "cart"])
        pods = [
            p for p in self._cluster.items("Pod") if p["metadata"]["labels"]["workload"] == name
        ]
        ready = list(filter(is_ready, pods))
        for pod in chance.sample(ready, min(len(ready), chance.randint(1, 2))):
            self._cluster.set_status("Pod", "shop", pod["metadata"]["name"], running_status(False))

    def leader_changes(self, chance):
        self.touched.add("api")
        self._elect(chance.choice(self._candidates()))

    def _candidates(self):
        return [p for p in self._cluster.items("Pod") if p["metadata"]["labels"]["app"] == "api"]

    def _elect(self, leader):
        for pod in self._candidates():
            role = "leader" if pod["metadata"]["uid"] == leader["metadata"]["uid"] else None
            labels = {"metadata": {"labels": {"role": role}}}
            self._cluster.patch("Pod", "shop", pod["metadata"]["name"], labels)

    def replacements_never_start(self, chance):
        self._cluster.kubelets.behaviours[self._pick(chance, sorted(WORKLOADS))] = "unready"

    def nodes_are_cordoned(self, chance):
        self.touched |= WORKLOADS.keys()
        for name in (names := chance.choice([NODES, [chance.choice(NODES)]])):
            self._cluster.patch("Node", None, name, {"spec": {"unschedulable": True}})
        if names == NODES:
            self._witness.closed_at = min(self._witness.closed_at, time.monotonic())

    def rollout(self, chance):
        template = {"metadata": {"annotations": {"test.example/revision": str(chance.random())}}}
        spec = {"template": template, "revisionHistoryLimit": chance.randint(0, 1)}
        self._cluster.patch(
            "Deployment", "shop", self._pick(chance, ["cart", "lone"]), {"spec": spec}
        )

    def scaling(self, chance):
        name, witness = self._pick(chance, ["cart", "lone"]), self._witness
        usual = sum(WORKLOADS[name]["pods"].values())
        count = witness.replicas[name] = usual + (witness.replicas[name] == usual)
        witness.floor[name] = min(witness.floor[name], count)
        self._cluster.patch("Deployment", "shop", name, {"spec": {"replicas": count}})

    def deploy_during_review(self, chance, solos):
        """Pods that no plan has listed land on the nodes that are to be drained."""
        for name in set(NODES) - self._witness.drained:
            self._cluster.patch("Node", None, name, {"spec": {"unschedulable": True}})
        self.scale_solo(solos)
        self.rollout(chance)
        self.mend()

    def scale_solo(self, count):
        self._witness.replicas["solo"] = count
        self._cluster.patch("Deployment", "shop", "solo", {"spec": {"replicas": count}})

    def mend(self):
        cluster, witness = self._cluster, self._witness
        cluster.kubelets.behaviours.clear()
        for name in NODES:
            cluster.patch("Node", None, name, {"spec": {"unschedulable": None}})

        def is_whole():
            pods = cluster.items("Pod")
            for pod in pods:
                if pod["status"]["phase"] == "Running" and not is_ready(pod):
                    with suppress(ApiError):
                        cluster.set_status("Pod", "shop", pod["metadata"]["name"], running_status())
            cluster.settle(0.4)
            owned = [pod for pod in cluster.items("Pod") if not is_stray(pod)]
            counts = Counter(pod["metadata"]["labels"]["workload"] for pod in owned)
            return all(map(is_ready, owned)) and counts == +Counter(witness.replicas)

        wait_for(is_whole, "every workload to be whole")
        if not any("role" in pod["metadata"]["labels"] for pod in self._candidates()):
            self._elect(self._candidates()[0])
        self.touched.clear()

    def is_closed(self, request):
        """Whether the pod that an eviction is for has gone, or is on an approved, cordoned node."""
        pods = (pod for pod in self._cluster.items("Pod") if pod["metadata"]["uid"] == request.uid)
        return all(
            node in self._witness.drained
            and self._cluster.get("Node", None, node)["spec"].get("unschedulable")
            for node in (pod["spec"]["nodeName"] for pod in pods)
        )

    def _pick(self, chance, names):
        self.touched.add(name := chance.choice(names))
        return name


def is_stray(pod):
    meta = pod["metadata"]
    is_owned = any(owner.get("controller") for owner in meta.get("ownerReferences", ()))
    is_released = "resettle.io/released" in meta["labels"]
    return "deletionTimestamp" not in meta and (is_released or not is_owned)


class Saboteur:
    """The proxy's fault for one apply, or for two at once."""

    def __init__(self, proxy, witness, meddler, tally, seed):
        self.victim = None
        self._proxy, self._witness, self._meddler, self._tally = proxy, witness, meddler, tally
        self._random, self._lock = random.Random(seed), threading.Lock()
        self._signal = self._random.choice([signal.SIGKILL] * 6 + [signal.SIGTERM] * 3 + [None])
        # Most requests only list and watch, so count those that surround an eviction, or all.
        self._counts_all = self._random.random() < 0.4
        self._countdown = self._random.randint(1, 70 if self._counts_all else 16)
        self._meddles_in = self._random.randint(1, 12) if self._random.random() < 0.4 else -1

    def __call__(self, request):
        with self._lock:
            if request.is_eviction:
                self._witness.asked_at[request.uid] = time.monotonic()
                earlier = {done.uid for done in self._proxy.evictions}
                self._tally["pods evicted twice"] += request.uid in earlier
                if self._witness.drained and not self._meddler.is_closed(request):
                    self._tally["evictions from a node that was not approved and cordoned"] += 1
            self._tally["steering entries written"] += (
                request.method == "PATCH"
                and "/steerings/" in request.path
                and "dryRun" not in request.path
            )
            self._tally["releases asked for"] += request.is_release
            self._meddles_in -= "/shop/" in request.path
            if self._meddles_in == 0:
                self._meddles_in = -1
                self._meddler.meddle(self._random)
            self._countdown -= self._counts_all or "/shop/" in request.path
            if self._countdown == 0 and self._signal and self.victim:
                delay = self._random.choice([0, self._random.uniform(0, 0.3)])
                threading.Timer(delay, self._strike, [self._signal]).start()
                self._signal = None
            if self._random.random() < (
                0.3 if request.is_eviction or request.method == "PATCH" else 0.03
            ):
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


def _workload(move):
    return move["workload"].split("/")[1]


def _apply(arguments, log):
    sys.stdout = sys.stderr = log.open("a", buffering=1)
    resettle(arguments)


class FaultRun:
    def __init__(self, stage, seed, kinds=KINDS):
        self.tally, self._kinds = Counter(), itertools.cycle(kinds)
        self._stage, self._random = stage, random.Random(seed)
        self._witness = Witness(self.tally)
        self._meddler = Meddler(stage.cluster, self._witness, self.tally)
        # Each apply is a real process, forked from one that has done the imports.
        self._processes = multiprocessing.get_context("forkserver")
        self._processes.set_forkserver_preload(
            [
                "tests.apply.stage",
                "tests.support.proxy",
                "tests.support.cluster",
                "resettle.apply.summary",
                "resettle.apply.dry_run",
                "resettle.cli.apply",
            ]
        )

    def run(self, applies):
        """At least `applies`: the last plan is seen through."""
        cluster = self._stage.cluster
        cluster.kubelets.observers.append(self._witness)
        try:
            services = [builders.service(name, selector) for name, selector in SERVICES.items()]
            items = builders.manifests({name: {} for name in NODES}, WORKLOADS, services)
            builders.find(items, "Pod", "api-0")["metadata"]["labels"]["role"] = "leader"
            cluster.load(with_hashes(items))
            breaches = {}
            while self.tally["applies"] < applies:
                self._see_through(self._propose(next(self._kinds)))
                earlier, breaches = breaches, {n: self.tally[n] for n in BREACHES if self.tally[n]}
                log = self._stage.home / "apply.log"
                if breaches != earlier:
                    print(log.read_text(), file=sys.stderr)
                log.unlink()
                print(f"{self.tally['applies']} applies:", breaches or "no breach", file=sys.stderr)
        finally:
            cluster.kubelets.observers.remove(self._witness)
        return self.tally

    def _propose(self, kind):
        """Taint or drain the fullest nodes, plan, and veto at random. Returns the moves."""
        stage, witness = self._stage, self._witness
        pods = Counter(pod["spec"].get("nodeName") for pod in stage.cluster.items("Pod"))
        fullest = sorted(NODES, key=pods.__getitem__, reverse=True)
        for name in NODES:
            is_tainted = name == fullest[0] and kind != "drain"
            taints = [{"key": "retiring", "effect": "NoSchedule"}] if is_tainted else None
            capacity = "spot" if name == fullest[-1] and kind == "steer" else "on-demand"
            labels = {"labels": {"karpenter.sh/capacity-type": capacity}}
            stage.cluster.patch(
                "Node", None, name, {"metadata": labels, "spec": {"taints": taints}}
            )
        shutil.rmtree(stage.folder, ignore_errors=True)
        settings = {"surge": {"when": "always"}, "downtime": "forbid"}
        if kind == "steer":  # away from the emptiest node, which the scheduler would choose
            settings |= {"steer": True, "toSpot": "forbid"}
        is_hindered = kind != "drain" or self.tally["plans: drain"] % 2  # or no node would be empty
        drained = {fullest[0], self._random.choice(NODES)}
        witness.drained = drained if kind == "drain" else set()
        if kind == "drain":
            options = [*(f"--drain={name}" for name in sorted(witness.drained)), "--until-empty"]
            stage.plan(options=options, resettle=settings | {"downtime": "allow"})
            witness.begin()
            self._meddler.deploy_during_review(self._random, solos=int(is_hindered))
        else:
            stage.plan(resettle=settings)
        witness.begin()
        stage.proxy.requests.clear()
        moves = stage.document["moves"]
        witness.vetoed = {
            move["uid"] for move in moves if is_hindered and self._random.random() < 0.2
        }
        for move in moves:
            if move["uid"] in witness.vetoed:
                stage.veto(move["pod"])
        witness.may_darken = {
            _workload(move)
            for move in moves
            if kind == "drain" and "last-of-service" in move.get("risks", ())
        }
        witness.approved = {move["uid"] for move in moves} - witness.vetoed
        self.tally["vetoes"] += len(witness.vetoed)
        self.tally[f"plans: {kind}"] += 1
        return moves

    def _see_through(self, moves):
        stage, witness, is_whole = self._stage, self._witness, True
        for _ in range(50):
            codes, receipt = self._apply_once(), self._read_receipt()
            remaining = (
                [pod for node in receipt.cordons for pod in node.remaining] if receipt else []
            )
            is_done = 0 in codes and all(pod.reason != "changed" for pod in remaining)
            if is_done or (witness.drained and receipt and receipt.reason == "failures"):
                break
            if receipt and self._random.random() < 0.25:
                (stage.folder / RECEIPT_FILE).unlink()
                self.tally["receipts deleted"] += 1
                is_whole = False
        stage.cluster.settle(0.3)
        self.tally["stray pods"] += sum(map(is_stray, stage.cluster.items("Pod")))
        if any("steering" in move for move in moves):
            self.tally["steering entries left behind"] += len(stage.cluster.items("Steering"))
        entries = receipt.evictions if receipt else ()
        claimed = {entry.uid for entry in entries if entry.evicted_at}
        calm = {move["uid"] for move in moves if _workload(move) not in self._meddler.touched}
        if witness.drained:
            moved = {request.uid for request in stage.proxy.evictions}
            self._check_drain(receipt, {_workload(m) for m in moves if m["uid"] in witness.vetoed})
        else:
            moved = witness.departed & calm
            # On a slow machine, the saboteur may break a watch during every recheck.
            starved = {e.uid for e in entries if "the watch keeps changing" in (e.message or "")}
            self.tally["moves given up as the watch kept breaking"] += len(starved)
            undone = witness.approved & calm - witness.departed - starved
            self.tally["approved evictions left undone"] += len(undone)
        is_truthful = claimed <= witness.departed and (not is_whole or moved <= claimed)
        self.tally["receipts that disagree with the cluster"] += not is_truthful
        for entry in (entry for entry in entries if entry.evicted_at):
            self.tally["surges finished"] += entry.action == "surge"
            self.tally["pods moved that no plan listed"] += entry.is_unlisted
        self._meddler.scale_solo(0)
        self._meddler.mend()

    def _check_drain(self, receipt, vetoed):
        """Then call it off, which gives the next plan its nodes back."""
        stage, drained = self._stage, self._witness.drained
        left = [pod for pod in stage.cluster.items("Pod") if pod["spec"].get("nodeName") in drained]
        empty = drained - {pod["spec"]["nodeName"] for pod in left}
        reported = {entry.node for entry in receipt.cordons if entry.state == "empty"}
        self.tally["nodes emptied"] += len(empty)
        self.tally["nodes wrongly labelled or reported"] += len((stage.labelled | reported) - empty)
        if receipt.reason == "failures":
            self.tally["drains stopped by a failed move"] += 1
        else:
            spared = {"guarded", "solo", *vetoed, *self._meddler.touched}
            undone = [pod for pod in left if pod["metadata"]["labels"]["workload"] not in spared]
            self.tally["approved evictions left undone"] += len(undone)
        stage.proxy.fault = lambda _: None
        stage.apply("--call-off")
        for node in stage.cluster.items("Node"):
            marks = node["metadata"]["labels"].keys() & {EMPTY, "resettle.io/cordoned"}
            self.tally["marks left by a call-off"] += len(marks)

    def _apply_once(self):
        """Returns the exit codes. Now and then two appliers start together."""
        stage, log = self._stage, self._stage.home / "apply.log"
        start = log.stat().st_size if log.exists() else 0
        stage.proxy.fault = saboteur = Saboteur(
            stage.proxy, self._witness, self._meddler, self.tally, self._random.random()
        )
        arguments = list(map(str, stage.arguments(*OPTIONS, "--drain-timeout=3")))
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
        output = log.read_text()[start:]
        self.tally["crashes"] += "Traceback" in output
        self.tally["pods handed back by a later apply"] += output.count("was left released")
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
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    options = parser.parse_args()
    started = time.monotonic()
    with (
        Cluster() as cluster,
        Proxy(cluster) as proxy,
        cluster.granting("surge"),
        cluster.granting("cordon"),
        cluster.granting("steer"),
        tempfile.TemporaryDirectory() as home,
    ):
        tally = FaultRun(Stage(cluster, proxy, Path(home)), options.seed, options.kinds).run(
            options.applies
        )
    for name in (*sorted(tally.keys() - set(BREACHES)), *BREACHES):
        print(f"{tally[name]:6}  {name}")
    print(f"{time.monotonic() - started:6.0f}  seconds")
    return int(any(tally[name] for name in BREACHES))


if __name__ == "__main__":
    sys.exit(main())
