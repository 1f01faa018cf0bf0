"""Why an autoscaler keeps one node, in words."""

import shlex
from typing import NamedTuple

from resettle.check.selection import require_known
from resettle.sql.database import Database

_NODE = """
    SELECT
        node_group, autoscaler, utilization, is_underused, hourly,
        node_name NOT IN (SELECT node_name FROM unplaceable_pods) AS has_places
    FROM node_prices
    LEFT JOIN scale_down_nodes USING (node_name)
    WHERE node_name = ?
"""
_HELD = "FROM held_nodes WHERE node_name = ? ORDER BY reason, namespace, pod"
_LATENT = """
    SELECT reason, namespace, name AS pod, message, remedy
    FROM node_holds LEFT JOIN pod_facts USING (pod_id)
    WHERE node_holds.node_name = ? ORDER BY ALL
"""
_NAMES = {"karpenter": "Karpenter", "cluster-autoscaler": "Cluster Autoscaler"}
_ASSUMED = {
    "karpenter": (
        "Karpenter removes a node whose pods fit on the others.",
        "One that is at most 50% requested counts as spare too, since a smaller one may do.",
    ),
    "cluster-autoscaler": (
        "Cluster Autoscaler has its default flags, which a snapshot does not show.",
        "So it removes a node that is at most 50% requested, if its pods fit on the others.",
    ),
}


class _Node(NamedTuple):
    node_group: str | None
    autoscaler: str | None
    utilization: float
    is_underused: bool
    hourly: float | None
    has_places: bool


class _Hold(NamedTuple):
    reason: str
    namespace: str | None
    pod: str | None
    message: str
    remedy: str


def explain_node(database: Database, name: str, snapshot: str) -> str | None:
    """None if the name is no node's, and there is a namespace that is called `node`."""
    known = set(database.values("SELECT name FROM nodes"))
    if name not in known and database.values("SELECT 1 FROM pods WHERE namespace = 'node' LIMIT 1"):
        return None
    require_known(name, known, "node", "explain")
    (node,) = database.rows(_Node, _NODE, name)
    if node.autoscaler is None:
        return (
            f"node/{name}: in no node group of Karpenter or Cluster Autoscaler that the snapshot "
            "shows, so nothing is known to remove it. The view node_groups lists the groups."
        )
    who = _NAMES[node.autoscaler]
    price = "" if node.hourly is None else f", {node.hourly:g} an hour"
    lines = [f"node/{name}: of {node.node_group}, {node.utilization:.0%} requested{price}", ""]
    if holds := database.rows(_Hold, _HELD, name):
        lines.append(f"{who} keeps it, because")
    elif node.is_underused or (node.autoscaler == "karpenter" and node.has_places):
        lines.append(f"Nothing holds it, so {who} may remove it, or another in its place.")
    else:
        crowded = ", and its pods do not all fit on the other nodes" * (not node.has_places)
        lines.append(f"{who} keeps it, because it is over 50% requested{crowded}.")
        if holds := database.rows(_Hold, _LATENT, name):
            lines += ["", "Were it emptier, it would still stay, because"]
    for hold in holds:
        pod = f"{hold.namespace}/{hold.pod}: " * (hold.pod is not None)
        remedy = hold.remedy.replace("plan SNAPSHOT", f"plan {shlex.quote(snapshot)}", 1)
        lines += [f"  - {pod}{hold.message} ({hold.reason})", f"    Remedy: {remedy}"]
    assumed = [*_ASSUMED[node.autoscaler]]
    if "PodDisruptionBudget" not in database.snapshot.info.kinds:
        assumed.append("No disruption budget holds it. The snapshot did not capture any.")
    return "\n".join([*lines, "", "Assumed", *(f"  - {each}" for each in assumed)])
