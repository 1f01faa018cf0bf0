"""What the cluster will need its nodes for later, though no pod asks for it now."""

from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from resettle.model.arrays import Ints, Mask
from resettle.model.constraints import HOSTNAME
from resettle.plan.rules.spread import SpreadRules
from resettle.plan.state import PlanState
from resettle.refusal import Reason, Refusal

_COUNTED = "SELECT node_names, fewest, why, remedy FROM needed_nodes ORDER BY position, why"
_DORMANT = """
    SELECT min(namespace || '/' || kind || '/' || name) AS workload, eligibility_id, requests
    FROM owners
    JOIN pod_specs ON spec_id = template_spec_id
    JOIN spec_facts USING (spec_id)
    WHERE NOT is_deleting AND (
        kind = 'CronJob' OR (kind = 'Job' AND is_paused)
        OR (kind IN ('Deployment', 'StatefulSet', 'Rollout') AND replicas = 0)
    )
    GROUP BY eligibility_id, requests ORDER BY workload
"""
_ELIGIBLE = "SELECT node_name FROM eligible_nodes WHERE eligibility_id = ?"
# A pod of each Deployment whose rollout may take no old pod away before a new one is Ready.
_SURGING = """
    WITH rolling AS (
        SELECT uid, replicas, coalesce(max_unavailable, '25%') AS given
        FROM owners WHERE kind = 'Deployment' AND has_surge AND NOT is_deleting
    )
    SELECT min(pod_id)
    FROM pod_facts
    JOIN owners AS direct ON direct.uid = pod_facts.owner_uid
    JOIN rolling ON rolling.uid = direct.owner_uid
    WHERE is_live AND NOT is_placeholder
        AND coalesce(as_integer(given), as_integer(rtrim(given, '%')) * rolling.replicas // 100) = 0
    GROUP BY rolling.uid ORDER BY 1
"""


class Quorum(NamedTuple):
    """So many of these nodes must stay open."""

    nodes: Mask
    fewest: int
    refusal: Refusal


class _NextPod(NamedTuple):
    places: Callable[[], Mask]  # in the cluster as it is when asked
    refusal: Refusal


class _Dormant(NamedTuple):
    """A workload that may have no pod now, and what its next one asks for."""

    workload: str
    nodes: Mask
    requests: dict[int, int]

    def fits(self, room: Ints) -> Mask:
        fitting = self.nodes.copy()
        for resource, amount in self.requests.items():
            fitting &= room[resource] >= amount
        return fitting


class Needs:
    """Only those that the cluster meets today are kept."""

    def __init__(self, state: PlanState) -> None:
        self._state, self._cluster = state, state.cluster
        is_ready = self._cluster.nodes.is_ready
        self._next_pods = [pod for pod in self._find_next_pods() if (pod.places() & is_ready).any()]

    def quorums(self) -> Iterator[Quorum]:
        nodes = self._cluster.nodes
        yield _last(nodes.all, "of the cluster")
        for names, fewest, why, remedy in self._state.database.sql(_COUNTED).fetchall():
            yield Quorum(nodes.named(names), fewest, Refusal(Reason.NO_GAIN, why, remedy))
        for each in self._dormant:
            # The nodes that stay only gain pods. If none has room today, one may have by then.
            roomy = self._room_for(each)
            fitting = roomy if roomy.any() else each.fits(self._unfilled)
            yield _last(fitting, f"that the next pod of {each.workload} fits on")
        # A cordoned domain still counts as an empty one, or is lost to a spread not yet mended.
        family = next(f for f in self._state.agenda.families if isinstance(f, SpreadRules))
        skews = {skew.topology: skew for skew in family.skews() if skew.is_hard or skew.cost()}
        for topology, skew in skews.items():
            for domain, name in enumerate(topology.names if topology.key != HOSTNAME else ()):
                yield _last(topology.of_node[:-1] == domain, f"of {name}, which {skew.name} counts")

    def refusal(self, closed: Mask) -> Refusal | None:
        """Once pods have moved: a pod that is yet to come, and would find no place."""
        left = self._cluster.nodes.is_ready & ~closed
        unmet = (each for each in self._next_pods if not (each.places() & left).any())
        return next((each.refusal for each in unmet), None)

    def _find_next_pods(self) -> Iterator[_NextPod]:
        cluster, filters = self._cluster, self._state.scheduler.filters
        for each in self._dormant:
            message = f"the other nodes would have no room for the next pod of {each.workload}"
            yield _NextPod(partial(self._room_for, each), Refusal(Reason.NO_PLACE, message))
        for row in map(cluster.pods.replacement, self._state.database.values(_SURGING)):
            message = f"the next rollout of {self._workload(row)} would have no place to begin"
            refusal = Refusal(Reason.NO_PLACE, message, "give it a maxUnavailable of 1")
            yield _NextPod(partial(filters.feasible, row), refusal)
        for row in filter(self._is_spread_by_host, self._example_rows()):
            message = f"the hard spread of {self._workload(row)} would leave its next pod no place"
            yield _NextPod(partial(filters.but_for_room, row), Refusal(Reason.NO_PLACE, message))

    @cached_property
    def _dormant(self) -> list[_Dormant]:
        database, nodes, ids = self._state.database, self._cluster.nodes, self._cluster.specs
        eligible = cache(lambda key: nodes.named(database.values(_ELIGIBLE, key)) & nodes.is_ready)
        return [
            _Dormant(
                workload,
                eligible(key),
                {ids.resource_ids[name]: n for name, n in (requests | {"pods": 1}).items() if n},
            )
            for workload, key, requests in database.sql(_DORMANT).fetchall()
        ]

    @cached_property
    def _unfilled(self) -> Ints:
        """What each node has free with only its daemon pods."""
        pods, ledger = self._cluster.pods, self._cluster.ledger
        return ledger.allocatable - ledger.held_by(np.flatnonzero(pods.is_daemon & pods.is_live))

    def _room_for(self, dormant: _Dormant) -> Mask:
        return dormant.fits(self._cluster.ledger.free)

    def _example_rows(self) -> Iterator[int]:
        pods = self._cluster.pods
        return map(pods.replacement, pods.examples(pods.is_live & ~pods.is_placeholder))

    def _is_spread_by_host(self, row: int) -> bool:
        cluster = self._cluster
        hard = cluster.constraints.spreads(row, cluster.specs[row], cluster.profile(row), hard=True)
        return any(each.topology.key == HOSTNAME for each in hard)

    def _workload(self, row: int) -> str:
        identity = self._cluster.pods.identity(self._cluster.pods.pod_of(row))
        return f"{identity.namespace}/{identity.workload}"


def _last(nodes: Mask, whose: str) -> Quorum:
    return Quorum(nodes, 1, Refusal(Reason.NO_GAIN, f"it is the last open node {whose}"))
