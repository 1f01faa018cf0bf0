"""Random manifests are judged, then deployed on a real control plane, then rolled out once more."""

import json
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from itertools import count

from tests.builders import manifest
from tests.manifests.cases import random_case
from tests.manifests.nodes import Nodes
from tests.query.fleet import run
from tests.support.api import ApiError, path_of
from tests.support.processes import wait_for

QUIET_SECONDS, PATIENCE_SECONDS = 3, 120
IMPATIENT_SCHEDULER = {
    "apiVersion": "kubescheduler.config.k8s.io/v1",
    "kind": "KubeSchedulerConfiguration",
    "leaderElection": {"leaderElect": False},
    "podMaxBackoffSeconds": 1,
}
_WOULD_STICK = {"admission", "fit", "rollout"}


def disagreements(cluster, seeds, folder):
    """Each seed's differences between what was foretold and what happened, and what happened."""
    cases = [random_case(seed) for seed in seeds]
    (folder / "scheduler.json").write_text(json.dumps(IMPATIENT_SCHEDULER))
    with ExitStack() as stack, Nodes(cluster).running() as nodes:

        def restart_scheduler():
            stack.enter_context(cluster.scheduling_with(folder / "scheduler.json"))

        restart_scheduler()
        _set_up(cluster, nodes, cases)
        run("export", "--kubeconfig", cluster.exporter, "--out", folder / "snapshot")
        foretold = _foretell(folder, cases)
        fillers = _fillers(cluster, nodes)

        seen = {case.name: set(_deploy(cluster, case)) for case in cases}
        sticks = {case.name: bool(foretold[case.name] & _WOULD_STICK) for case in cases}
        deployed = [case for case in cases if "sticks" not in seen[case.name]]
        for name in _stuck(cluster, deployed, sticks, restart_scheduler):
            seen[name].add("sticks")
        for namespace, _ in fillers - _fillers(cluster, nodes):
            seen[namespace].add("preemption")
        finished = [case for case in cases if "sticks" not in seen[case.name]]
        for case in finished:
            if case.has_budget and _has_a_faulty_budget(cluster, case):
                seen[case.name].add("budget")

        for case in finished:
            restart = {"spec": {"template": {"metadata": {"annotations": {"restarted": "yes"}}}}}
            cluster.patch(case.kind, case.name, "app", restart)
        again = {case.name: "next-rollout" in foretold[case.name] for case in finished}
        for name in _stuck(cluster, finished, again, restart_scheduler):
            seen[name].add("next-rollout")

    differences = {}
    for name, checks in foretold.items():
        expected = checks - _WOULD_STICK - {"budget"} | {"sticks"} if sticks[name] else checks
        if expected != seen[name]:
            differences[name] = {"foretold": sorted(checks), "seen": sorted(seen[name])}
    return differences, Counter(each for checks in seen.values() for each in checks or ["fine"])


def _set_up(cluster, nodes, cases):
    def has_counted():
        quotas = [each["status"] for each in cluster.items("ResourceQuota")]
        return all(each and each.get("used", {}).keys() == each["hard"].keys() for each in quotas)

    cluster.create(manifest("scheduling.k8s.io/v1", "PriorityClass", "high", value=100))
    # A quota that is made while pods are may miss one, until it is next counted.
    for is_quota in (False, True):
        for item in (item for case in cases for item in case.surroundings):
            if (item["kind"] == "ResourceQuota") == is_quota:
                cluster.create(item)
        cluster.settle(1)
    wait_for(has_counted, "quotas")
    for item in (item for case in cases for item in case.before):
        cluster.create(item)
    cluster.settle(QUIET_SECONDS)
    for case in cases:
        if case.dead_node:
            nodes.kill(case.dead_node)
    cluster.settle(1)


def _foretell(folder, cases):
    """The checks that fail for each case's workload, and which other objects are refused."""
    file = folder / "manifests.json"
    file.write_text(json.dumps([item for case in cases for item in (*case.others, case.workload)]))
    printed = run("simulate", folder / "snapshot", "--manifests", file, "--format", "json").stdout
    (folder / "findings.json").write_text(printed)
    kinds, found = {case.name: case.kind for case in cases}, {case.name: set() for case in cases}
    for row in json.loads(printed):
        kind = row["workload"].partition("/")[0]
        is_own = kind == kinds[row["namespace"]] or row["check"] == "budget"
        found[row["namespace"]].add(row["check"] if is_own else f"{kind} refused")
    return found


def _fillers(cluster, nodes):
    pods = [p for p in cluster.items("Pod") if p["spec"].get("nodeName") not in (None, *nodes.dead)]
    metas = [pod["metadata"] for pod in pods if pod["metadata"]["labels"]["app"] == "filler"]
    return {(meta["namespace"], meta["uid"]) for meta in metas}


def _deploy(cluster, case):
    """Yields what the API server refuses."""
    existing = {each["kind"] for each in case.before}
    for item in (*case.others, case.workload):
        try:
            if item["kind"] in existing:
                path = path_of(item["kind"], case.name, item["metadata"]["name"])
                cluster.call("PUT" if item is case.workload else "PATCH", path, item)
            else:
                cluster.create(item)
        except ApiError as error:
            assert error.status in (403, 422), error
            yield "sticks" if item is case.workload else f"{item['kind']} refused"


def _has_a_faulty_budget(cluster, case):
    """It allows nothing, or finds more pods healthy than it expects."""
    status = cluster.get("PodDisruptionBudget", case.name, "app")["status"]
    return not status["disruptionsAllowed"] or status["currentHealthy"] > status["expectedPods"]


def _stuck(cluster, cases, expected, restart_scheduler):
    """Their names. A rollout that is only slow gets more time, if it was to finish.

    Once the pod whose anti-affinity kept another out has gone, the scheduler of 1.34 takes five
    minutes to try that one again. A new scheduler does so at once.
    """
    deadline = time.monotonic() + PATIENCE_SECONDS
    for attempt in count(1):
        if attempt % 4 == 0:
            restart_scheduler()
        cluster.settle(QUIET_SECONDS)
        pods = defaultdict(list)
        for pod in cluster.items("Pod"):
            pods[pod["metadata"]["namespace"], pod["metadata"]["labels"]["app"]].append(pod)
        stuck = [c.name for c in cases if not _is_done(cluster, c, pods[c.name, "app"])]
        if time.monotonic() > deadline or all(expected[name] for name in stuck):
            return stuck


def _is_done(cluster, case, pods):
    """A DaemonSet is done once it has updated every node that is alive."""
    owner = cluster.get(case.kind, case.name, "app")
    if case.kind != "DaemonSet" or not case.dead_node:
        return has_finished(owner)

    def revision(pod):
        return pod["spec"]["containers"][0]["image"], pod["metadata"]["annotations"]

    alive = [pod for pod in pods if pod["spec"].get("nodeName") not in (None, case.dead_node)]
    is_updated = all(revision(pod) == revision(owner["spec"]["template"]) for pod in alive)
    wanted = owner["status"]["desiredNumberScheduled"] - case.wants_the_dead_node
    return is_updated and len(alive) == wanted == owner["status"]["numberReady"]


def has_finished(owner):
    """As `kubectl rollout status` has it."""
    status = owner["status"]
    if owner["kind"] == "DaemonSet":
        wanted, counts = status["desiredNumberScheduled"], ("updatedNumberScheduled", "numberReady")
    else:
        wanted, counts = owner["spec"]["replicas"], ("replicas", "updatedReplicas", "readyReplicas")
    is_seen = status.get("observedGeneration") == owner["metadata"]["generation"]
    return is_seen and all(status.get(each, 0) == wanted for each in counts)
