"""Which nearly idle nodes does a real autoscaler keep, and does `held_nodes` name just those?

Nodes of no group have room for every pod, so a node stays only for a reason of its own.
"""

import random
from dataclasses import replace

from tests import builders
from tests.builders import HOST, manifest
from tests.differential.autoscaled.records import deploy, dump, recorded
from tests.support.autoscalers import POOL, Pool, autoscaled, labels
from tests.support.processes import wait_for

NODES_A_CLUSTER = 50
QUIET_SECONDS = {"karpenter": 75, "cluster-autoscaler": 30}

_SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict"
_DO_NOT_DISRUPT = {"karpenter.sh/do-not-disrupt": "true"}
_DISABLED = {"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}
_ANY_TIME = {"consolidateAfter": "0s", "budgets": [{"nodes": "100%"}]}
_DISRUPTION = {
    "never": _ANY_TIME | {"consolidateAfter": "Never"},
    "when-empty": _ANY_TIME | {"consolidationPolicy": "WhenEmpty"},
    "no-budget": _ANY_TIME | {"budgets": [{"nodes": "0"}]},
}


def _volume(**source):
    return {"spec": {"volumes": [{"name": "scratch", **source}]}}


TRAITS = {
    "plain": {},
    "stateful": {"kind": "StatefulSet"},
    "bare": {"kind": "Pod"},
    "empty-dir": _volume(emptyDir={}),
    "memory-dir": _volume(emptyDir={"medium": "Memory"}),
    "host-path": _volume(hostPath={"path": "/var/lib/app"}),
    "listed-dir": _volume(emptyDir={}) | {"annotations": {f"{_SAFE}-local-volumes": "scratch"}},
    "safe-dir": _volume(emptyDir={}) | {"annotations": {_SAFE: "true"}},
    "safe-bare": {"kind": "Pod", "annotations": {_SAFE: "true"}},
    "unsafe": {"annotations": {_SAFE: "false"}},
    "undisturbed": {"annotations": _DO_NOT_DISRUPT},
    "tight-budget": {"budget": {"minAvailable": 1}},
    "safe-tight-budget": {"budget": {"minAvailable": 1}, "annotations": {_SAFE: "true"}},
    "loose-budget": {"budget": {"maxUnavailable": 1}},
    "two-budgets": {"budget": {"maxUnavailable": 1}},
    "system": {"namespace": "kube-system"},
    "system-budget": {"namespace": "kube-system", "budget": {"maxUnavailable": 1}},
    "pinned": {},
}


def draw_workloads(dice, nodes):
    workloads, objects = {}, []
    for number, node in enumerate(nodes):
        for index in range(dice.choice((0, 1, 1, 1, 2, 2, 3))):
            trait = dice.choice([*TRAITS, *["plain"] * 5])
            name = f"{trait}-{number}-{index}"
            given = {"pods": {node["metadata"]["name"]: 1}, "cpu": dice.choice(("100m", "500m"))}
            workloads[name] = given | TRAITS[trait]
            if trait == "pinned":
                workloads[name]["require"] = {"host": [labels(node)[HOST]]}
            if trait == "two-budgets":
                spec = {"selector": {"matchLabels": {"app": name}}, "maxUnavailable": 1}
                again = f"{name}-again"
                objects.append(
                    manifest("policy/v1", "PodDisruptionBudget", again, "shop", spec=spec)
                )
    return workloads, objects


def play(name, seed):
    dice = random.Random(seed)
    sizes = dict.fromkeys(_DISRUPTION, 2) | {"general": NODES_A_CLUSTER - 2 * len(_DISRUPTION)}
    pools = [Pool(pool, zones=("a",)) for pool in sizes]
    fillers = {
        pool: {"kind": "Deployment", "pending": size, "cpu": 7, "require": {POOL: [pool]}}
        for pool, size in sizes.items()
    }
    with autoscaled(name) as (cluster, autoscaler):
        deploy(cluster, fillers)
        autoscaler.start(pools)
        wait_for(lambda: len(autoscaler.launched) >= NODES_A_CLUSTER, "the nodes", 600)
        autoscaler.rest(15)
        autoscaler.stop()
        for filler in fillers:
            cluster.delete("Deployment", "shop", filler)
        wait_for(lambda: not cluster.items("Pod"), "the fillers to go")

        nodes = cluster.items("Node")
        for node in dice.sample(nodes, 4):
            notes = dice.choice((_DO_NOT_DISRUPT, _DISABLED))
            changes = {"metadata": {"annotations": notes}}
            cluster.patch("Node", None, node["metadata"]["name"], changes)
        workloads, objects = draw_workloads(dice, nodes)
        roomy = {f"a{n}": {"cpu": 64, "labels": {POOL: "fixed"}} for n in range(2)}
        cluster.load(builders.manifests(roomy, workloads, objects))
        deploy(cluster, {"agent": {"kind": "DaemonSet"}})
        cluster.settle(3)

        # Karpenter keeps these pools by their settings, and Cluster Autoscaler by their minimum.
        pools = [
            replace(pool, least=2, spec={"disruption": _DISRUPTION[pool.name]})
            if pool.name in _DISRUPTION
            else pool
            for pool in pools
        ]
        autoscaler.start(pools, shrinks=True)
        autoscaler.stop()
        dumped = dump(autoscaler)
        autoscaler.start(pools, shrinks=True)
        autoscaler.rest(QUIET_SECONDS[name], 1800)
        left = {node["metadata"]["name"] for node in cluster.items("Node")}
        return dumped, {
            node: {
                "is_kept": node in left,
                "pods": [key for key, given in workloads.items() if node in given["pods"]],
            }
            for node in (each["metadata"]["name"] for each in nodes)
        }


def judge(name, seed, folder):
    """For each node: its name, how it compares, and what differs."""
    snapshot, facts = recorded(folder, lambda: play(name, seed))
    query = "SELECT node_name, list(reason ORDER BY reason) FROM held_nodes GROUP BY node_name"
    held = dict(snapshot.sql(query).rows())
    for node, fact in facts.items():
        if fact["is_kept"] == (node in held):
            yield node, "agreed", []
        else:
            verdict = "kept, but not listed" if fact["is_kept"] else "listed, but removed"
            yield node, verdict, [f"its pods are {fact['pods']}, the reasons {held.get(node, [])}"]
