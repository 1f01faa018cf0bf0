"""Whether a pod may be evicted at all: protections, other facts, records and caps."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from resettle.check.findings import Finding
from resettle.model.arrays import Ints, Mask
from resettle.model.cluster import ClusterModel
from resettle.plan import refusals
from resettle.plan.actions import Action
from resettle.plan.availability import Availability
from resettle.plan.rules.cordon import is_drain
from resettle.plan.scope import Scope
from resettle.policy import rules
from resettle.records.holds import Hold
from resettle.refusal import Reason, Refusal
from resettle.sql.database import Database
from resettle.sql.policy_tables import strategies_of

_PROTECTIONS = (
    "SELECT profile, pod_id, protection, message, remedy FROM pod_protections ORDER BY ALL"
)
_REFUSALS = """
    FROM pod_refusals
    ORDER BY pod_id, reason = 'budget', reason <> 'protected', check_name DESC, message
"""
_ABOUT_SCHEDULING = ("spec", "claim", "namespaces", "cooperation")
_BUDGET_ALLOWS_NONE = ("budget-used-up", "budget-of-zero")
_PASSED_BY_DRAINS = ("image", "paused")
_JOB_LIMIT = "its backoffLimit"
_JOBS = "SELECT pod_id, job_failures_left FROM replacements WHERE job_failures_left > 0"


class _Protection(NamedTuple):
    profile: str
    pod_id: int
    protection: str
    message: str
    remedy: str


class _Refusal(NamedTuple):
    pod_id: int
    check_name: str
    is_about_replacement: bool
    reason: str
    message: str
    remedy: str


class Evictability:
    def __init__(
        self,
        database: Database,
        cluster: ClusterModel,
        availability: Availability,
        holds: Sequence[Hold],
        scope: Scope,
    ) -> None:
        self._availability, self._scope, self._has_caps = availability, scope, scope.has_caps
        self._cluster, self._policy = cluster, database.policy
        self._node_limits = {
            strategy_id: strategy.rule.node_eviction_limit
            for strategy_id, (_, strategy) in enumerate(strategies_of(database.policy))
            if isinstance(strategy.rule, rules.LowUtilization)
        }
        self._protections: dict[str, dict[int, list[_Protection]]] = defaultdict(dict)
        for each in database.rows(_Protection, _PROTECTIONS):
            self._protections[each.profile].setdefault(each.pod_id, []).append(each)
        self._refusals: dict[int, list[tuple[_Refusal, Refusal]]] = defaultdict(list)
        self.unpredictable: dict[int, Refusal] = {}  # the model cannot tell where these would fit
        for row in database.rows(_Refusal, _REFUSALS):
            refusal = Refusal(Reason(row.reason), row.message, row.remedy)
            if row.check_name in _ABOUT_SCHEDULING and row.reason == Reason.UNKNOWN:
                self.unpredictable[row.pod_id] = refusal
            if not (scope.waits_for_budgets and row.check_name in _BUDGET_ALLOWS_NONE):
                self._refusals[row.pod_id].append((row, refusal))
        self._holds: dict[tuple[str, str], list[Hold]] = defaultdict(list)
        for hold in holds:
            self._holds[hold.namespace, hold.workload].append(hold)
        self._job_failures: dict[int, int] = database.mapping(_JOBS)
        self.doubted_owners: set[int] = set()
        self.evicted: Counter[tuple[str, object]] = Counter()
        self._unprotected = cache(self._find_unprotected)

    def movable(self, finding: Finding, rows: Ints) -> Mask:
        """Whether nothing that is fixed keeps each row where it is. Replacements stay put."""
        return self._unprotected(finding.profile)[rows]

    def refusals(self, finding: Finding, pod: int, action: Action) -> Iterator[Refusal]:
        """Each reason why the pod may not be moved so for this finding."""
        lifted = {
            "DaemonSetPods": finding.rule == rules.MisplacedDaemons.plugin,
            "SystemCriticalPods": not action.disrupts and self._policy.settings.surge.critical_pods,
        }
        for each in self._protections[finding.profile].get(pod, ()):
            if not lifted.get(each.protection):
                is_critical = each.protection == "SystemCriticalPods"
                surge = self._availability.or_surge(pod, is_critical=True) if is_critical else ""
                yield Refusal(Reason.PROTECTED, each.message, each.remedy + surge)
        for row, refusal in self._refusals.get(pod, ()):
            if row.check_name in _PASSED_BY_DRAINS and is_drain(finding):
                if row.check_name == "image" and not self._scope.may_risk(pod, "new-image"):
                    yield refusals.unannounced(Reason.PROTECTED, row.message)
                continue
            is_passed = row.check_name in _BUDGET_ALLOWS_NONE and not action.disrupts
            if not is_passed and (action.is_replaced or not row.is_about_replacement):
                surge = (
                    self._availability.or_surge(pod) if row.check_name == "budget-of-zero" else ""
                )
                yield refusal._replace(remedy=refusal.remedy + surge)
        if action.is_replaced and self._cluster.pods.owner[pod] in self.doubted_owners:
            yield refusals.STUCK_SIBLING
        if held := self._held(finding, pod):
            yield held

    def is_never_moved(self, pod: int) -> bool:
        """Whatever the policy, so that nothing else in its way is worth naming."""
        found = (
            each.protection for pods in self._protections.values() for each in pods.get(pod, ())
        )
        return not {"OwnerlessPods", "MirrorPods", "Terminating"}.isdisjoint(found)

    def is_held_for_good(self, pod: int) -> bool:
        """Whether its budgets would allow no eviction even with all their pods Ready."""
        found = (row.check_name for row, _ in self._refusals.get(pod, ()))
        return not {"budget-of-zero", "several-budgets"}.isdisjoint(found)

    def record(self, finding: Finding, pod: int, sign: int) -> None:
        for key in self._caps(finding, pod):
            self.evicted[key] += sign

    def _held(self, finding: Finding, pod: int) -> Refusal | None:
        if not self._holds:
            return None
        identity = self._cluster.pods.identity(pod)
        for hold in self._holds.get((identity.namespace, identity.workload), ()):
            if hold.rule in (None, finding.rule):
                return Refusal(Reason(hold.reason), hold.message, "wait until then")
        return None

    def capped(self, finding: Finding, pod: int) -> Iterator[Refusal]:
        for (name, scope), limit in self._caps(finding, pod).items():
            if self.evicted[name, scope] < limit:
                continue
            if name == _JOB_LIMIT:
                yield Refusal(
                    Reason.PROTECTED, "one more eviction would fail its Job", f"raise {name}"
                )
            else:
                message = f"the plan has reached {name} ({limit})"
                yield Refusal(Reason.CAP, message, f"raise {name}, or plan again")

    def _caps(self, finding: Finding, pod: int) -> dict[tuple[str, object], int]:
        """Each limited count that an eviction adds to, by the limit's name and what it counts."""
        policy, pods = self._policy, self._cluster.pods
        on_node = self._node_limits.get(finding.strategy_id)
        of_job = self._job_failures.get(pod) if pods.is_live[pod] else None
        identity, node = pods.identity(pod), pods.node.item(pod)
        caps = (
            (_JOB_LIMIT, of_job, identity.owner_uid),
            ("maxNoOfPodsToEvictTotal", policy.max_total, None),
            ("maxNoOfPodsToEvictPerNamespace", policy.max_per_namespace, identity.namespace),
            ("maxNoOfPodsToEvictPerNode", policy.max_per_node, node),
            (
                "resettle.evictionsPerWorkload.total",
                policy.settings.workload_evictions_total,
                (identity.namespace, identity.workload),
            ),
            ("evictionLimits.node", on_node, (finding.strategy_id, node)),
        )
        held = caps if self._has_caps else caps[:1]
        return {(name, scope): limit for name, limit, scope in held if limit is not None}

    def _find_unprotected(self, profile: str) -> Mask:
        count = self._cluster.pods.count
        unprotected = np.arange(2 * count) < count
        unprotected[[*self._protections[profile], *self._refusals]] = False
        return unprotected
