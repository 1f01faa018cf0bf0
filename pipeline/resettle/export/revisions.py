"""Listing ReplicaSets without the retired revisions, of which a Deployment keeps ten.

No field selector leaves them out. So each namespace is first read as the table that kubectl
prints, which is far cheaper, and the ReplicaSets that matter are then asked for by their hashes.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from resettle.export.capture import Capture
from resettle.export.objects.base import ApiObject, decode
from resettle.kube.client import Client, Page

_HASH = "pod-template-hash"
_TABLE = "application/json;as=Table;g=meta.k8s.io;v=v1"
_FROM_CACHE = {"resourceVersion": "0"}  # or etcd would decode the whole namespace for each request
_HASHES_A_REQUEST = 400  # proxies refuse an address of over 8 KiB
_DEPLOYMENTS_A_NAMESPACE = 5  # with fewer on average, the requests cost more than they save


@dataclass
class Namespace:
    """What the lists so far have shown of one."""

    name: str
    selectors: set[frozenset[str]] = field(default_factory=set)  # of its Deployments, as key=value
    owners: set[str | None] = field(default_factory=set)  # the names of its pods' owners


class _Column(msgspec.Struct):
    name: str


class _Cells(msgspec.Struct):
    cells: list[Any]


class _Table(msgspec.Struct, rename="camel"):
    column_definitions: list[_Column]
    rows: list[_Cells] | None


class _Row(NamedTuple):
    name: str
    hash: str | None
    is_retired: bool


def namespaces_to_sift(capture: Capture) -> list[Namespace]:
    """Every namespace, or none if one list of all ReplicaSets is the better way."""
    names = [row.name for row in capture.parts("Namespace")]
    if not 0 < len(names) * _DEPLOYMENTS_A_NAMESPACE <= capture.count("Deployment"):
        return []
    found = {name: Namespace(name) for name in names}
    for pod in capture.pods():
        found.setdefault(pod.namespace, Namespace(pod.namespace)).owners.add(pod.owner_name)
    for row in (each.row for each in capture.parts("Deployment")):
        terms = row.selector or ()
        if not row.is_deleting and all(t.operator == "In" and len(t.values) == 1 for t in terms):
            namespace = found.setdefault(row.namespace, Namespace(row.namespace))
            namespace.selectors.add(frozenset(f"{t.key}={t.values[0]}" for t in terms))
    return list(found.values())


def replica_sets_in(client: Client, namespace: Namespace) -> Iterator[Page]:
    """All but those that a Deployment has emptied. In any doubt, all."""
    path = f"/apis/apps/v1/namespaces/{namespace.name}/replicasets"
    rows = _table(client, path, namespace) if namespace.selectors else []
    if any(row.is_retired for row in rows):
        wanted = [row for row in rows if not row.is_retired]
        missing = {row.name for row in wanted}
        for selector in _selectors({row.hash for row in wanted}):
            for page in client.pages(path, _FROM_CACHE | {"labelSelector": selector}):
                missing -= {decode(raw, ApiObject).metadata.name for raw in page.items}
                yield page
        if not missing:  # one is, if its labels disagree with its selector
            return
    yield from client.pages(path)


def _table(client: Client, path: str, namespace: Namespace) -> list[_Row]:
    """Empty if the server gives no table of the usual columns."""
    query = _FROM_CACHE | {"includeObject": "None"}
    try:
        body = client.request("GET", path, query=query, accept=_TABLE).body
        table = msgspec.json.decode(body, type=_Table)
        names = [column.name for column in table.column_definitions]
        places = [names.index(each) for each in ("Name", "Desired", "Current", "Selector")]
        return [_row(namespace, *(row.cells[at] for at in places)) for row in table.rows or ()]
    except (ValueError, IndexError):
        return []


def _row(namespace: Namespace, name: str, desired: int, current: int, selector: str) -> _Row:
    terms = frozenset(str(selector).split(","))
    own = next((term for term in terms if term.startswith(f"{_HASH}=")), None)
    # The table names no owner, but a Deployment adopts any orphan that its selector matches.
    is_revision = own is not None and terms - {own} in namespace.selectors
    is_idle = desired == current == 0 and name not in namespace.owners
    return _Row(name, own and own.partition("=")[2], is_revision and is_idle)


def _selectors(hashes: set[str | None]) -> Iterable[str]:
    if None in hashes:
        yield f"!{_HASH}"
    stated = sorted(filter(None, hashes))
    for start in range(0, len(stated), _HASHES_A_REQUEST):
        yield f"{_HASH} in ({','.join(stated[start : start + _HASHES_A_REQUEST])})"
