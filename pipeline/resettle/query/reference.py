"""What each view, table and recipe is, from the comments where it is defined.

A public view's header is its grain and any notes, a blank line, and then `Key: ...` and one
`column: meaning` per column.
"""

import inspect
import re
from dataclasses import dataclass, field
from functools import cache

from resettle.query.cookbook import recipes
from resettle.snapshot.rows import TABLES
from resettle.sql import catalog

# Public views that have no file in queries/views/.
_HEADERS = {
    "findings": """\
One row per finding of a rule that the policy enables.
It is about a pod, a workload's constraint, or a node. Columns with no meaning here are internal.

profile: The profile that enables the rule.
rule: The plugin's name.
kind: What is wrong, as a stable word.
is_hard: A rule that the scheduler enforces is broken.
action: What could mend it: move, restart, remove, make-room, or report (no eviction).
namespace: NULL for a finding about a node.
workload: Kind/name.
pod: NULL unless it is about one pod.
pod_uid: That pod's UID.
node_name: The node, or that pod's node.
message: What is wrong, in words.""",
    "snapshots": """\
One row per snapshot that the query spans.
Reading it opens no file of a store.

Key: cluster, taken_at
previous_taken_at: Of the cluster's snapshot before this one.
is_latest: It is the cluster's last.""",
    "receipts": """\
One row per eviction of a plan that was applied.
It is read from --records. Its taken_at is when apply started, and not the time of a snapshot.

Key: plan_digest, namespace, pod
plan_digest: Identifies the plan.
status: Of the whole plan: running, applied, halted, interrupted, deferred or expired.
pull_request: Its URL.
namespace: The pod's namespace.
pod: Its name.
workload: Kind/name.
rule: The plugin that it was chosen for.
outcome: pending, requested, evicted, failed, skipped or vetoed.
reason: Why it was not evicted, or failed, as a stable word.
node_name: The node that it left.
predicted_node: Where its replacement was expected.
actual_node: Where its replacement landed.
evicted_at: When the API accepted the eviction.""",
}
_FIELD_COMMENT = re.compile(r"^    (\w+):.*?# (.+)$", re.MULTILINE)


@dataclass(frozen=True)
class Entry:
    name: str
    kind: str  # view (public), table (of the snapshot), recipe, or internal
    doc: str
    key: tuple[str, ...] = ()
    columns: dict[str, str] = field(default_factory=dict)  # to their meanings

    @property
    def summary(self) -> str:
        """The first sentence."""
        return re.split(r"(?<=[.?])\s", self.doc, maxsplit=1)[0]


def _unwrapped(text: str) -> str:
    return " ".join(text.split())


def _public(name: str, header: str) -> Entry:
    doc, _, described = header.partition("\n\n")
    lines = re.findall(r"^(\w+): (.*(?:\n  .*)*)", described, re.MULTILINE)
    columns = {column: _unwrapped(meaning) for column, meaning in lines}
    key = tuple(re.findall(r"\w+", columns.pop("Key", "")))
    return Entry(name, "view", _unwrapped(doc), key, columns)


def _table(name: str, row_type: type) -> Entry:
    comments = dict(_FIELD_COMMENT.findall(inspect.getsource(row_type)))
    if name == "pods":
        comments["workload"] = "from pod_workloads, which a policy's own rule must join instead"
    return Entry(name, "table", _unwrapped(row_type.__doc__ or ""), (), comments)


def public_entries() -> list[Entry]:
    views = catalog.views().values()
    headers = {view.name: view.doc for view in views if view.layer == "views"} | _HEADERS
    return [_public(name, header) for name, header in sorted(headers.items())]


@cache
def entries() -> dict[str, Entry]:
    """Everything by name, the public views first."""
    public = public_entries()
    found = [
        *public,
        *(_table(name, row_type) for name, row_type in sorted(TABLES.items())),
        *(Entry(name, "recipe", recipe.question) for name, recipe in recipes().items()),
    ]
    named = {entry.name: entry for entry in found}
    for name, view in sorted(catalog.views().items()):
        named.setdefault(name, Entry(name, "internal", _unwrapped(view.doc)))
    return named
