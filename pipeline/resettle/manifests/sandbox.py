"""The model, as a cluster in which controllers make and delete pods, and the scheduler acts."""

from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from msgspec.structs import replace

from resettle.manifests.disks import HELD, Disks
from resettle.manifests.overlay import UNMADE, Overlay
from resettle.manifests.quotas import Account, PodQuotas, spend
from resettle.manifests.tables import fetch
from resettle.manifests.workloads import Key
from resettle.model.arrays import NOWHERE
from resettle.model.cluster import ClusterModel
from resettle.model.constraints import HOSTNAME
from resettle.model.controllers import Controllers, Member
from resettle.model.pending import why_pending
from resettle.model.playout import Playout
from resettle.model.scheduler import Scheduler
from resettle.refusal import Reason, Refusal
from resettle.snapshot import rows

NODE_DOWN = "node-down"  # the reason of what waits for a node that is not Ready

_PODS = """
    SELECT uid, pod_id, pods.namespace, workload, coalesce(pinned_node, pods.node_name) AS home,
        coalesce(try_cast(regexp_extract(pods.name, '[0-9]+$') AS BIGINT), -1) AS ordinal,
        coalesce(as_integer(annotations['controller.kubernetes.io/pod-deletion-cost']), 0) AS cost,
        is_terminating AND holds_room AND node_facts.is_ready IS false AS is_stranded
    FROM pods JOIN pod_facts USING (uid) LEFT JOIN node_facts USING (node_id)
    WHERE uid IN (SELECT unnest(?)) OR is_stranded
    ORDER BY pod_id
"""
# Refusals come before doubts. What the view says of a replacement holds for any new pod, but that
# a claim gets its volume here, and that a new pod has no ephemeral volume to lose.
_REFUSALS = f"""
    SELECT DISTINCT ON (pod_id) pod_id, (reason, replace(
        replace(message, 'its replacement could not be created: ', ''), 'its replacement', 'its pod'
    ), replace(remedy, 'move the pod by hand', 'try it on a cluster'))
    FROM pod_refusals JOIN pod_facts USING (pod_id)
    WHERE starts_with(uid, '{UNMADE}')
        AND check_name IN (
            'spec', 'namespace', 'namespaces', 'pod-security', 'limit-range', 'claim'
        )
        AND NOT contains(remedy, 'disposableVolumes')
        AND NOT (check_name = 'claim' AND reason = 'unknown' AND pod_id IN (
            SELECT pod_id FROM pod_claims SEMI JOIN unbound_claims USING (namespace, claim)
        ))
    ORDER BY pod_id, reason = 'unknown', message
"""
_SPECS = "SELECT spec_id, (selection_id, tolerations_id) FROM spec_facts"
_TEMPLATES = """
    SELECT node_group AS name, '' AS uid, labels, taints, capacity, room AS allocatable
    FROM node_templates ORDER BY template_id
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


class _Pod(NamedTuple):
    uid: str
    pod_id: int
    namespace: str
    workload: str
    home: str | None
    ordinal: int
    cost: int
    is_stranded: bool


class Victim(NamedTuple):
    key: Key
    name: str
    is_replaced: bool


class Sandbox(Playout):
    """Pods are known by their ids. `running` has the UIDs of those that are in play already."""

    _RECORDS = (*Playout._RECORDS, "deleted", "_waiting", "_spent", "_claimed", "_first_preemptor")

    def __init__(self, overlay: Overlay, running: Collection[str], grows: bool) -> None:
        database = overlay.database
        super().__init__(Scheduler(ClusterModel(database, grows)), Controllers(database))
        uids = [*running, *(pod.uid for pods in overlay.batches.values() for pod in pods)]
        self._pods = {each.pod_id: each for each in database.rows(_Pod, _PODS, uids)}
        self.ids = {each.uid: pod for pod, each in self._pods.items()}
        self.refusals = {pod: Refusal(*why) for pod, why in database.mapping(_REFUSALS).items()}
        self.stranded: dict[Key, list[int]] = defaultdict(
            list
        )  # terminating on a node that is down
        for each in self._pods.values():
            if each.is_stranded:
                self.stranded[Key(each.namespace, each.workload)].append(each.pod_id)
        specs = database.mapping(_SPECS) if overlay.chosen_by else {}
        self._chosen_by = {self.ids[uid]: specs[spec] for uid, spec in overlay.chosen_by.items()}
        self._quotas = PodQuotas(database, overlay.claims)
        self.disks = Disks(database, self._cluster, self.node_of)

        self._waiting: dict[int, None] = {}  # in order of arrival
        self._terminating: list[int] = []
        self._spent: Counter[Account] = Counter()  # of quotas, since the snapshot
        self._claimed: set[str] = set()  # the claims that StatefulSets have made
        self._first_preemptor: dict[int, int] = {}
        self.deleted: set[int] = set()
        for row in self._scheduler.queue.rows:
            if row in self._controllers.members and not self._is_added(row):
                self.rows[row], self._waiting[row] = row, None
        for pod in database.values(_LEAVING):
            self.delete(pod)
        self.settle()
        self._first_preemptor.clear()  # whom today's Pending pods preempt is no one's doing

    @contextmanager
    def what_if(self) -> Iterator[None]:
        with super().what_if(), self.disks.what_if():
            yield

    def make(self, pod: int) -> Refusal | None:
        """Submit an added pod to admission, after its claims, and then to the scheduler's queue."""
        if refusal := self.refusals.get(pod):
            return refusal
        for claim in self._cluster.volumes.claims(pod):
            if claim.name not in self._claimed and claim.name in self._quotas.of_claim:
                what = f"the claim {claim.name.partition('/')[2]}"
                if refusal := spend(self._spent, self._quotas.of_claim[claim.name], what):
                    return refusal
                self._claimed.add(claim.name)
        if refusal := spend(self._spent, self._quotas.of_pod.get(pod, ()), "another pod"):
            return refusal
        self.rows[pod], self._waiting[pod] = pod, None
        return None

    def delete(self, pod: int) -> None:
        if self.is_unmade(pod):
            return
        self._cluster.ledger.terminate(self.rows.get(pod, pod))
        self._terminating.append(pod)
        self.disks.note(pod)
        self._waiting.pop(pod, None)
        self.deleted.add(pod)

    def settle(self) -> None:
        """The scheduler acts while deleted pods are terminating, and again once they are gone.

        One on a node that is down never goes, but after its grace period it leaves its quota.
        """
        self.schedule()
        if self._terminating:
            for pod in self._terminating:
                if not self.is_down(pod):
                    self._cluster.ledger.delete(self.rows.pop(pod, pod))
                self._spent.subtract({c.account: c.cost for c in self._quotas.of_pod.get(pod, ())})
            self._terminating = []
            self.schedule()
        self.disks.settle()

    def node_of(self, pod: int) -> int:
        return self._cluster.ledger.bound_node.item(self.rows.get(pod, pod))

    def node_name(self, pod: int) -> str | None:
        if (node := self.node_of(pod)) == NOWHERE:
            return None
        is_added = node >= self._cluster.nodes.listed
        return f"{self.supplier(pod)}+{node}" if is_added else self._cluster.nodes.names[node]

    def added_nodes(self) -> list[rows.Node]:
        """Those that groups have added, with the room that their daemon pods leave."""
        nodes = self._cluster.nodes
        if not nodes.changes.added:
            return []
        templates = fetch(self._cluster.database, rows.Node, _TEMPLATES)
        return [
            replace(each, name=name, uid=name, labels=each.labels | {HOSTNAME: name})
            for node, template in enumerate(nodes.changes.added, nodes.listed)
            for each in [templates[template]]
            for name in [f"{each.name}+{node}"]
        ]

    def doubt(self, pods: Iterable[int]) -> Refusal | None:
        """Why the node of one of these may not come."""
        if (growth := self._scheduler.growth) is None:
            return None
        return next(filter(None, (growth.doubt(self.rows.get(p, p)) for p in pods)), None)

    def uid(self, pod: int) -> str:
        return self._cluster.pods.identity(pod).uid

    def key(self, pod: int) -> Key:
        named = self._cluster.pods.identity(pod)
        return Key(named.namespace, named.workload)

    def exists(self, pod: int) -> bool:
        return pod in self.rows

    def is_unmade(self, pod: int) -> bool:
        return self._is_added(pod) and not self.exists(pod)

    def is_down(self, pod: int) -> bool:
        """Whether the node that it is on, or is pinned to, is not Ready."""
        nodes, node = self._cluster.nodes, self.node_of(pod)
        if node == NOWHERE and pod in self._pods:
            node = nodes.ids.get(self._pods[pod].home or "", NOWHERE)
        return node != NOWHERE and not nodes.is_ready[node]

    def is_waiting(self, pod: int) -> bool:
        """For a node that works, or for its disk."""
        if self.node_of(pod) == NOWHERE:
            return True
        return pod in self.rows and (self.is_down(pod) or self.disks.awaited(pod) is not None)

    def is_ready(self, pod: int) -> bool:
        """A new pod is taken to become Ready once it can start."""
        is_new = pod in self.rows
        return not self.is_waiting(pod) and (is_new or self._controllers.members[pod].is_ready)

    def why_waiting(self, pod: int) -> Refusal:
        if node := self.node_name(pod):
            if self.is_down(pod) or not (awaited := self.disks.awaited(pod)):
                message = f"it may be put on the node {node}, which is not Ready"
                return Refusal(NODE_DOWN, message, f"bring {node} back, or delete it")
            claim, holder = awaited
            return Refusal(
                HELD if self.disks.is_known(claim) else Reason.UNKNOWN,
                f"its ReadWriteOnce claim {claim.partition('/')[2]} is attached to another node, "
                f"for a pod of {self.key(holder).workload}, and nothing keeps the two together",
                "use storage that is ReadWriteMany",
                pod=holder,
            )
        if unbound := self.disks.why_unbound(pod):
            return unbound
        why = self.refused.get(pod) or why_pending(self._scheduler, self.rows.get(pod, pod))
        return why._replace(message=why.message.replace(" that is left", ""))

    def suits(self, pod: int) -> bool:
        """Whether the node of a daemon pod is one that it is meant for."""
        if pod not in self._chosen_by:
            return bool(self._scheduler.filters.suitable(pod).any())
        nodes, (selection, tolerations) = self._cluster.nodes, self._chosen_by[pod]
        node = nodes.ids[self._pods[pod].home or ""]
        return bool(nodes.selected(selection)[node] and not nodes.tainted(tolerations)[node])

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
                is_replaced = pod in self.deleted or self.node_of(pod) != NOWHERE
                yield Victim(self.key(pod), self._cluster.pods.identity(pod).name, is_replaced)

    def _is_added(self, pod: int) -> bool:
        return pod in self._pods and self._pods[pod].uid.startswith(UNMADE)

    def _due(self) -> Iterator[list[int]]:
        self._waiting = {p: None for p in self._waiting if self.node_of(p) == NOWHERE}
        priority = self._cluster.pods.priority
        for pod in sorted(self._waiting, key=lambda pod: -priority.item(self.rows[pod])):
            if pod in self.rows:
                self._keep_from_its_disk(pod)
                yield [self.rows[pod]]
                self.disks.note(pod)

    def _keep_from_its_disk(self, pod: int) -> None:
        """The scheduler does not know where a disk is attached. Unless a preference draws the pod
        there, it gets there only by luck, which does not last."""
        cluster, row = self._cluster, self.rows[pod]
        if self.node_of(pod) != NOWHERE or not (awaited := self.disks.awaited(pod)):
            return
        is_drawn = any(not term.is_anti for term in cluster.constraints.terms_of(row))
        others = self._scheduler.filters.feasible(row) & ~cluster.nodes.mask(
            self.node_of(awaited[1])
        )
        if others.any() and not is_drawn and cluster.specs[row].preference_id is None:
            cluster.ledger.place(row, int(others.argmax()))

    def _preempted(self, member: Member, preemptor: int) -> None:
        self._lose(member, preemptor)
        self.disks.note(member.pod_id)
        # A pod that the deploy has only just made was not running before it.
        if member.node_name is not None and not member.is_placeholder:
            first = self._first_preemptor.get(preemptor, preemptor)
            self._first_preemptor.setdefault(member.pod_id, first)
        if member.pod_id in self.rows:
            self._waiting[member.pod_id] = None
        else:
            self._waiting.pop(member.pod_id, None)
