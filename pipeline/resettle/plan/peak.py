"""Whether the cluster's peak has as much room without some nodes as with them."""

from functools import cached_property

import numpy as np

from resettle.errors import InputError
from resettle.model import changes
from resettle.model.arrays import NOWHERE, Ints, Mask
from resettle.model.cluster import ClusterModel
from resettle.model.controllers import Controllers
from resettle.model.failure import Failure
from resettle.model.scheduler import Scheduler
from resettle.refusal import Reason, Refusal

_REMEDY = "lower their maximums, or name a group that adds nodes under resettle.nodeGroups"
_SCALED = "SELECT 1 FROM scaled_workloads LIMIT 1"
_UIDS = "SELECT uid FROM pod_facts ORDER BY pod_id"


class Peak:
    """Today's placement is the one that the model has when this is made."""

    def __init__(self, cluster: ClusterModel) -> None:
        self._cluster, self._today = cluster, cluster.ledger.live.copy()
        self._is_scaled = bool(cluster.database.values(_SCALED))

    def refusal(self, closed: Mask) -> Refusal | None:
        """Once the pods of these nodes have moved."""
        if not (self._is_scaled and closed.any()):
            return None
        if self._at_peak is None:
            message = f"at their maximums, scaled workloads have over {changes.MOST_PODS:,} pods"
            return Refusal(Reason.UNKNOWN, f"{message}, which cannot be checked", _REMEDY)
        if self._at_peak.short(self._cluster.ledger.live, closed) <= self._short_today:
            return None
        message = "without it, more pods would be Pending with every HPA and KEDA at its maximum"
        return Refusal(Reason.NO_PLACE, message, _REMEDY)

    @cached_property
    def _short_today(self) -> int:
        assert self._at_peak
        return self._at_peak.short(self._today, ~self._cluster.nodes.all)

    @cached_property
    def _at_peak(self) -> "_AtPeak | None":
        try:
            return _AtPeak(self._cluster)
        except InputError:
            return None


class _AtPeak:
    """A second model, with the same nodes and more pods, whose groups may grow."""

    def __init__(self, cluster: ClusterModel) -> None:
        database = cluster.database.over(changes.grown(cluster.database, {}, {}, peak=True))
        self._scheduler = Scheduler(ClusterModel(database, grows=True))
        self._controllers = Controllers(database)
        self._new = [pod for pod, member in self._controllers.members.items() if member.is_new]
        self._in_snapshot = cluster.pods.live_nodes
        ids = {uid: pod for pod, uid in enumerate(database.values(_UIDS))}
        pods = np.array([ids.get(uid, NOWHERE) for uid in cluster.database.values(_UIDS)], np.int64)
        self._rows: Ints = np.append(pods, np.where(pods == NOWHERE, NOWHERE, pods + len(ids)))

    def short(self, live: Ints, closed: Mask) -> int:
        """How many pods are sure of no node, with the first model's rows live on these nodes."""
        cluster, growth = self._scheduler.cluster, self._scheduler.growth
        with cluster.what_if():
            for row in np.flatnonzero((live != self._in_snapshot) & (self._rows >= 0)).tolist():
                cluster.ledger.place(self._rows.item(row), live.item(row))
            cluster.nodes.change(removed=np.pad(closed, (0, cluster.nodes.count - len(closed))))
            (failure := Failure(self._scheduler, self._controllers)).play(self._new)
            return sum(
                failure.node_of(pod) == NOWHERE or bool(growth and growth.doubt(row))
                for pod, row in failure.rows.items()
                if not cluster.pods.is_placeholder[pod]
            )
