"""Which earlier moves a move depends on for its room."""

import numpy as np

from resettle.model.arrays import Mask
from resettle.model.cluster import ClusterModel
from resettle.model.filters import Filters
from resettle.plan.step import Step

FEW_SUSPECTS = 8  # of more, it is not worked out which ones matter


def needed_before(cluster: ClusterModel, filters: Filters, step: Step, is_gone: Mask) -> list[int]:
    """The pods, evicted in earlier waves, that would leave this move no place had they stayed."""
    pods, ledger = cluster.pods, cluster.ledger
    row = pods.replacement(step.pod)
    assert step.node is not None
    in_the_way = [pods.on_node[step.node]]
    for tally in cluster.constraints.repelling(row):
        domains = tally.topology.of_node
        if tally.topology.widest > 1:
            repelled = tally.rows[tally.rows < pods.count]
            in_the_way.append(repelled[domains[pods.node[repelled]] == domains[step.node]])
    found = np.concatenate(in_the_way)
    suspects: list[int] = sorted(set(found[is_gone[found] & pods.holds_room[found]].tolist()))

    def is_stuck_behind(staying: list[int]) -> bool:
        with ledger.what_if():
            ledger.delete(step.pod)
            for pod in staying:
                ledger.delete(pods.replacement(pod))
                ledger.place(pod, int(pods.node[pod]))
            return not filters.feasible(row)[step.wanted].any()

    if not suspects or not is_stuck_behind(suspects):
        return []
    if len(suspects) > FEW_SUSPECTS:
        return suspects
    return [pod for pod in suspects if is_stuck_behind([pod])] or suspects
