"""What deserves a word under any policy, although it is no finding."""

from collections.abc import Collection
from typing import NamedTuple

from resettle.sql.database import Database

_MOST_NAMED = 5
_SPREAD_EVERYWHERE = """
    SELECT 1 FROM (SELECT unnest(constraints) AS offer FROM policy_namespace_spread)
    WHERE offer.namespace IS NULL
"""


class _Exposed(NamedTuple):
    namespace: str
    workload: str
    scope: str
    has_claims: bool


def spreads_replicas(database: Database) -> bool:
    """Whether the policy spreads replicas in all namespaces, so that `recommended` adds nothing."""
    return bool(database.values(_SPREAD_EVERYWHERE))


def read_notices(database: Database, namespaces: Collection[str] | None = None) -> tuple[str, ...]:
    """The single points of failure that no enabled rule covers, and how to mend them."""
    uncovered = database.rows(
        _Exposed,
        "FROM single_points_of_failure WHERE NOT is_covered "
        "ORDER BY namespace <> 'kube-system', pods DESC, namespace, workload",
    )
    exposed = [each for each in uncovered if namespaces is None or each.namespace in namespaces]
    notices = [
        _count(same, place)
        for scope, place in (("node", "on one node"), ("zone", "in one zone"))
        if (same := [each for each in exposed if each.scope == scope])
    ]
    return (*notices, _remedy(exposed, spreads_replicas(database))) if exposed else ()


def _count(exposed: list[_Exposed], place: str) -> str:
    names = ", ".join(f"{each.namespace}/{each.workload}" for each in exposed[:_MOST_NAMED])
    rest = f" and {len(exposed) - _MOST_NAMED} more" if len(exposed) > _MOST_NAMED else ""
    subject = "1 workload has" if len(exposed) == 1 else f"{len(exposed)} workloads have"
    return f"{subject} every replica {place}, and no enabled rule covers that: {names}{rest}."


def _remedy(exposed: list[_Exposed], is_spreading: bool) -> str:
    disks = " A pod cannot leave the zone of its disk." * any(each.has_claims for each in exposed)
    how = (
        "The policy's spread constraints do not part them. Give their pods "
        "topologySpreadConstraints of their own, with a maxSkew of 1."
        if is_spreading
        else "To spread them, use the policy `recommended`, or put "
        "`resettle: {extends: recommended}` in yours."
    )
    return f"{how}{disks} The view `single_points_of_failure` lists them all."
