"""The filters that a row's bound volumes impose."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from resettle.model.arrays import Ints, Mask
from resettle.model.ledger import Ledger
from resettle.model.nodes import Nodes
from resettle.model.pods import Pods
from resettle.sql.database import Database

_CLAIMS = """
    SELECT *, namespace || '/' || claim AS name, is_bound AND NOT is_lost AS is_usable,
        volume_name AS volume, pod_id + if(is_replacement, ?, 0) AS row
    FROM (
        FROM pod_claims
        UNION ALL BY NAME
        SELECT pod_id, true AS is_replacement, '' AS namespace, claim, true AS is_bound,
            false AS is_lost, 'class/' || storage_class AS volume_name
        FROM ephemeral_claims
    )
    ORDER BY pod_id, claim
"""
_TERMS = """
    SELECT volume_name, list((filter, selection_id) ORDER BY filter, selection_id)
    FROM volume_terms GROUP BY volume_name
"""
_LIMITS = """
    SELECT (driver, node_id), max_volumes FROM attach_limits JOIN node_facts USING (node_name)
"""
# Attachments that no pod on their node accounts for still count against its limit.
_LINGERING = """
    SELECT volumes.driver, list(DISTINCT (node_id, volumes.handle))
    FROM volume_attachments
    JOIN volumes ON volumes.name = volume_name
    JOIN node_facts USING (node_name)
    ANTI JOIN (FROM pod_claims JOIN pod_facts USING (pod_id) WHERE NOT is_replacement) AS used
        USING (volume_name, node_name)
    GROUP BY ALL
"""


class Claim(NamedTuple):
    row: int
    name: str
    is_usable: bool
    is_single_pod: bool
    volume: str | None
    driver: str | None
    handle: str | None


class Volumes:
    def __init__(self, database: Database, nodes: Nodes, pods: Pods, ledger: Ledger) -> None:
        self._nodes, self._ledger = nodes, ledger
        self._claims: dict[int, tuple[Claim, ...]] = {}
        self._users: dict[str, list[int]] = defaultdict(list)
        for claim in database.rows(Claim, _CLAIMS, pods.count):
            self._claims[claim.row] = (*self.claims(claim.row), claim)
            if claim.is_single_pod:
                self._users[claim.name].append(claim.row)

        self._selections: dict[str | None, list[tuple[str, int]]] = database.mapping(_TERMS)
        self._limits: dict[str | None, Ints] = {}
        for (driver, node), limit in database.mapping(_LIMITS).items():
            if driver not in self._limits:
                self._limits[driver] = np.full(nodes.count, 2**31)
            self._limits[driver][node] = limit
        for limits in self._limits.values():
            limits[nodes.listed :] = limits.min()
        self._lingering = database.mapping(_LINGERING) if self._limits else {}
        self._mounts = cache(self._find_mounts)
        # Where a claim that is not bound could be used. Only a deploy binds any.
        self.unbound_reach: Callable[[str], Mask] = lambda claim: ~nodes.all

    def claims(self, row: int) -> tuple[Claim, ...]:
        return self._claims.get(row, ())

    def selections(self, row: int) -> list[int]:
        """Those that a node must match to use the row's volumes."""
        terms = (self._selections.get(claim.volume, ()) for claim in self.claims(row))
        return [selection for each in terms for _, selection in each]

    def reach(self, volume: str | None) -> Mask:
        """The nodes that can use a volume, or on which `class/NAME` can make one."""
        nodes = self._nodes.all
        for _, selection in self._selections.get(volume, ()):
            nodes = nodes & self._nodes.selected(selection)
        return nodes

    def reach_of(self, claim: Claim) -> Mask:
        return self.reach(claim.volume) if claim.is_usable else self.unbound_reach(claim.name)

    def limited_drivers(self, row: int) -> set[str | None]:
        """The drivers of the row's volumes that have a limit on some node."""
        return {claim.driver for claim in self.claims(row) if claim.driver in self._limits}

    def filters(self, row: int) -> Iterator[tuple[str, Mask]]:
        for claim in self.claims(row):
            if not claim.is_usable:
                yield "VolumeBinding", self.unbound_reach(claim.name)
            for name, selection in self._selections.get(claim.volume, ()):
                yield name, self._nodes.selected(selection)
            if claim.is_single_pod and (self._ledger.held_on(self._users[claim.name]) >= 0).any():
                yield "VolumeRestrictions", ~self._nodes.all
        for driver in self.limited_drivers(row):
            yield "NodeVolumeLimits", self._within_limit(row, driver)

    def _within_limit(self, row: int, driver: str | None) -> Mask:
        """Distinct handles per node, with the row's own added, against the node's limit."""
        rows, handles, ids, lingering = self._mounts(driver)
        count = self._nodes.count
        nodes = self._ledger.held_on(rows)
        attached = np.unique((handles * count + nodes)[nodes >= 0])
        own = {ids[claim.handle] for claim in self.claims(row) if claim.driver == driver}
        shared = attached[np.isin(attached // count, list(own))]
        new = len(own) - np.bincount(shared % count, minlength=count)
        total = np.bincount(np.union1d(attached, lingering) % count, minlength=count) + new
        fits: Mask = (new == 0) | (total <= self._limits[driver])
        return fits

    def _find_mounts(self, driver: str | None) -> tuple[Ints, Ints, dict[str | None, int], Ints]:
        """Rows with the ids of their handles, those ids, and lingering handles on their nodes."""
        ids: dict[str | None, int] = {}
        mounts = [
            (row, ids.setdefault(claim.handle, len(ids)))
            for row, claims in self._claims.items()
            for claim in claims
            if claim.driver == driver
        ]
        lingering = [
            ids.setdefault(handle, len(ids)) * self._nodes.count + node
            for node, handle in self._lingering.get(driver, ())
        ]
        rows, handles = np.array(mounts, np.int64).T
        return rows, handles, ids, np.array(lingering, np.int64)
