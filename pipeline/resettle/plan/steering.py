"""Naming the nodes that a replacement is to prefer: by their labels, where that is enough."""

from collections.abc import Iterable

import numpy as np

from resettle.model.arrays import Mask
from resettle.model.cluster import ClusterModel
from resettle.model.constraints import HOSTNAME, ZONE
from resettle.model.specs import CPU
from resettle.planfile.document import Steering

# Enough for the scheduler's sample of the largest cluster to hold one of them.
MOST_NODES_NAMED = 64
_KEYS = (
    ZONE,
    "karpenter.sh/capacity-type",
    "eks.amazonaws.com/capacityType",
    "cloud.google.com/gke-provisioning",
    "kubernetes.azure.com/scalesetpriority",
)


def steer(
    cluster: ClusterModel, feasible: Mask, wanted: Mask, better: Iterable[Mask]
) -> tuple[Steering, Mask] | None:
    """The term, and the nodes that match it. None where there is no choice to make.

    The wanted nodes are narrowed by each of `better` in turn, for as long as one is left.
    """
    chosen = feasible & wanted
    for nodes in better:
        if (chosen & nodes).any():
            chosen = chosen & nodes
    if not chosen.any() or not (feasible & ~chosen).any():
        return None
    steering, matching = Steering(), cluster.nodes.all

    def narrow(key: str, nodes: Mask, is_avoided: bool = False) -> None:
        """To the domains of these nodes, or to all others, if that leaves out an unchosen one."""
        nonlocal matching
        topology = cluster.nodes.topology(key)
        is_named = topology.count(np.flatnonzero(nodes)) > 0
        kept = topology.per_node(is_named) ^ is_avoided
        if topology.covered[nodes].all() and (matching & feasible & ~kept).any():
            values = tuple(topology.names[each] for each in np.flatnonzero(is_named))
            (steering.avoided if is_avoided else steering.labels)[key] = values
            matching = matching & kept

    for key in _KEYS:
        narrow(key, chosen)
    others = matching & feasible & ~chosen
    if np.count_nonzero(others) < min(int(chosen.sum()), MOST_NODES_NAMED):
        narrow(HOSTNAME, others, is_avoided=True)
    else:
        roomiest = np.lexsort((-cluster.ledger.free[CPU], ~chosen))[:MOST_NODES_NAMED]
        narrow(HOSTNAME, chosen & cluster.nodes.mask(roomiest))
    return (steering, matching) if steering.labels or steering.avoided else None
