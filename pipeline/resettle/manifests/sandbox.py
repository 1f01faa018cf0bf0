"""The model, as a cluster in which controllers make and delete pods, and the scheduler acts."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple

from resettle.manifests.overlay import UNMADE
from resettle.manifests.workloads import Key
from resettle.model.arrays import NOWHERE
from resettle.model.cluster import ClusterModel
from resettle.model.controllers import Controllers, Member
from resettle.model.pending import why_pending
from resettle.model.playout import Playout
from resettle.model.scheduler import Scheduler
from resettle.refusal import Reason, Refusal
from resettle.sql.database import Database

_PODS = """
    SELECT uid, pod_id, coalesce(pinned_node, pods.node_name) AS home,
        coalesce(try_cast(regexp_extract(pods.name, '[0-9]+$') AS BIGINT), -1) AS ordinal,
        coalesce(as_integer(annotations['controller.kubernetes.io/pod-deletion-cost']), 0) AS cost
    FROM pods JOIN pod_facts USING (uid) WHERE uid IN (SELECT unnest(?))
"""
# Refusals come before doubts. What the view says of a replacement holds for any new pod.
_REFUSALS = f"""
    SELECT DISTINCT ON (pod_id) pod_id, (reason, replace(
        replace(message, 'its replacement could not be created: ', ''), 'its replacement', 'its pod'
    ), replace(remedy, 'move the pod by hand', 'try it on a cluster'))
    FROM pod_refusals JOIN pod_facts USING (pod_id)
    WHERE starts_with(uid, '{UNMADE}')
        AND check_name IN (
            'spec', 'namespace', 'namespaces', 'pod-security', 'limit-range', 'claim'
        )
    ORDER BY pod_id, reason = 'unknown', message
"""
# A quota from a manifest has no status yet, so what it has left is also counted from the pods.
_QUOTAS = f"""
    SELECT pod_id, shape_quotas.namespace, quota, resource, cost, is_unstated, least(
        room,
        hard[resource] - coalesce(sum(cost) FILTER (NOT starts_with(uid, '{UNMADE}'))
            OVER (PARTITION BY shape_quotas.namespace, quota, resource), 0)
    )::BIGINT AS room
    FROM shape_quotas
    JOIN pod_shapes USING (shape_id)
    JOIN pod_facts USING (pod_id)
    JOIN quotas ON quotas.namespace = shape_quotas.namespace AND quotas.name = quota
    WHERE NOT is_finished
    ORDER BY ALL
"""
# A StatefulSet's terminating pod stands for its successor, unless that StatefulSet is played here.
_LEAVING = f"""
    SELECT pod_id FROM pod_facts JOIN node_facts USING (node_id)
    WHERE is_terminating AND holds_room AND node_facts.is_ready AND (
        pod_id NOT IN (FROM owed_pods)
        OR owner_uid IN (SELECT owner_uid FROM pod_facts WHERE starts_with(uid, '{UNMADE}'))
    )
    ORDER BY pod_id
"""
# A volume without a driver, such as an NFS export, is not attached.
_DISKS = """
    SELECT (namespace, claims.name), volumes.name IS NOT NULL
    FROM claims LEFT JOIN volumes ON volumes.name = volume_name
    WHERE is_single_writer(access_modes) AND (volumes.name IS NULL OR driver IS NOT NULL)
"""


class _Pod(NamedTuple):
    uid: str
    pod_id: int
    home: str | None
    ordinal: int
    cost: int


class _Charge(NamedTuple):
    pod_id: int
    namespace: str
    quota: str
    resource: str
    cost: int
    is_unstated: bool
    room: int

    @property
    def account(self) -> tuple[str, str, str]:
        return self.namespace, self.quota, self.resource


class Victim(NamedTuple):
    key: Key
    name: str
    is_replaced: bool


class Sandbox(Playout):
    """Pods are known by their ids. `claims` has those in play, by UID, with their claims."""

    _RECORDS = (*Playout._RECORDS, "deleted", "_waiting", "_spent", "_attached", "_first_preemptor")

    def __init__(self, database: Database, claims: Mapping[str, tuple[str, ...]]) -> None:
        super().__init__(Scheduler(ClusterModel(database)), Controllers(database))
        self._pods = {each.pod_id: each for each in database.rows(_Pod, _PODS, list(claims))}
        self.ids = {each.uid: pod for pod, each in self._pods.items()}
        self.refusals = {pod: Refusal(*why) for pod, why in database.mapping(_REFUSALS).items()}
        self._charges: dict[int, list[_Charge]] = defaultdict(list)
        for charge in database.rows(_Charge, _QUOTAS):
            self._charges[charge.pod_id].append(charge)
        self._is_bound: dict[tuple[str, str], bool] = database.mapping(_DISKS)
        self._users: dict[tuple[str, str], list[int]] = defaultdict(list)
        self._disks: dict[int, list[tuple[str, str]]] = defaultdict(list)
        for uid, pod in self.ids.items():
            for disk in ((self._controllers.members[pod].namespace, name) for name in claims[uid]):
                if disk in self._is_bound:
                    self._users[disk].append(pod)
                    self._disks[pod].append(disk)

        self._waiting: dict[int, None] = {}  # in order of arrival
        self._terminating: list[int] = []
        self._spent: Counter[tuple[str, str, str]] = Counter()  # of quotas, since the snapshot
        self._attached: dict[tuple[str, str], int] = {}
        self._unsettled_disks = set(self._users)  # whose users may have come or gone
        self._first_preemptor: dict[int, int] = {}
        self.deleted: set[int] = set()
        for row in self._scheduler.queue.rows:
            if row in self._controllers.members and not self._is_added(row):
                self.rows[row], self._waiting[row] = row, None
        for pod in database.values(_LEAVING):
            self.delete(pod)
        self.settle()
        self._first_preemptor.clear()  # whom today's Pending pods preempt is no one's doing

    def make(self, pod: int) -> Refusal | None:
        """Submit an added pod to admission, and then to the scheduler's queue."""
        if refusal := self.refusals.get(pod) or self._beyond_quota(pod):
            return refusal
        self._spent.update({each.account: each.cost for each in self._charges.get(pod, ())})
        self.rows[pod], self._waiting[pod] = pod, None
        return None

    def delete(self, pod: int) -> None:
        self._cluster.ledger.terminate(self.rows.get(pod, pod))
        self._terminating.append(pod)
        self._unsettled_disks.update(self._disks.get(pod, ()))
        self._waiting.pop(pod, None)
        self.deleted.add(pod)

    def settle(self) -> None:
        """The scheduler acts while deleted pods are terminating, and again once they are gone."""
        self.schedule()
        if self._terminating:
            for pod in self._terminating:
                self._cluster.ledger.delete(self.rows.pop(pod, pod))
                self._spent.subtract({c.account: c.cost for c in self._charges.get(pod, ())})
            self._terminating = []
            self.schedule()
        while self._unsettled_disks:
            disk = self._unsettled_disks.pop()
            nodes = [node for node in map(self.node_of, self._users[disk]) if node != NOWHERE]
            if self._attached.get(disk) not in nodes:
                self._attached[disk] = nodes[0] if nodes else NOWHERE

    def node_of(self, pod: int) -> int:
        return self._cluster.ledger.bound_node.item(self.rows.get(pod, pod))

    def node_name(self, pod: int) -> str | None:
        return None if (node := self.node_of(pod)) == NOWHERE else self._cluster.nodes.names[node]

    def uid(self, pod: int) -> str:
        return self._cluster.pods.identity(pod).uid

    def exists(self, pod: int) -> bool:
        return pod in self.rows

    def is_waiting(self, pod: int) -> bool:
        """For a node, or for its disk."""
        return self.node_of(pod) == NOWHERE or self._awaited_disk(pod) is not None

    def is_ready(self, pod: int) -> bool:
        """A new pod is taken to become Ready once it can start."""
        is_new = pod in self.rows
        return not self.is_waiting(pod) and (is_new or self._controllers.members[pod].is_ready)

    def why_waiting(self, pod: int) -> Refusal:
        if disk := self._awaited_disk(pod):
            return Refusal(
                Reason.NO_PLACE if self._is_bound[disk] else Reason.UNKNOWN,
                f"its ReadWriteOnce claim {disk[1]} is attached to another node, for another pod",
                "run one replica with the strategy Recreate, or use a StatefulSet",
            )
        why = self.refused.get(pod) or why_pending(self._scheduler, self.rows.get(pod, pod))
        return why._replace(message=why.message.replace(" that is left", ""))

    def suits(self, pod: int) -> bool:
        """Whether the node of a daemon pod is one that it is meant for."""
        return bool(self._scheduler.filters.suitable(pod).any())

    def pinned_node(self, pod: int) -> str | None:
        return self._pods[pod].home

    def ordinal(self, pod: int) -> int:
        return self._pods[pod].ordinal

    def deletion_cost(self, pod: int) -> int:
        return self._pods[pod].cost

    def victims(self, preemptors: Container[int]) -> Iterator[Victim]:
        """Those that these pods preempted, and those that their replacements did in turn."""
        for pod, first in self._first_preemptor.items():
            if first in preemptors:
                named = self._cluster.pods.identity(pod)
                is_replaced = pod in self.deleted or self.node_of(pod) != NOWHERE
                yield Victim(Key(named.namespace, named.workload), named.name, is_replaced)

    def _is_added(self, pod: int) -> bool:
        return pod in self._pods and self._pods[pod].uid.startswith(UNMADE)

    def _awaited_disk(self, pod: int) -> tuple[str, str] | None:
        if pod not in self._disks or pod not in self.rows or self.node_of(pod) == NOWHERE:
            return None
        return next((d for d in self._disks[pod] if self._attached[d] != self.node_of(pod)), None)

    def _beyond_quota(self, pod: int) -> Refusal | None:
        for each in self._charges.get(pod, ()):
            if each.is_unstated:
                words = f"wants every pod to state its {each.resource}", "state it"
            elif self._spent[each.account] + each.cost > each.room:
                words = f"has no {each.resource} left for another pod", "raise the quota"
            else:
                continue
            return Refusal(Reason.NO_PLACE, f"the quota {each.quota} {words[0]}", words[1])
        return None

    def _due(self) -> Iterator[list[int]]:
        self._waiting = {p: None for p in self._waiting if self.node_of(p) == NOWHERE}
        priority = self._cluster.pods.priority
        for pod in sorted(self._waiting, key=lambda pod: -priority.item(self.rows[pod])):
            self._unsettled_disks.update(self._disks.get(pod, ()))
            if pod in self.rows:
                yield [self.rows[pod]]

    def _preempted(self, member: Member, preemptor: int) -> None:
        self._lose(member, preemptor)
        # A pod that the deploy has only just made was not running before it.
        if member.node_name is not None:
            first = self._first_preemptor.get(preemptor, preemptor)
            self._first_preemptor.setdefault(member.pod_id, first)
        if member.pod_id in self.rows:
            self._waiting[member.pod_id] = None
        else:
            self._waiting.pop(member.pod_id, None)
