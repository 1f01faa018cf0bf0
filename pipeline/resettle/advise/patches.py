"""The manifests that carry a piece of advice out."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from resettle.manifests.controllers import scaled
from resettle.manifests.recognition import BUDGET
from resettle.manifests.tables import fetch
from resettle.manifests.templates import REVISION_LABELS
from resettle.manifests.workloads import Key, Workload, as_they_run
from resettle.selectors import Selector, SpreadConstraint
from resettle.snapshot import rows
from resettle.sql.database import Database

_SPREAD_OVER = {
    "zone-spread": "topology.kubernetes.io/zone",
    "node-spread": "kubernetes.io/hostname",
}
_OF_CONSTRAINTS = ("honor-taints", "spread-selector", "spread-by-revision")
_BY_REVISION = REVISION_LABELS["Deployment"]


class Advice(NamedTuple):
    """A row of queries/views/advice.sql."""

    namespace: str
    workload: str
    object: str
    advice: str
    has_patch: bool
    stake: int
    message: str
    remedy: str
    budget: str | None
    pods: int
    priority: int
    helm_release: str | None
    argo_application: str | None

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.object)


@dataclass
class Patch:
    """One file. It is a whole object if it is a budget, and else only the fields that change."""

    kind: str
    namespace: str
    name: str
    spec: dict[str, Any]
    advice: list[Advice] = field(default_factory=list)
    dropped_for: str | None = None  # what it would make worse
    downtime: str | None = None  # why its rollout leaves the workload with no pod for a while

    @property
    def is_new(self) -> bool:
        return self.advice[0].advice == "add-budget"

    @property
    def document(self) -> dict[str, Any]:
        return {
            "apiVersion": "policy/v1" if self.kind == BUDGET else "apps/v1",
            "kind": self.kind,
            "metadata": {"name": self.name, "namespace": self.namespace},
            "spec": self.spec,
        }


def patches_for(database: Database, advice: Iterable[Advice]) -> list[Patch]:
    wanted: dict[Key, list[Advice]] = defaultdict(list)
    for each in advice:
        if each.has_patch:
            wanted[each.key].append(each)
    budgets = {(b.namespace, b.name): b for b in fetch(database, rows.Budget, "FROM budgets")}
    taken = set(budgets)
    found: dict[tuple[str, str, str], Patch] = {}

    def add(kind: str, name: str, spec: dict[str, Any], *given: Advice) -> Patch:
        key = kind, given[0].namespace, name
        found.setdefault(key, Patch(*key, spec)).advice.extend(given)
        return found[key]

    for key, workload in sorted(as_they_run(database, wanted).items()):
        owner = workload.owner
        for each in wanted[key]:
            if each.advice == "add-budget":
                name = owner.name
                while (key.namespace, name) in taken:
                    name += f"-{owner.kind.lower()}"
                taken.add((key.namespace, name))
                new = rows.Budget(key.namespace, name, owner.selector, max_unavailable="1")
                add(BUDGET, name, _budget(new), each)
            elif each.budget:
                add(BUDGET, each.budget, _budget(budgets[key.namespace, each.budget]), each)
        if given := [e for e in wanted[key] if e.advice in (*_SPREAD_OVER, *_OF_CONSTRAINTS)]:
            constraints = list(_constraints(workload, [each.advice for each in given]))
            spec = {"template": {"spec": {"topologySpreadConstraints": constraints}}}
            add(owner.kind, owner.name, spec, *given).downtime = _downtime(owner)
    return list(found.values())


def _downtime(owner: rows.Owner) -> str | None:
    if owner.update_strategy == "Recreate":
        return "its strategy is Recreate"
    count, most = owner.replicas or 0, owner.max_unavailable or "0"
    return (
        f"its maxUnavailable is {most}" if scaled(most, count, rounds_up=False) >= count else None
    )


def _constraints(workload: Workload, advice: Collection[str]) -> Iterator[dict[str, Any]]:
    for each in workload.template.spec.spread_constraints:
        if changes := _changes(workload, each, advice):
            yield _constraint(each) | changes
    for key in (_SPREAD_OVER[each] for each in advice if each in _SPREAD_OVER):
        yield _constraint(SpreadConstraint(key, 1, "ScheduleAnyway")) | _own_pods(workload.owner)


def _constraint(given: SpreadConstraint) -> dict[str, Any]:
    """The fields that each must have."""
    return {
        "topologyKey": given.topology_key,
        "whenUnsatisfiable": given.when_unsatisfiable,
        "maxSkew": given.max_skew,
    }


def _changes(
    workload: Workload, given: SpreadConstraint, advice: Collection[str]
) -> dict[str, Any]:
    is_hard, keys = given.when_unsatisfiable == "DoNotSchedule", given.match_label_keys
    changes: dict[str, Any] = {}
    if "spread-selector" in advice and not (given.selector or keys):
        changes |= _own_pods(workload.owner)
    elif "spread-by-revision" in advice and is_hard and given.selector and _BY_REVISION not in keys:
        changes["matchLabelKeys"] = [*keys, _BY_REVISION]
    if "honor-taints" in advice and is_hard and given.node_taints_policy == "Ignore":
        changes["nodeTaintsPolicy"] = "Honor"
    return changes


def _own_pods(owner: rows.Owner) -> dict[str, Any]:
    """A StatefulSet replaces its pods one by one, so those of the old revision must still count."""
    by_revision = {"matchLabelKeys": [_BY_REVISION]} if owner.kind == "Deployment" else {}
    return {"labelSelector": _selector(owner.selector), **by_revision}


def _budget(budget: rows.Budget) -> dict[str, Any]:
    """Its whole spec, so that the file can be judged like any manifest."""
    limits = {"minAvailable": budget.min_available, "maxUnavailable": budget.max_unavailable}
    return {
        "selector": _selector(budget.selector),
        **{key: int(given) if given.isdigit() else given for key, given in limits.items() if given},
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
    }


def _selector(selector: Selector | None) -> dict[str, Any]:
    labels: dict[str, str] = {}
    expressions = []
    for each in selector or ():
        if each.operator == "In" and len(each.values) == 1 and each.key not in labels:
            labels[each.key] = each.values[0]
        else:
            values = {"values": list(each.values)} if each.values else {}
            expressions.append({"key": each.key, "operator": each.operator, **values})
    parts = {"matchLabels": labels, "matchExpressions": expressions}
    return {key: part for key, part in parts.items() if part}
