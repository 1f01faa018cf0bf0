"""Counts broken hard rules the slow and plain way, with none of the product's code.

It knows what drift.py makes and no more: `In` node affinity, NoSchedule taints, and anti-affinity
and spread by matchLabels within a namespace.
"""

from collections import defaultdict

from benchmarks.drift import Json
from tests.builders import REQUIRED

Placed = tuple[Json, Json]  # a pod, and its node


def violations(nodes: list[Json], pods: list[Json]) -> int:
    """Pods in breach of each rule, plus spread constraints whose skew is over maxSkew."""
    by_name = {node["metadata"]["name"]: node for node in nodes}
    by_namespace: dict[str, list[Placed]] = defaultdict(list)
    for pod in pods:
        if pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]:
            by_namespace[pod["metadata"]["namespace"]].append(
                (pod, by_name[pod["spec"]["nodeName"]])
            )
    total = 0
    for residents in by_namespace.values():
        constraints = {}
        for pod, node in residents:
            total += (not _suits(pod, node)) + (not _tolerates(pod, node))
            total += _is_crowded(pod, node, residents)
            constraints |= {repr(c): c for c in pod["spec"].get("topologySpreadConstraints", [])}
        total += sum(_skew(c, nodes, residents) > c["maxSkew"] for c in constraints.values())
    return total


def _labels(item: Json) -> Json:
    return item["metadata"]["labels"]


def _selects(term: Json, pod: Json) -> bool:
    return term["labelSelector"]["matchLabels"].items() <= _labels(pod).items()


def _suits(pod: Json, node: Json) -> bool:
    affinity = pod["spec"].get("affinity", {}).get("nodeAffinity")
    return not affinity or any(
        all(_labels(node).get(rule["key"]) in rule["values"] for rule in term["matchExpressions"])
        for term in affinity[REQUIRED]["nodeSelectorTerms"]
    )


def _tolerates(pod: Json, node: Json) -> bool:
    tolerates_all = {"operator": "Exists"} in pod["spec"].get("tolerations", [])
    return tolerates_all or not node["spec"].get("taints")


def _is_crowded(pod: Json, node: Json, residents: list[Placed]) -> bool:
    terms = pod["spec"].get("affinity", {}).get("podAntiAffinity", {}).get(REQUIRED, [])
    return any(
        other is not pod
        and _labels(home)[term["topologyKey"]] == _labels(node)[term["topologyKey"]]
        and _selects(term, other)
        for term in terms
        for other, home in residents
    )


def _skew(constraint: Json, nodes: list[Json], residents: list[Placed]) -> int:
    key = constraint["topologyKey"]
    counts = {_labels(node)[key]: 0 for node in nodes}
    for pod, home in residents:
        counts[_labels(home)[key]] += _selects(constraint, pod)
    return max(counts.values()) - min(counts.values())
