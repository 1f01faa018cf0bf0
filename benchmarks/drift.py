"""A seeded cluster of about 30 pods a node, after a zone outage, relabels and taints."""

import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import permutations
from typing import Any

from tests import builders

Json = dict[str, Any]

ZONES = "abc"
GPU = "nvidia.com/gpu"
PODS_A_NODE = 30
NODE_MILLICORES = 16_000
POLICY = builders.policy_document(
    {
        "RemovePodsViolatingNodeAffinity": {"nodeAffinityType": [builders.REQUIRED]},
        "RemovePodsViolatingNodeTaints": {},
        "RemovePodsViolatingInterPodAntiAffinity": {},
        "RemovePodsViolatingTopologySpreadConstraint": {},
    }
)

_SHARES = {"plain": 35, "zone": 25, "zone+host": 10, "apart": 13, "pool": 12, "disk": 5}
_RULES: dict[str, Json] = {
    "plain": {},
    "zone": {"spread": [{"topologyKey": "zone"}]},
    "zone+host": {"spread": [{"topologyKey": "zone"}, {"topologyKey": "host"}]},
    "apart": {"avoid": [{"topologyKey": "host"}]},
    "pool": {"require": {"pool": ["batch"]}},
    "disk": {"spread": [{"topologyKey": "zone"}], "kind": "StatefulSet", "zonalDisk": True},
}


@dataclass
class Scenario:
    """Nodes and workloads, as tests/builders.py takes them."""

    nodes: Json
    workloads: Json
    labels_each_pod: bool = False
    objects: list[Json] = field(default_factory=list)

    @property
    def pod_count(self) -> int:
        return sum(sum(given["pods"].values()) for given in self.workloads.values())

    def manifests(self) -> Iterator[Json]:
        """Made one workload at a time, as the largest cluster would take gigabytes at once."""
        names = {"kube-system"} | {given["namespace"] for given in self.workloads.values()}
        yield from (builders.manifest("v1", "Namespace", name) for name in sorted(names))
        yield from self.objects
        for name, given in self.nodes.items():
            node = builders.node(name, given)
            for amounts in ("capacity", "allocatable") if given.get("gpus") else ():
                node["status"][amounts][GPU] = str(given["gpus"])
            yield node
        for name, given in self.workloads.items():
            homes = {home: self.nodes[home] for home in given["pods"] if given.get("zonalDisk")}
            for item in builders.manifests(homes, {name: given}):
                if item["kind"] == "Pod" and self.labels_each_pod:
                    item["metadata"]["labels"]["instance"] = item["metadata"]["name"]
                if item["kind"] not in ("Namespace", "Node"):
                    yield item


def numbered(word: str, number: int) -> str:
    """Names of one length, which is what lets loading.py copy objects."""
    return f"{word}{number:05}"


def plain_nodes(count: int) -> Json:
    """Over three zones; every fifth is in the batch pool."""
    return {
        numbered(ZONES[n % 3], n): {
            "cpu": NODE_MILLICORES // 1000,
            "labels": {"pool": "general" if n % 5 else "batch"},
        }
        for n in range(count)
    }


def drifted(node_count: int, seed: int) -> Scenario:
    dice, nodes = random.Random(seed), plain_nodes(node_count)
    pools = {
        (zone, pool): [
            name
            for name, given in nodes.items()
            if name[0] == zone and pool in (None, given["labels"]["pool"])
        ]
        for zone in ZONES
        for pool in (None, "batch")
    }
    agent = {
        "kind": "DaemonSet",
        "namespace": "monitoring",
        "spec": {"tolerations": [{"operator": "Exists"}]},
        "pods": dict.fromkeys(nodes, 1),
    }
    workloads = {numbered("agent", 0): agent}
    used, total = Counter(dict.fromkeys(nodes, 100)), node_count
    # A cluster of a few nodes can fill up first.
    while total < PODS_A_NODE * node_count and any(m < NODE_MILLICORES for m in used.values()):
        given = _workload(dice, pools, used, namespaces=max(2, node_count // 10))
        if given["pods"]:
            workloads[numbered("app", len(workloads))] = given
            total += sum(given["pods"].values())
    batch = [name for name, given in nodes.items() if given["labels"]["pool"] == "batch"]
    for name in dice.sample(batch, max(1, len(batch) // 10)):
        nodes[name]["labels"]["pool"] = "general"
    for name in dice.sample(list(nodes), max(1, node_count // 50)):
        nodes[name]["taints"] = ["retiring"]
    return Scenario(nodes, workloads)


def _workload(
    dice: random.Random,
    pools: dict[tuple[str, str | None], list[str]],
    used: Counter[str],
    namespaces: int,
) -> Json:
    """A workload placed as the scheduler might have: a quarter of them while zone c was down."""
    shape = dice.choices(list(_SHARES), list(_SHARES.values()))[0]
    cpu = dice.choice([50, 100, 100, 250, 250, 250, 500, 500, 1000])
    namespace = numbered("team", dice.randrange(namespaces))
    given = _RULES[shape] | {"namespace": namespace, "cpu": f"{cpu}m"}
    if dice.random() < 0.25:
        given["budget"] = {"maxUnavailable": 1}
    zones = dice.sample(ZONES[:2], 2) if dice.random() < 0.25 else dice.sample(ZONES, 3)
    one_a_node = shape in ("zone+host", "apart") and dice.random() < 0.9
    pods: Counter[str] = Counter()
    for index in range(dice.choice([1, 2, 3, 3, 6, 6, 9, 12, 18])):
        pool = pools[zones[index % len(zones)], "batch" if shape == "pool" else None]
        fitting = [
            name
            for name in dice.sample(pool, min(len(pool), 4))
            if used[name] + cpu <= NODE_MILLICORES and not (one_a_node and name in pods)
        ]
        if fitting:
            home = min(fitting[:2], key=used.__getitem__)
            pods[home] += 1
            used[home] += cpu
    return given | {"pods": dict(pods)}


def fewest_evictions(scenario: Scenario) -> int:
    """A floor for mending all that can be mended in a drifted cluster, were capacity no object."""
    movable = (given for given in scenario.workloads.values() if given.get("kind") != "DaemonSet")
    return sum(_floor(given, scenario.nodes) for given in movable)


def _floor(given: Json, nodes: Json) -> int:
    one_a_node = "avoid" in given or len(given.get("spread", [])) == 2
    held, forced = Counter(dict.fromkeys(ZONES, 0)), Counter[str]()
    for name, count in given["pods"].items():
        is_relabelled = "require" in given and nodes[name]["labels"]["pool"] != "batch"
        is_barred = "taints" in nodes[name] or is_relabelled
        held[name[0]] += count
        forced[name[0]] += count if is_barred else (count - 1) * one_a_node
    if given.get("zonalDisk"):
        # Such a pod stays in its zone, and comes back only if the skew lets it.
        return sum(forced[zone] for zone in held if held[zone] - min(held.values()) <= 1)
    if "spread" not in given:
        return forced.total()
    even = [(held.total() + extra) // 3 for extra in range(3)]
    return min(
        sum(max(forced[zone], held[zone] - goal) for zone, goal in zip(ZONES, goals, strict=True))
        for goals in permutations(even)
    )
