"""Plans for one workload, `web`, that must leave a1."""

from tests.builders import find, manifests
from tests.planning.plans import RETIRING, TAINTS, plan_of


def leaving(objects=(), nodes=None, version=None, **web):
    items = manifests(
        {"a1": RETIRING} | (nodes or {"b1": {}}), {"web": {"pods": {"a1": 1}} | web}, objects
    )
    if version:
        find(items, "Node", "a1")["status"]["nodeInfo"] = {"kubeletVersion": version}
    return items


def outcome(items, plugins=TAINTS, **options):
    """`moves`, or the reason and the words of what blocks the pod."""
    plan = plan_of(items, plugins, **options)
    if plan.moves:
        return "moves"
    (left,) = (each for each in plan.blocked if each.pod)
    return f"{left.reason}: {left.message}"
