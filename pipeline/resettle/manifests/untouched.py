"""What a deploy makes worse in a failure, without playing all of today's cluster as well.

Where no pod goes short of a node, what a failure does to a workload follows from the nodes and from
its own namespace, since a budget or a spread constraint reads no other. So only the namespaces that
the deploy has changed need to be played as they were.
"""

from collections.abc import Sequence

from resettle.model.changes import narrowed
from resettle.model.impact import Outcome
from resettle.model.survival import Baseline
from resettle.simulate.run import Question, simulate
from resettle.snapshot.rows import TABLES
from resettle.sql.database import Database

FEW_PODS = 3000  # these are played sooner than a second database is made
_READ_THROUGH_PODS = ("pod_specs", "limit_range_refusals")


def worsened_nearby(
    before: Database, after: Database, loss: Question, outcomes: Sequence[Outcome]
) -> list[Outcome] | None:
    """As `new_findings`, for the outcomes of a loss `after`. None if it takes the whole cluster."""
    if loss.remove or any(each.hangs_on_room for each in outcomes):
        return None
    is_small = before.values("SELECT count(*) FROM pods")[0] <= FEW_PODS
    if is_small or (changed := _changed_namespaces(before, after)) is None:
        return None
    own = [o._replace(impacts=[i for i in o.impacts if i.namespace in changed]) for o in outcomes]
    if not any(each.total("is_finding") for each in own):
        return []
    nearby = before.over(narrowed(before, changed))
    earlier = {each.failure: each for each in simulate(nearby, loss)}
    if any(each.hangs_on_room for each in earlier.values()):  # as for want of a partner elsewhere
        return None
    baseline = Baseline(earlier, earlier.__getitem__)
    return [each._replace(impacts=baseline.worsened(each)) for each in own]


def _changed_namespaces(before: Database, after: Database) -> set[str] | None:
    """None if something has changed that belongs to no namespace."""
    changed = set[str]()
    for name, row in TABLES.items():
        if (
            before.snapshot.tables[name] is after.snapshot.tables[name]
            or name in _READ_THROUGH_PODS
        ):
            continue
        if "namespace" not in row.__struct_fields__:
            return None
        digests = f"SELECT namespace, sum(hash({name})) FROM {name} GROUP BY namespace"
        differing = before.mapping(digests).items() ^ after.mapping(digests).items()
        changed.update(namespace for namespace, _ in differing)
    return changed
