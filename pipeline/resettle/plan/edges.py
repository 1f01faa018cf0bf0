"""Which earlier moves a move depends on for its room."""

import numpy as np

from resettle.model.arrays import Mask
from resettle.model.cluster import ClusterModel
from resettle.model.filters import Filters
from resettle.plan.appraisal import Step


def needed_before(cluster: ClusterModel, filters: Filters, step: Step, is_gone: Mask) -> list[int]:
    """The pods, evicted in earlier waves, that would leave this move no place had they stayed."""
    pods, ledger = cluster.pods, cluster.ledger
    row = pods.replacement(step.pod)
    in_the_way = is_gone & (pods.node == step.node)
    for rows, topology in cluster.constraints.repelling(row):
        repelled = rows[rows < pods.count]
        near = topology.of_node[pods.node[repelled]] == topology.of_node[step.node]
        in_the_way[repelled[near & is_gone[repelled]]] = True
    suspects: list[int] = np.flatnonzero(in_the_way & pods.holds_room).tolist()

    def is_stuck_behind(stayers: list[int]) -> bool:
        with ledger.trial():
            ledger.release(step.pod)
            for pod in stayers:
                ledger.release(pods.replacement(pod))
                ledger.place(pod, int(pods.node[pod]))
            return not filters.feasible(row)[step.wanted].any()

    if not suspects or not is_stuck_behind(suspects):
        return []
    return [pod for pod in suspects if is_stuck_behind([pod])] or suspects
