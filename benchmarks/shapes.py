"""Clusters whose shape breaks naive joins. Each takes a number of nodes and a seed."""

import random
from collections import Counter
from collections.abc import Callable

from benchmarks.drift import (
    NODE_MILLICORES,
    PODS_A_NODE,
    ZONES,
    Scenario,
    drifted,
    numbered,
    plain_nodes,
)
from tests import groups
from tests.builders import manifest


def one_namespace(nodes: int, seed: int) -> Scenario:
    scenario = drifted(nodes, seed)
    for given in scenario.workloads.values():
        given["namespace"] = "shop"
    return scenario


def one_workload(nodes: int, seed: int) -> Scenario:
    """A replica for each node, kept apart by host. A tenth sit on a neighbour's node."""
    made = plain_nodes(nodes)
    homes = random.Random(seed).sample(list(made), nodes)
    strays = max(1, nodes // 10)
    by_host = [{"topologyKey": "host"}]
    given = {
        "namespace": "shop",
        "avoid": by_host,
        "spread": by_host,
        "pods": Counter(homes[:-strays] + homes[:strays]),
    }
    return Scenario(made, {numbered("app", 1): given})


def huge_workload(nodes: int, seed: int) -> Scenario:
    """Every pod is of one workload, spread by host. A tenth of the nodes hold half too few."""
    made = plain_nodes(nodes)
    homes = random.Random(seed).sample(list(made), nodes)
    pods, few = Counter(dict.fromkeys(homes, PODS_A_NODE)), max(1, nodes // 10)
    for emptier, fuller in zip(homes[:few], homes[-few:], strict=True):
        pods[emptier] -= PODS_A_NODE // 2
        pods[fuller] += PODS_A_NODE // 2
    given = {"namespace": "shop", "spread": [{"topologyKey": "host"}], "pods": pods}
    return Scenario(made, {numbered("app", 1): given})


def namespace_each(nodes: int, seed: int) -> Scenario:
    """Each workload has its own namespace, and avoids its own pods by host in every namespace."""
    scenario = drifted(nodes, seed)
    for name, given in scenario.workloads.items():
        given |= {"namespace": name, "avoid": [{"topologyKey": "host", "namespaceSelector": {}}]}
    return scenario


def tenants(nodes: int, seed: int) -> Scenario:
    """One workload in ten avoids the hosts of other tenants, as `mismatchLabelKeys` has it."""
    scenario = drifted(nodes, seed)
    for number, given in enumerate(list(scenario.workloads.values())[1:]):
        given["labels"] = {"tenant": given["namespace"]}
        if number % 10 == 0:
            others = {"key": "tenant", "operator": "NotIn", "values": [given["namespace"]]}
            selector = {"matchExpressions": [{"key": "tenant", "operator": "Exists"}, others]}
            term = {"topologyKey": "host", "namespaceSelector": {}, "labelSelector": selector}
            given["avoid"] = [*given.get("avoid", ()), term]
    return scenario


def unique_labels(nodes: int, seed: int) -> Scenario:
    scenario = drifted(nodes, seed)
    scenario.labels_each_pod = True
    return scenario


def not_in_selectors(nodes: int, seed: int) -> Scenario:
    """Each term selects every pod of its namespace but for those of one other workload."""
    scenario = drifted(nodes, seed)
    workloads = list(scenario.workloads.values())
    for other, given in zip(scenario.workloads, workloads[1:], strict=False):
        selector = {"matchExpressions": [{"key": "app", "operator": "NotIn", "values": [other]}]}
        for rule in ("spread", "avoid"):
            if rule in given:
                given[rule] = [term | {"labelSelector": selector} for term in given[rule]]
    return scenario


def nothing_fits(nodes: int, seed: int) -> Scenario:
    """Each node has exactly the processors that its pods request."""
    scenario = drifted(nodes, seed)
    used = _millicores(scenario)
    for name, given in scenario.nodes.items():
        given["cpu"] = f"{used[name]}m"
    return scenario


def tainted_zone(nodes: int, seed: int) -> Scenario:
    scenario = drifted(nodes, seed)
    for name, given in scenario.nodes.items():
        if name.startswith("a"):
            given["taints"] = ["retiring"]
    return scenario


def packed(nodes: int, seed: int) -> Scenario:
    """Karpenter runs the nodes, each 95% full. Its last core is held by a placeholder."""
    scenario, dice = drifted(nodes, seed), random.Random(seed)
    used, full = _millicores(scenario), NODE_MILLICORES * 95 // 100
    reserved = [name for name in scenario.nodes if used[name] + 1000 <= full]
    used.update(dict.fromkeys(reserved, 1000))
    reserve = groups.placeholders(dict.fromkeys(reserved, 1), "1000m")
    scenario.workloads[numbered("reserve", 0)] = reserve | {"namespace": "reserve"}
    for cpu in (2000, 1000, 250):
        homes = [name for name in scenario.nodes for _ in range((full - used[name]) // cpu)]
        dice.shuffle(homes)
        used.update({name: count * cpu for name, count in Counter(homes).items()})
        for start in range(0, len(homes), 9):
            scenario.workloads[numbered("app", len(scenario.workloads))] = {
                "namespace": numbered("team", dice.randrange(max(2, nodes // 10))),
                "cpu": f"{cpu}m",
                "pods": Counter(homes[start : start + 9]),
            }
    for given in scenario.nodes.values():
        given |= groups.in_pool(given["labels"]["pool"], given["cpu"], given["labels"])
    size = f"m{NODE_MILLICORES // 1000}"
    for pool in ("general", "batch"):
        scenario.objects.append(groups.node_pool(pool, ZONES, [size], labels={"pool": pool}))
    return scenario


def scaled(nodes: int, seed: int) -> Scenario:
    """One Deployment in ten has an HPA, which may double it."""
    scenario = drifted(nodes, seed)
    deployments = [(n, given) for n, given in scenario.workloads.items() if "kind" not in given]
    for name, given in deployments[::10]:
        scaler = groups.hpa(name, 2 * sum(given["pods"].values()))
        scaler["metadata"]["namespace"] = given["namespace"]
        scenario.objects.append(scaler)
    return scenario


def priorities(nodes: int, seed: int) -> Scenario:
    """Each workload has one of twenty priorities."""
    scenario, dice = drifted(nodes, seed), random.Random(seed)
    ranks = {numbered("rank", number): 100 * number for number in range(20)}
    for name, value in ranks.items():
        scenario.objects.append(
            manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value)
        )
    for given in list(scenario.workloads.values())[1:]:
        name = dice.choice(list(ranks))
        given["spec"] = {"priorityClassName": name, "priority": ranks[name]}
    agent = next(iter(scenario.workloads.values()))
    agent["spec"] |= {"priorityClassName": "system-node-critical", "priority": 2_000_001_000}
    return scenario


def _millicores(scenario: Scenario) -> Counter[str]:
    """Requested, by node."""
    used: Counter[str] = Counter()
    for given in scenario.workloads.values():
        for home, count in given["pods"].items():
            used[home] += count * int(given.get("cpu", "100m").removesuffix("m"))
    return used


SHAPES: dict[str, Callable[[int, int], Scenario]] = {
    shape.__name__.replace("_", "-"): shape
    for shape in (
        one_namespace,
        one_workload,
        huge_workload,
        namespace_each,
        tenants,
        unique_labels,
        not_in_selectors,
        nothing_fits,
        tainted_zone,
        packed,
        scaled,
        priorities,
    )
}
