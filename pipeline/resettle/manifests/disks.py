"""The claims of a deploy: which volume each gets, and which node has each disk attached."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from resettle.manifests.tables import fetch
from resettle.model.arrays import NOWHERE, Mask
from resettle.model.cluster import ClusterModel
from resettle.refusal import Reason, Refusal
from resettle.selectors import NodeSelectorTerm, Requirement
from resettle.snapshot import rows
from resettle.sql.database import Database

HELD = "held"  # the reason of a pod that waits for a disk which another node has

# A pod that is Ready has its disk, so it comes first.
_USERS = """
    SELECT pod_claims.namespace || '/' || claim, list(pod_id ORDER BY NOT is_ready, pod_id)
    FROM pod_claims
    JOIN pod_facts USING (pod_id)
    JOIN claims ON claims.namespace = pod_claims.namespace AND claims.name = claim
    WHERE NOT is_replacement AND is_single_writer(access_modes)
    GROUP BY ALL
"""


class _Unbound(NamedTuple):
    """A row of queries/relations/unbound_claims.sql."""

    namespace: str
    claim: str
    storage_class: str | None
    volume_name: str | None
    offers: list[str]
    has_class: bool
    waits_for_consumer: bool
    is_provisioned: bool
    is_unknown: bool
    tied_by: list[str] | None

    @property
    def new_volume(self) -> str:
        return f"class/{self.storage_class}"


class _Binding(NamedTuple):
    volume: str | None  # None where the snapshot cannot show it
    node: int  # of its first pod


class Disks:
    """Claims go by NAMESPACE/name. `node_of` gives the node of a pod."""

    def __init__(
        self, database: Database, cluster: ClusterModel, node_of: Callable[[int], int]
    ) -> None:
        self._database, self._cluster, self._node_of = database, cluster, node_of
        unbound = database.rows(_Unbound, "FROM unbound_claims")
        self._unbound = {f"{each.namespace}/{each.claim}": each for each in unbound}
        self._users: dict[str, list[int]] = database.mapping(_USERS)
        self._needs_attachment = set(database.values("FROM attached_volumes"))
        self._disks: dict[int, list[str]] = defaultdict(list)
        for claim, pods in self._users.items():
            for pod in pods:
                self._disks[pod].append(claim)
        self._bindings: dict[str, _Binding] = {}
        self._taken: set[str | None] = set()
        self._holders: dict[str, int | None] = {}
        self._unsettled = set(self._users)  # whose users may have come or gone
        self._undo: list[Callable[[], object]] = []
        cluster.volumes.unbound_reach = self._reach

    @contextmanager
    def what_if(self) -> Iterator[None]:
        outer, self._undo = self._undo, []
        yield
        for undo in reversed(self._undo):
            undo()
        self._undo = outer

    def note(self, pod: int) -> None:
        """The pod may have come to a node, or be about to leave one."""
        self._unsettled.update(self._disks.get(pod, ()))
        if (node := self._node_of(pod)) != NOWHERE:
            for claim in self._cluster.volumes.claims(pod):
                if claim.name in self._unbound and claim.name not in self._bindings:
                    self._bind(claim.name, node)

    def settle(self) -> None:
        """A disk stays with its node for as long as a pod there uses it."""
        while self._unsettled:
            claim = self._unsettled.pop()
            self._undo.append(partial(self._holders.__setitem__, claim, self._holders.get(claim)))
            self._holders[claim] = self._holder(claim)

    def awaited(self, pod: int) -> tuple[str, int] | None:
        """A claim of the pod that is attached to a node that it is not on, and who has it there."""
        for claim in self._cluster.volumes.claims(pod) if pod in self._disks else ():
            holder, volume = self._holder(claim.name), self._volume(claim.name, claim.volume)
            is_attached = volume is None or volume in self._needs_attachment
            if is_attached and holder is not None and self._node_of(holder) != self._node_of(pod):
                return claim.name, holder
        return None

    def _holder(self, claim: str) -> int | None:
        users = self._holders.get(claim), *self._users.get(claim, ())
        return next((p for p in users if p is not None and self._node_of(p) != NOWHERE), None)

    def is_known(self, claim: str) -> bool:
        return claim not in self._unbound or not self._unbound[claim].is_unknown

    def why_unbound(self, pod: int) -> Refusal | None:
        """For a pod with a claim that gets no volume on any node."""
        for claim in self._cluster.volumes.claims(pod):
            unbound = None if claim.name in self._bindings else self._unbound.get(claim.name)
            if unbound and not self._reach(claim.name).any():
                return _why_no_volume(unbound)
        return None

    def bound_rows(self) -> dict[str, list[Any]]:
        """The claims that were bound here, and the volumes that were made for them."""
        claims, volumes = [], []
        for claim in fetch(self._database, rows.Claim, "FROM claims WHERE phase = 'Pending'"):
            name = f"{claim.namespace}/{claim.name}"
            volume, node = self._bindings.get(name, (None, NOWHERE))
            if volume is None:
                continue
            if volume == self._unbound[name].new_volume:
                if (keys := self._unbound[name].tied_by) is None:
                    continue
                driver = volume if volume in self._needs_attachment else None
                volumes.append(rows.Volume(name, {}, self._terms(keys, node), driver, name))
                volume = name
            claims.append(replace(claim, phase="Bound", volume_name=volume))
        return {"claims": claims, "volumes": volumes}

    def _terms(self, keys: list[str], node: int) -> tuple[NodeSelectorTerm, ...] | None:
        needs = tuple(
            Requirement(each.key, "In", (each.names[each.of_node[node]],))
            for each in map(self._cluster.nodes.topology, keys)
            if each.covered[node]
        )
        return (NodeSelectorTerm(needs, ()),) if needs else None

    def _volume(self, claim: str, stated: str | None) -> str | None:
        return self._bindings[claim].volume if claim in self._bindings else stated

    def _sources(self, claim: _Unbound) -> list[str | None]:
        """A claim that does not wait for its pod takes the smallest volume, wherever that is."""
        free: list[str | None] = [each for each in claim.offers if each not in self._taken]
        made = [claim.new_volume] if claim.is_provisioned else [None] * claim.is_unknown
        return [*free, *made][: None if claim.waits_for_consumer else 1]

    def _bind(self, name: str, node: int) -> None:
        claim, reach = self._unbound[name], self._cluster.volumes.reach
        volume = next((each for each in self._sources(claim) if reach(each)[node]), None)
        self._bindings[name] = _Binding(volume, node)
        self._undo.append(partial(self._bindings.pop, name))
        if volume in claim.offers:
            self._taken.add(volume)
            self._undo.append(partial(self._taken.remove, volume))

    def _reach(self, name: str) -> Mask:
        nodes, reach = self._cluster.nodes, self._cluster.volumes.reach
        claim, binding, found = self._unbound.get(name), self._bindings.get(name), ~nodes.all
        if claim and binding:
            found = reach(binding.volume)
            for key in claim.tied_by or () if binding.volume == claim.new_volume else ():
                domains = nodes.topology(key).of_node
                found = found & (domains[:-1] == domains[binding.node])
        elif claim:
            for source in self._sources(claim):
                found = found | reach(source)
        return found


def never_bound(database: Database) -> dict[tuple[str, str], Refusal]:
    """By namespace and name, the claims that get no volume, whichever pod comes to use them."""
    hopeless = "FROM unbound_claims WHERE len(offers) = 0 AND NOT (is_provisioned OR is_unknown)"
    return {(e.namespace, e.claim): _why_no_volume(e) for e in database.rows(_Unbound, hopeless)}


def _why_no_volume(claim: _Unbound) -> Refusal:
    if claim.volume_name:
        words = f"names the volume {claim.volume_name}, which is missing, taken or unlike it"
        remedy = "create that volume"
    elif claim.storage_class is None:
        words = "names no storage class, and the cluster has no default one"
        remedy = "give it a storageClassName, or mark a class as the default"
    elif claim.storage_class and not claim.has_class:
        words = f"names the storage class {claim.storage_class}, which does not exist"
        remedy = "create that class, or name one that exists"
    elif claim.is_provisioned:
        words = (
            f"has the storage class {claim.storage_class}, whose allowedTopologies match no node"
        )
        remedy = "add a node there, or name another class"
    else:
        words = "needs a volume that is made by hand, and none that would serve is free"
        remedy = "add such a PersistentVolume"
    return Refusal(Reason.NO_PLACE, f"its claim {claim.claim} {words}", remedy)
