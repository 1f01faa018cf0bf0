"""Random manifests are judged, then deployed on a real control plane, then rolled out once more.

Each case has a namespace and a pool of nodes to itself, so that many can be played at once.
"""

import json
import random
import time
from collections import Counter
from dataclasses import dataclass

from tests.builders import ZONE, manifest, node
from tests.manifests.shapes import budget, rolling, workload, written
from tests.query.fleet import run
from tests.support.api import path_of
from tests.support.processes import wait_for

QUIET_SECONDS, PATIENCE_SECONDS = 3, 120
IMPATIENT_SCHEDULER = {
    "apiVersion": "kubescheduler.config.k8s.io/v1",
    "kind": "KubeSchedulerConfiguration",
    "leaderElection": {"leaderElect": False},
    "podMaxBackoffSeconds": 1,
}
_WOULD_STICK = {"admission", "fit", "rollout"}


@dataclass
class Case:
    name: str
    surroundings: list
    before: dict | None
    after: list  # the workload, and perhaps its budget

    @property
    def kind(self):
        return self.after[0]["kind"]


def random_case(seed):
    chance, name = random.Random(seed), f"case-{seed}"
    kind = chance.choices(["Deployment", "StatefulSet", "DaemonSet"], [6, 2, 2])[0]
    zones = chance.choice(["abc", "abc", "aab", "aabc", "ab"])
    pool = {"labels": {"pool": name}, "cpu": 4}
    objects = [manifest("v1", "Namespace", name)]
    objects += [node(f"{zone}{index}-{name}", pool) for index, zone in enumerate(zones)]
    if chance.random() < 0.4:
        filler = {"cpu": 2, "namespace": name, "spec": {"nodeSelector": {"pool": name}}}
        objects.append(workload("filler", kind="DaemonSet", **filler))
    replicas = chance.choice([1, 2, 4, len(zones), len(zones)])
    if chance.random() < 0.15:
        hard = {"pods": str(replicas + chance.randint(0, 4))}
        objects.append(written("ResourceQuota", "pods", {"hard": hard}, namespace=name))
    first = _random_traits(chance, kind)
    second = first if chance.random() < 0.3 else _random_traits(chance, kind)
    before = _workload(name, kind, replicas, first, 1) if chance.random() < 0.6 else None
    replicas = replicas if chance.random() < 0.7 else chance.randint(1, 5)
    after = [_workload(name, kind, replicas, second, 2)]
    if before and kind == "StatefulSet":
        after[0]["spec"]["podManagementPolicy"] = before["spec"]["podManagementPolicy"]
    if kind != "DaemonSet" and chance.random() < 0.4:
        limit = chance.choice(["minAvailable", "maxUnavailable"])
        after.append(budget("app", namespace=name, **{limit: chance.choice([0, 1, 2, "60%"])}))
    return Case(name, objects, before, after)


def _random_traits(chance, kind):
    traits = {"cpu": chance.choices(["500m", 1, 2, 3, 5], [3, 4, 4, 4, 0.5])[0], "spec": {}}
    own_revision = {"matchLabelKeys": ["pod-template-hash"]} if chance.random() < 0.4 else {}
    rule = chance.random()
    if kind != "DaemonSet" and rule < 0.35:
        traits["avoid"] = [{"topologyKey": chance.choice(["host", "zone"]), **own_revision}]
    elif kind != "DaemonSet" and rule < 0.6:
        traits["spread"] = [{"topologyKey": ZONE, **own_revision}]
    if chance.random() < 0.15:
        traits["container"] = {"ports": [{"containerPort": 80, "hostPort": 80}]}
    if chance.random() < 0.5:
        traits["spec"]["priorityClassName"] = "high"
    amounts = chance.choice([(1, 0), (0, 1), ("25%", "25%"), ("50%", "50%"), ("100%", 0)])
    traits["ownerSpec"] = {
        "Deployment": chance.choice(
            [{}, {}, *[rolling(*amounts)] * 3, {"strategy": {"type": "Recreate"}}]
        ),
        "StatefulSet": {"podManagementPolicy": chance.choice(["Parallel", "OrderedReady"])},
        "DaemonSet": chance.choice(
            [{}, rolling(1, 0, "updateStrategy"), rolling(0, 2, "updateStrategy")]
        ),
    }[kind]
    return traits


def _workload(name, kind, replicas, traits, version):
    container = traits.get("container", {}) | {"image": f"example.test/app:{version}"}
    spec = traits["spec"] | {"nodeSelector": {"pool": name}}
    given = traits | {"container": container, "spec": spec, "namespace": name}
    return workload("app", replicas, kind, **given)


def disagreements(cluster, seeds, folder):
    """Each seed's differences between what was foretold and what happened, and what happened."""
    cases = [random_case(seed) for seed in seeds]
    (folder / "scheduler.json").write_text(json.dumps(IMPATIENT_SCHEDULER))
    with cluster.scheduling_with(folder / "scheduler.json"):
        cluster.create(manifest("scheduling.k8s.io/v1", "PriorityClass", "high", value=100))
        for item in (item for case in cases for item in case.surroundings):
            cluster.create(item)
        wait_for(
            lambda: all(q["status"].get("used") for q in cluster.items("ResourceQuota")), "quotas"
        )
        cluster.settle(1)
        for case in cases:
            if case.before:
                cluster.create(case.before)
        cluster.settle(QUIET_SECONDS)
        run("export", "--kubeconfig", cluster.exporter, "--out", folder / "snapshot")
        foretold = _foretell(folder, cases)
        fillers = _fillers(cluster)

        for case in cases:
            _deploy(cluster, case)
        sticks = {case.name: bool(foretold[case.name] & _WOULD_STICK) for case in cases}
        stuck = _stuck(cluster, cases, sticks)
        seen = {case.name: {"sticks"} if stuck[case.name] else set() for case in cases}
        for namespace, _ in fillers - _fillers(cluster):
            seen[namespace].add("preemption")
        finished = [case for case in cases if not stuck[case.name]]
        for case in (case for case in finished if case.after[1:]):
            if not cluster.get("PodDisruptionBudget", case.name, "app")["status"][
                "disruptionsAllowed"
            ]:
                seen[case.name].add("budget")

        for case in finished:
            restart = {"spec": {"template": {"metadata": {"annotations": {"restarted": "yes"}}}}}
            cluster.patch(case.kind, case.name, "app", restart)
        again = {case.name: "next-rollout" in foretold[case.name] for case in finished}
        for name, is_stuck in _stuck(cluster, finished, again).items():
            seen[name] |= {"next-rollout"} if is_stuck else set()

    differences = {}
    for name, checks in foretold.items():
        expected = checks - _WOULD_STICK - {"budget"} | {"sticks"} if sticks[name] else checks
        if expected != seen[name]:
            differences[name] = {"foretold": sorted(checks), "seen": sorted(seen[name])}
    return differences, Counter(each for checks in seen.values() for each in checks or ["fine"])


def _foretell(folder, cases):
    file = folder / "manifests.json"
    file.write_text(json.dumps([item for case in cases for item in case.after]))
    printed = run("simulate", folder / "snapshot", "--manifests", file, "--format", "json").stdout
    rows = json.loads(printed)
    return {c.name: {row["check"] for row in rows if row["namespace"] == c.name} for c in cases}


def _fillers(cluster):
    pods = [pod for pod in cluster.items("Pod") if pod["spec"].get("nodeName")]
    metas = [pod["metadata"] for pod in pods if pod["metadata"]["labels"]["app"] == "filler"]
    return {(meta["namespace"], meta["uid"]) for meta in metas}


def _deploy(cluster, case):
    if case.before:
        cluster.call("PUT", path_of(case.kind, case.name, "app"), case.after[0])
    for item in case.after[1:] if case.before else case.after:
        cluster.create(item)


def _stuck(cluster, cases, expected):
    """A rollout that is only slow gets more time, if it was to finish."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        cluster.settle(QUIET_SECONDS)
        stuck = {c.name: not has_finished(cluster.get(c.kind, c.name, "app")) for c in cases}
        if time.monotonic() > deadline or all(expected[name] for name in stuck if stuck[name]):
            return stuck


def has_finished(owner):
    """As `kubectl rollout status` has it."""
    status = owner["status"]
    if owner["kind"] == "DaemonSet":
        wanted, counts = status["desiredNumberScheduled"], ("updatedNumberScheduled", "numberReady")
    else:
        wanted, counts = owner["spec"]["replicas"], ("replicas", "updatedReplicas", "readyReplicas")
    is_seen = status.get("observedGeneration") == owner["metadata"]["generation"]
    return is_seen and all(status.get(count, 0) == wanted for count in counts)
