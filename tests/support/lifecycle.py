"""A stand-in for the node lifecycle controller, which would miss the kubelets' heartbeats."""

from contextlib import suppress

from tests.support.api import ApiError

CORDON_TAINT = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}


def due_taints(spec):
    """A node's taints, with that of a cordon if it is cordoned, and else without."""
    others = [each for each in spec.get("taints") or () if each["key"] != CORDON_TAINT["key"]]
    return [*others, CORDON_TAINT] if spec.get("unschedulable") else others


def taint_cordon(api, change, node):
    meta, taints = node["metadata"], due_taints(node["spec"])
    if change != "DELETED" and len(taints) != len(node["spec"].get("taints", ())):
        guard = {"resourceVersion": meta["resourceVersion"]}
        with suppress(ApiError):  # changed meanwhile, so another event follows
            api.patch("Node", None, meta["name"], {"metadata": guard, "spec": {"taints": taints}})
