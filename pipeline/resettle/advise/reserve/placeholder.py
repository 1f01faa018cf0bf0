"""One Deployment of placeholders: its shape, its rank, and its manifest."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import msgspec

from resettle.model.arrays import Ints, Mask
from resettle.model.constraints import HOSTNAME
from resettle.selectors import NodeSelectorTerm
from resettle.snapshot import rows

NAMESPACE, IMAGE = "resettle-reserve", "registry.k8s.io/pause:3.10"
LOWEST_PRIORITY = -10  # Cluster Autoscaler adds no node for a pod below it
# The scheduler preempts the lowest rank first, so the room that is hardest to replace goes last.
FILLER, PLAIN, LAST, TIED, LARGE, HIGHEST = 0, 1, 4, 5, 6, 9

_OWN_LABEL, HOLDS_LABEL = "resettle.io/placeholder", "resettle.io/holds"
_PART_OF = {"app.kubernetes.io/part-of": NAMESPACE}
_FREE_TO_EVICT = {
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "true",
    # Karpenter then counts it as no pod, and first removes the nodes that hold only placeholders.
    "controller.kubernetes.io/pod-deletion-cost": str(-(2**27)),
}


class Holds(StrEnum):
    """The label by which placeholders keep off each other's nodes."""

    NODE = "node"  # a block that leaves room for a side
    WHOLE = "whole"  # a block that does not
    SIDE = "side"
    GAP = "gap"


_BLOCKS = Holds.NODE, Holds.WHOLE
AVOIDS: dict[Holds, tuple[Holds, ...]] = {
    Holds.NODE: _BLOCKS,
    Holds.WHOLE: _BLOCKS,
    Holds.SIDE: (Holds.SIDE,),
    Holds.GAP: (Holds.NODE, Holds.SIDE),
}
# Less than half a node. Cluster Autoscaler removes a node that has no more, if they fit elsewhere.
MOST_FILLERS = 7


class Placement(msgspec.Struct, frozen=True):
    """The part of a pod spec that says where it may run."""

    node_selector: rows.Labels
    required_node_affinity: tuple[NodeSelectorTerm, ...] | None
    tolerations: tuple[rows.Toleration, ...]


@dataclass(frozen=True, eq=False)
class Placeholder:
    name: str
    rank: int
    requests: rows.Resources
    placement: Placement
    holds: Holds | None
    amounts: Ints = field(repr=False)  # the requests, by the model's resources
    nodes: Mask = field(repr=False)  # those of the site that suit it

    @property
    def priority(self) -> int:
        return LOWEST_PRIORITY + self.rank

    @property
    def turn(self) -> tuple[int, bool, int, int, str]:
        """The largest land first, so that they find the gaps that are large enough for them."""
        stage = 2 if self.holds == Holds.GAP else int(self.holds == Holds.SIDE)
        return stage, self.rank < LARGE, -self.requests.get("cpu", 0), -self.rank, self.name


def class_name(rank: int) -> str:
    return f"{NAMESPACE}-{rank}"


def manifests(replicas: Mapping[Placeholder, int], notes: rows.Labels) -> list[dict[str, Any]]:
    ordered = sorted(replicas, key=lambda each: each.turn)
    security = {"pod-security.kubernetes.io/enforce": "restricted"}
    namespace = {"name": NAMESPACE, "labels": _PART_OF | security}
    return [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": namespace},
        *map(_priority_class, sorted({each.rank for each in ordered})),
        *(_deployment(each, replicas[each], notes) for each in ordered),
    ]


def _priority_class(rank: int) -> dict[str, Any]:
    return {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": class_name(rank), "labels": _PART_OF},
        "value": LOWEST_PRIORITY + rank,
        "preemptionPolicy": "Never",
        "description": "For placeholders, which hold room until another pod needs it.",
    }


def _deployment(placeholder: Placeholder, replicas: int, notes: rows.Labels) -> dict[str, Any]:
    own = {_OWN_LABEL: placeholder.name}
    kin = {HOLDS_LABEL: placeholder.holds.value} if placeholder.holds else {}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {
            "name": placeholder.name,
            "namespace": NAMESPACE,
            "labels": _PART_OF,
            "annotations": notes,
        },
        "spec": {
            "replicas": replicas,
            "revisionHistoryLimit": 0,
            # A surge would make the autoscaler add nodes for both revisions.
            "strategy": {"type": "Recreate"},
            "selector": {"matchLabels": own},
            "template": {
                "metadata": {
                    "labels": _PART_OF | own | kin,
                    "annotations": _FREE_TO_EVICT,
                },
                "spec": _pod_spec(placeholder),
            },
        },
    }


def _pod_spec(placeholder: Placeholder) -> dict[str, Any]:
    placement, required = placeholder.placement, "requiredDuringSchedulingIgnoredDuringExecution"
    affinity: dict[str, Any] = {}
    if terms := placement.required_node_affinity:
        affinity["nodeAffinity"] = {required: {"nodeSelectorTerms": list(map(_term, terms))}}
    spreads: list[dict[str, Any]] = []
    if holds := placeholder.holds:
        affinity["podAntiAffinity"] = {required: [_on_the_host(AVOIDS[holds])]}
    if holds == Holds.GAP:  # with fewer nodes than minDomains, the skew is a node's own count
        cap = {"maxSkew": MOST_FILLERS, "minDomains": 1_000_000}
        spreads = [_on_the_host([holds]) | cap | {"whenUnsatisfiable": "DoNotSchedule"}]
    requests = {name: _quantity(name, amount) for name, amount in placeholder.requests.items()}
    # With a cpu limit too, a kubelet might set whole cores aside for it.
    limits = {name: amount for name, amount in requests.items() if name != "cpu"}
    container = {
        "name": "pause",
        "image": IMAGE,
        "resources": _given({"requests": requests, "limits": limits}),
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": True,
        },
    }
    where = {
        "nodeSelector": dict(sorted(placement.node_selector.items())),
        "affinity": affinity,
        "topologySpreadConstraints": spreads,
        "tolerations": [
            _given({"key": t.key, "operator": t.operator, "value": t.value, "effect": t.effect})
            for t in placement.tolerations
        ],
    }
    return {
        "priorityClassName": class_name(placeholder.rank),
        **_given(where),
        "terminationGracePeriodSeconds": 0,
        "automountServiceAccountToken": False,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": 65535,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [container],
    }


def _on_the_host(kinds: Iterable[Holds]) -> dict[str, Any]:
    among = {"key": HOLDS_LABEL, "operator": "In", "values": [each.value for each in kinds]}
    return {"topologyKey": HOSTNAME, "labelSelector": {"matchExpressions": [among]}}


def _term(term: NodeSelectorTerm) -> dict[str, Any]:
    parts = {"matchExpressions": term.expressions, "matchFields": term.fields}
    return {
        name: [_given({"key": r.key, "operator": r.operator, "values": [*r.values]}) for r in part]
        for name, part in _given(parts).items()
    }


def _given(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def _quantity(resource: str, amount: int) -> str:
    if resource == "cpu":
        return f"{amount}m"
    return str(amount) if amount % 2**20 else f"{amount >> 20}Mi"
