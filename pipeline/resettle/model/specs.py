"""What each row asks of a node."""

from collections import defaultdict
from functools import cache
from typing import NamedTuple

import numpy as np

from resettle.model.arrays import Groups, Ints, column
from resettle.model.pods import Pods
from resettle.sql.database import Database

CPU, MEMORY, PODS = 0, 1, 2
# Two more columns follow the real resources: what scoring takes the requests to be.
SCORING_CPU, SCORING_MEMORY = -2, -1
# Requests are clamped so that no sum over one node can overflow.
_LARGEST_REQUEST = 2**55

_SPECS = """
    SELECT
        spec_id, scoring_cpu_millicores, scoring_memory_bytes, selection_id, tolerations_id,
        preference_id, scheduler_name, preemption_policy <> 'Never' AS preempts,
        len(spread_constraints) > 0 AS has_spread, has_scheduling_gates, images,
        [incoming_cpu_millicores, incoming_memory_bytes] AS incoming
    FROM pod_specs JOIN spec_facts USING (spec_id) ORDER BY spec_id
"""
_REQUESTS = """
    SELECT spec_id, unnest(map_keys(requests)) AS resource, unnest(map_values(requests)) AS amount
    FROM pod_specs
"""
_PORTS = """
    SELECT spec_id, given.port AS number, given.protocol, given.ip
    FROM (SELECT spec_id, unnest(host_ports) AS given FROM pod_specs)
"""


class Port(NamedTuple):
    spec_id: int
    number: int
    protocol: str
    ip: str


class Spec(NamedTuple):
    selection_id: int
    tolerations_id: int
    preference_id: int | None
    scheduler_name: str
    preempts: bool
    has_spread: bool
    has_scheduling_gates: bool
    images: tuple[str, ...]
    incoming: tuple[int, ...]  # the cpu and memory that NodeResourcesFit scores it by
    ports: tuple[Port, ...]
    requests: tuple[tuple[int, int], ...]  # resource and amount, for those above zero


class Specs(dict[int, Spec]):
    """By row. Each is read when it is first asked for."""

    def __init__(self, database: Database, pods: Pods) -> None:
        table = database.table(_SPECS)
        self._ids: Ints = column(table, "spec_id")
        self._columns = [values.combine_chunks() for values in table.columns[3:]]
        self._index: Ints = self._ids.searchsorted(pods.spec_id)
        self._spec = cache(self._read)

        requests = database.table(_REQUESTS)
        names = requests["resource"].to_pylist()
        self.resources = list(dict.fromkeys(["cpu", "memory", "pods", *sorted(set(names))]))
        self.resource_ids = {name: index for index, name in enumerate(self.resources)}
        amounts = np.zeros((len(self._ids), len(self.resources) + 2), np.int64)
        amounts[
            self._ids.searchsorted(column(requests, "spec_id")),
            np.array([self.resource_ids[name] for name in names], np.int64),
        ] = column(requests, "amount")
        amounts[:, PODS] = 1
        amounts[:, SCORING_CPU] = column(table, "scoring_cpu_millicores")
        amounts[:, SCORING_MEMORY] = column(table, "scoring_memory_bytes")
        self._amounts = amounts.clip(0, _LARGEST_REQUEST)

        self._ports: dict[int, list[Port]] = defaultdict(list)
        self._port_users: dict[tuple[int, str], list[tuple[str, int]]] = defaultdict(list)
        for port in database.rows(Port, _PORTS):
            self._ports[port.spec_id].append(port)
            self._port_users[port.number, port.protocol].append((port.ip, port.spec_id))
        self._rows = Groups(pods.spec_id, np.arange(len(pods.spec_id)))
        self.clashing = cache(self._clashing)

    def __missing__(self, row: int) -> Spec:
        return self.setdefault(row, self._spec(self._index.item(row)))

    def amounts(self, rows: Ints | int) -> Ints:
        """The amount of each resource: one line per row."""
        amounts: Ints = self._amounts[self._index[rows]]
        return amounts

    def _clashing(self, port: Port) -> Ints:
        """The rows that could not share a node with a user of this host port."""
        users = self._port_users[port.number, port.protocol]
        specs = {spec for ip, spec in users if ip == port.ip or "0.0.0.0" in (ip, port.ip)}
        return self._rows.of_all(np.array(sorted(specs), np.int64))

    def _read(self, index: int) -> Spec:
        selection, tolerations, preference, scheduler, preempts, spread, gates, images, incoming = (
            values[index].as_py() for values in self._columns
        )
        amounts = self._amounts[index, :SCORING_CPU].tolist()
        return Spec(
            selection,
            tolerations,
            preference,
            scheduler,
            preempts,
            spread,
            gates,
            tuple(images),
            tuple(incoming),
            tuple(self._ports.get(int(self._ids[index]), ())),
            tuple((resource, amount) for resource, amount in enumerate(amounts) if amount),
        )
