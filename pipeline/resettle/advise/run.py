"""Finding the advice, trying its patches, and ranking it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from resettle.advise.patches import Advice, Patch, patches_for
from resettle.advise.roomy import sure_to_roll_out
from resettle.errors import InputError
from resettle.manifests.judge import judge_each_alone
from resettle.manifests.reading import Manifests, add_manifests
from resettle.manifests.recognition import BUDGET
from resettle.manifests.workloads import Key
from resettle.policy.syntax import tree
from resettle.policy.syntax.value import Source
from resettle.records.documents import Receipt
from resettle.records.folder import read_records
from resettle.sql.database import Database

_HAS_DEFAULTS = "a constraint of its own would turn off the scheduler's defaultConstraints for it"


class Advised(NamedTuple):
    """One workload."""

    key: Key
    times_moved: int  # by how many plans
    advice: list[tuple[Advice, Patch | None]]  # the most at stake first


def advise(
    database: Database, namespaces: Collection[str] | None = None, records: Path | None = None
) -> list[Advised]:
    """The most pressing first."""
    found = database.rows(Advice, "FROM advice ORDER BY stake DESC, namespace, object, advice")
    found = [each for each in found if namespaces is None or each.namespace in namespaces]
    moved = _times_moved(records, database.snapshot.info.cluster) if records else Counter()
    patches = patches_for(database, found)
    _try_out(database, patches)
    patch_of = {each: patch for patch in patches for each in patch.advice}
    by_workload: dict[Key, list[tuple[Advice, Patch | None]]] = defaultdict(list)
    for each in found:
        by_workload[each.key].append((each, patch_of.get(each)))
    advised = [
        Advised(key, moved[key.namespace, given[0][0].workload], given)
        for key, given in by_workload.items()
    ]
    return sorted(advised, key=_rank)


def _rank(advised: Advised) -> tuple[int, int, int, int, Key]:
    first = advised.advice[0][0]
    returns = max(advised.times_moved - 1, 0)
    return -returns, -first.stake, -first.priority, -first.pods, advised.key


def _times_moved(records: Path, cluster: str) -> Counter[tuple[str, str]]:
    """A plan that took several runs has several receipts, and counts once."""
    moves = {
        (entry.namespace, entry.workload, receipt.plan_digest or receipt.started_at)
        for receipt in read_records(records)
        if isinstance(receipt, Receipt) and receipt.cluster == cluster
        for entry in receipt.evictions
        if entry.evicted_at and entry.replacement != "none"
    }
    return Counter((namespace, workload) for namespace, workload, _ in moves)


def _try_out(database: Database, patches: Sequence[Patch]) -> None:
    """Each is read and judged as `simulate --manifests --only-new` would, alone."""
    manifests = Manifests()
    has_defaults = any(each.default_constraints for each in database.scheduler.profiles)
    named = {f"the patch for {p.namespace}/{p.kind}/{p.name}": p for p in patches}
    for name, patch in named.items():
        is_first_spread = {"zone-spread", "node-spread"}.issuperset(a.advice for a in patch.advice)
        if has_defaults and is_first_spread:
            patch.dropped_for = _HAS_DEFAULTS
            continue
        try:
            add_manifests(
                manifests, [tree.from_plain(patch.document, name)], Source(name, print), "default"
            )
        except InputError:
            patch.dropped_for = "the API server would not take its name"
    # A constraint that gets a selector begins to count pods, so its rollout is always played.
    loosened = {
        patch.advice[0].key
        for patch in patches
        if patch.kind != BUDGET and all(each.advice != "spread-selector" for each in patch.advice)
    }
    sure = sure_to_roll_out(database, loosened)
    manifests.objects = [m for m in manifests.objects if (m.namespace, m.title) not in sure]
    for finding in judge_each_alone(database, manifests):
        patch = named[str(finding.file)]
        patch.dropped_for = patch.dropped_for or finding.message
