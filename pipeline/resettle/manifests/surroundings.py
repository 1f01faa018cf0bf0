"""Laying the objects that are no workloads over a snapshot, as the API server admits them."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import msgspec

from resettle.export.kinds import BY_NAME
from resettle.export.objects.base import decode
from resettle.export.objects.interning import SpecInterner
from resettle.manifests import quotas
from resettle.manifests.findings import Finding, refused
from resettle.manifests.reading import Manifest
from resettle.manifests.recognition import CLAIM
from resettle.manifests.tables import fetch, with_rows
from resettle.manifests.updates import refused_claim_update
from resettle.manifests.validation import validated
from resettle.refusal import Reason
from resettle.snapshot import rows
from resettle.sql.database import Database

_Name = tuple[str, str]  # a namespace, which may be empty, and a name


def rows_of(
    manifest: Manifest, kind: str, fields: dict[str, Any], interner: SpecInterner
) -> Sequence[Any]:
    """Only the name and what people write of the metadata count, even if it came from a cluster."""
    given = fields.get("metadata", {})
    written = {key: given[key] for key in ("labels", "annotations") if key in given}
    metadata = written | {"name": manifest.name, "namespace": manifest.namespace}
    raw = msgspec.json.encode(fields | {"metadata": metadata})
    try:
        return BY_NAME[kind].convert(decode(raw, BY_NAME[kind].wire_type), interner)
    except ValueError as error:
        cause, _, path = str(error).partition(" - at `$")
        raise manifest.nearest(*re.findall(r"[A-Za-z]+", path)).error(cause) from error


class Surroundings:
    """Of two manifests for one object, the later counts."""

    def __init__(self, database: Database, manifests: Sequence[Manifest]) -> None:
        self._before = database
        self._manifests = {(e.kind.name, e.namespace, e.name): e for e in manifests}.values()
        self._rows: dict[str, dict[_Name, Sequence[Any]]] = defaultdict(dict)
        for each in manifests:
            made = rows_of(each, each.kind.name, validated(each), SpecInterner())
            self._rows[each.kind.table][each.namespace, each.name] = made
        self._known = {table: self._fetch(table) for table in self._rows}
        self._quotas = self._counted_quotas()
        self.quotas = quotas.ObjectQuotas(self._quotas)
        self.database = with_rows(database, self._tables())

    def admit(self, others: Sequence[Manifest], new_in: Collection[str]) -> Iterator[Finding]:
        """A snapshot does not show which of the `others` exist. They are taken to be new in the
        namespaces `new_in`, and where a quota's status counts none of their like."""
        default = quotas.default_class(self.database) if self._quotas else None
        recorded = self._fetch("quotas").values() if self._quotas else ()
        unused = {(q.namespace, r) for q in recorded for r, used in q.used.items() if not used}
        for each in (*self._manifests, *others):
            name = each.namespace, each.name
            before = self._known.get(each.kind.table, {}).get(name)
            row = next(iter(self._rows.get(each.kind.table, {}).get(name, ())), None)
            if each.kind.name == CLAIM and before and row:
                if refusal := refused_claim_update(row, before, self.database):
                    yield refused(each, refusal)
                    continue
                row.storage_class = before.storage_class
            costs = Counter(_costs(each, row, default))
            if before:
                costs.subtract(_costs(each, before, default))
            if refusal := self.quotas.admit(each.namespace, costs, "it"):
                is_known = each.kind.table and each.kind.name in self._before.snapshot.info.kinds
                is_first = any((each.namespace, resource) in unused for resource in +costs)
                if not (is_known or is_first or each.namespace in new_in):
                    message = f"{refusal.message}, if it is new"
                    refusal = refusal._replace(reason=Reason.UNKNOWN, message=message)
                elif each.kind.name == CLAIM and not before:
                    del self._rows["claims"][name]
                yield refused(each, refusal)

    def with_what_was_admitted(self) -> Database:
        return with_rows(self._before, {**self._tables(), "quotas": self._quotas})

    def _fetch(self, table: str) -> dict[_Name, Any]:
        found: list[Any] = fetch(self._before, rows.TABLES[table], f"FROM {table}")
        return {(getattr(each, "namespace", ""), each.name): each for each in found}

    def _counted_quotas(self) -> list[rows.Quota]:
        """A quota from a manifest has no status, and one from a dump may have none."""
        found = self._fetch("quotas")
        for name, (given,) in self._rows.pop("quotas", {}).items():
            given.used = found[name].used if name in found else {}
            found[name] = given
        usage = quotas.usage(self._before) if found else {}
        for quota in found.values():
            counted: quotas.Costs = {} if quota.scopes else usage.get(quota.namespace, {})
            quota.used = {r: max(quota.used.get(r, 0), counted.get(r, 0)) for r in quota.hard}
        return list(found.values())

    def _tables(self) -> dict[str, list[Any]]:
        """A manifest does not unbind a claim, nor take away the labels that others gave."""
        tables: dict[str, list[Any]] = defaultdict(list)
        for table, objects in self._rows.items():
            for name, made in objects.items():
                before = self._known[table].get(name)
                if before and table == "namespaces":
                    made[0].labels = before.labels | made[0].labels
                    made[0].is_deleting = before.is_deleting
                if not (before and table in ("claims", "volumes")):
                    tables[table] += made
        return tables


def _costs(manifest: Manifest, row: object, default_class: str | None) -> quotas.Costs:
    if isinstance(row, rows.Claim):
        return quotas.claim_costs(row, default_class)
    if isinstance(row, rows.Service):
        spec = validated(manifest).get("spec", {})
        allocates = spec.get("allocateLoadBalancerNodePorts", True)
        ports = sum(allocates or "nodePort" in each for each in spec.get("ports", ()))
        return quotas.service_costs(row, ports)
    return quotas.count_of(manifest.kind)
