"""How much each pod's leaving would help all goals together, kept up to date as pods move."""

import numpy as np

from resettle.model.arrays import NO_ROWS, Ints
from resettle.model.cluster import ClusterModel
from resettle.model.ledger import Follower
from resettle.plan.agenda import Agenda
from resettle.plan.measures import Measure


class Benefits:
    """A move alters few measures, so only their shares of the total are worked out again."""

    def __init__(self, agenda: Agenda, cluster: ClusterModel) -> None:
        self._agenda, self._cluster = agenda, cluster
        self._total = np.zeros(cluster.pods.count, np.int64)
        self._shares: dict[Measure, tuple[Ints, Ints]] = {
            goal.measure: (NO_ROWS, NO_ROWS)
            for goal in agenda.goals
            if goal.ties_workloads and not goal.names_its_pod
        }
        self._stale = set(self._shares)
        self._follower = Follower(cluster.ledger)

    def beyond(self, measure: Measure, pods: Ints) -> Ints:
        """For each pod, the sum of its benefits to the measures other than this one."""
        self._catch_up()
        helped, share = self._shares.get(measure, (NO_ROWS, NO_ROWS))
        self._total[helped] -= share
        others = self._total[pods]
        self._total[helped] += share
        return others

    def _catch_up(self) -> None:
        pods = self._cluster.pods
        for pod in {pods.pod_of(row) for row, _, _ in self._follower.moves()}:
            self._stale.update(m for m in self._agenda.touched_by(pod) if m in self._shares)
        while self._stale:
            helped, share = self._shares[measure := self._stale.pop()]
            self._total[helped] -= share
            helped, share = self._shares[measure] = measure.benefits(pods.count)
            self._total[helped] += share
