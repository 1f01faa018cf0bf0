"""The loss of each domain, played out by the model on a snapshot with more nodes in it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from resettle.advise.reserve.offers import Offer
from resettle.advise.reserve.placeholder import IMAGE, NAMESPACE, Placeholder
from resettle.manifests.tables import with_rows
from resettle.model.arrays import NOWHERE, Ints, Mask
from resettle.model.constraints import HOSTNAME
from resettle.model.controllers import Controllers
from resettle.model.failure import Failure, State
from resettle.model.scheduler import Scheduler
from resettle.model.survival import Failures
from resettle.refusal import Refusal
from resettle.snapshot import rows
from resettle.sql.database import Database

_DOMAINS = f"""
    SELECT value, list(node_name), bool_or(marks_spot($1, value))
    FROM (
        SELECT node_name, coalesce(labels[$1], if($1 = '{HOSTNAME}', node_name, NULL)) AS value
        FROM node_facts
    )
    WHERE value IS NOT NULL AND may_fail($1, value) GROUP BY value ORDER BY value
"""
_OTHER_PODS = """
    FROM pods ANTI JOIN (
        SELECT uid FROM pod_facts JOIN reserve_deployments USING (namespace, workload)
        WHERE label = $1
        UNION ALL
        SELECT uid FROM pods WHERE node_name IN (SELECT unnest($2::VARCHAR[]))
    ) USING (uid)
"""
_OTHER_NODES = "FROM nodes WHERE name NOT IN (SELECT unnest(?::VARCHAR[]))"
_NOT_COVERED = Refusal("namespace", "the reserve is not for its namespace", "")

Order = Mapping[int, int]  # for some pods: the lower, the earlier its replacement arrives


class Scope(NamedTuple):
    """What a reserve is for."""

    label: str
    namespaces: Collection[str] | None

    def covers(self, namespace: str) -> bool:
        return self.namespaces is None or namespace in self.namespaces


class Missing(NamedTuple):
    """A pod that does not come back, or of which the model cannot tell."""

    uid: str
    refusal: Refusal
    offers: Ints  # those of which a new node would take it


class _Ordered(Failure):
    def __init__(self, scheduler: Scheduler, controllers: Controllers, order: Order) -> None:
        super().__init__(scheduler, controllers)
        self._order, self._seed = order, hash((*order.values(),))

    def _started(self, row: int) -> float:
        """It decides between equal victims, and for placeholders it is a matter of chance."""
        pods = self._cluster.pods
        is_placeholder = row < pods.count and pods.is_placeholder[row]
        return hash((self._seed, row)) if is_placeholder else super()._started(row)

    def _unplaced(self) -> list[int]:
        priority, rows, order = self._cluster.pods.priority.item, self.rows, self._order
        return sorted(super()._unplaced(), key=lambda p: (-priority(rows[p]), order.get(p, -1)))


class Trial:
    """Each offer has a *probe* here: an empty node that exists only to be asked about."""

    def __init__(
        self,
        database: Database,
        scope: Scope,
        offers: Sequence[Offer],
        added: Sequence[rows.Node],
        placeholders: Sequence[tuple[Placeholder, str]] = (),
    ) -> None:
        probes = [offer.node(f"probe/{index}") for index, offer in enumerate(offers)]
        database = with_rows(database, {"nodes": [*added, *probes], **_running(placeholders)})
        failures = Failures(database)
        self.database, self._scope = database, scope
        self.scheduler, self.controllers = failures.scheduler, failures.controllers
        self.cluster = self.scheduler.cluster
        self._probes = np.array([self.cluster.nodes.ids[each.name] for each in probes], np.int64)
        self.is_probe: Mask = self.cluster.nodes.mask(self._probes)
        self.uids: list[str] = database.values("SELECT uid FROM pod_facts ORDER BY pod_id")
        found = database.sql(_DOMAINS, [scope.label]).fetchall()
        self.domains: dict[str, list[str]] = {value: names for value, names, _ in found}
        self._is_spot = any(is_spot for _, _, is_spot in found)

    @contextmanager
    def losing(self, domain: str, *, with_others: bool = False) -> Iterator[None]:
        """A spot node is deleted, and any other stops answering. Unless `with_others`, the pods of
        the namespaces that the reserve is not for stay away."""
        nodes, controllers = self.cluster.nodes, self.controllers
        down, refusals = nodes.named(self.domains[domain]), controllers.refusals
        if self._scope.namespaces is not None and not with_others:
            controllers.refusals = refusals | {
                pod: _NOT_COVERED
                for pod in self.cluster.ledger.rows_on(down)
                if not self._scope.covers(self.cluster.pods.identity(pod).namespace)
            }
        self._down = down
        with self.cluster.what_if():
            lost, removed = down & (not self._is_spot), down & self._is_spot
            nodes.change(lost=lost & ~self.is_probe, removed=removed | self.is_probe)
            yield
        controllers.refusals = refusals

    def missing(self, domain: str, order: Order, *, with_others: bool = False) -> list[Missing]:
        with self.losing(domain, with_others=with_others):
            (failure := _Ordered(self.scheduler, self.controllers, order)).play()
            members = self.controllers.members
            away = {
                pod: fate
                for pod, fate in failure.fates().items()
                if fate.state not in (State.PLACED, State.WITH_NODE)
                and not members[pod].is_placeholder
                and self._scope.covers(members[pod].namespace)
            }
            waiting = [pod for pod, fate in away.items() if fate.state == State.PENDING]
            takers = self.takers([failure.rows[pod] for pod in waiting])
            offers = dict(zip(waiting, takers, strict=True))
        return [
            Missing(self.uids[pod], fate.refusal, offers.get(pod, np.arange(0)))
            for pod, fate in away.items()
            if fate.refusal
        ]

    def takers(self, waiting: Sequence[int]) -> list[Ints]:
        """While a domain is lost: for each row, the offers of which a new node would take it."""
        nodes, filters = self.cluster.nodes, self.scheduler.filters
        with self.cluster.what_if():
            nodes.change(removed=nodes.changes.removed & ~(self.is_probe & ~self._down))
            return [np.flatnonzero(filters.feasible(row)[self._probes]) for row in waiting]

    def has_node(self, failure: Failure, pod: int) -> bool:
        node = failure.node_of(pod)
        return node != NOWHERE and not self._down[node]


def without_reserve(database: Database, label: str, gone: Collection[str]) -> Database:
    """Without the placeholders for this label, and without some nodes."""
    tables = {
        "pods": database.table(_OTHER_PODS, label, list(gone)),
        "nodes": database.table(_OTHER_NODES, list(gone)),
    }
    return database.over(replace(database.snapshot, tables={**database.snapshot.tables, **tables}))


def _running(placeholders: Sequence[tuple[Placeholder, str]]) -> dict[str, list[rows.Row]]:
    """They are bound already, so their specs need only their requests."""
    ids = {each: -1 - index for index, each in enumerate(dict.fromkeys(p for p, _ in placeholders))}
    specs = [
        rows.PodSpec(
            spec_id,
            requests=each.requests,
            scoring_cpu_millicores=each.requests.get("cpu", 0),
            scoring_memory_bytes=each.requests.get("memory", 0),
            images=(IMAGE,),
        )
        for each, spec_id in ids.items()
    ]
    pods = [
        rows.Pod(
            NAMESPACE,
            f"placeholder/{index}",
            f"placeholder/{index}",
            ids[each],
            ids[each],
            node,
            phase="Running",
            is_ready=True,
            priority=each.priority,
        )
        for index, (each, node) in enumerate(placeholders)
    ]
    return {"pod_specs": [*specs], "pods": [*pods]}
