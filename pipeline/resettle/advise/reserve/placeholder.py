"""One Deployment of placeholders: its shape, its rank, and its manifest."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from resettle.model.arrays import Ints, Mask
from resettle.model.constraints import HOSTNAME
from resettle.selectors import NodeSelectorTerm
from resettle.snapshot import rows

NAMESPACE, IMAGE = "resettle-reserve", "registry.k8s.io/pause:3.10"
LOWEST_PRIORITY = -10  # Cluster Autoscaler adds no node for a pod below it
# The scheduler preempts the lowest rank first, so the pods that are hardest to place keep their
# room longest. From LARGE on, each placeholder is one pod's place.
SMALL, MEDIUM, TIED, APART, LARGE, HIGHEST = 0, 1, 2, 3, 4, 9

_OWN_LABEL = "resettle.io/placeholder"
_PART_OF = {"app.kubernetes.io/part-of": NAMESPACE}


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
    amounts: Ints = field(repr=False)  # the requests, by the model's resources
    nodes: Mask = field(repr=False)  # those of the site that suit it

    @property
    def priority(self) -> int:
        return LOWEST_PRIORITY + self.rank


def class_name(rank: int) -> str:
    return f"{NAMESPACE}-{rank}"


def manifests(replicas: Mapping[Placeholder, int], notes: rows.Labels) -> list[dict[str, Any]]:
    """The largest come first, so that they find the gaps that are large enough for them."""
    ordered = sorted(replicas, key=lambda each: (-each.rank, each.name))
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
                    "labels": _PART_OF | own,
                    "annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"},
                },
                "spec": _pod_spec(placeholder, own),
            },
        },
    }


def _pod_spec(placeholder: Placeholder, own: rows.Labels) -> dict[str, Any]:
    placement, required = placeholder.placement, "requiredDuringSchedulingIgnoredDuringExecution"
    affinity: dict[str, Any] = {}
    if terms := placement.required_node_affinity:
        affinity["nodeAffinity"] = {required: {"nodeSelectorTerms": list(map(_term, terms))}}
    if placeholder.rank == APART:
        apart = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": own}}
        affinity["podAntiAffinity"] = {required: [apart]}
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
