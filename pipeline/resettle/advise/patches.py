"""The manifests that carry a piece of advice out."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from resettle.manifests.recognition import BUDGET
from resettle.manifests.templates import REVISION_LABELS
from resettle.manifests.workloads import Key, Workload, as_they_run, fetch
from resettle.selectors import Selector
from resettle.snapshot import rows
from resettle.sql.database import Database

_SPREAD_OVER = {
    "zone-spread": "topology.kubernetes.io/zone",
    "node-spread": "kubernetes.io/hostname",
}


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

    def add(kind: str, name: str, spec: dict[str, Any], *given: Advice) -> None:
        key = kind, given[0].namespace, name
        found.setdefault(key, Patch(*key, spec)).advice.extend(given)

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
        if given := [
            each for each in wanted[key] if each.advice in (*_SPREAD_OVER, "honor-taints")
        ]:
            constraints = [made for each in given for made in _constraints(workload, each.advice)]
            spec = {"template": {"spec": {"topologySpreadConstraints": constraints}}}
            add(owner.kind, owner.name, spec, *given)
    return list(found.values())


def _constraints(workload: Workload, advice: str) -> Iterator[dict[str, Any]]:
    if advice == "honor-taints":
        for each in workload.template.spec.spread_constraints:
            if (each.when_unsatisfiable, each.node_taints_policy) == ("DoNotSchedule", "Ignore"):
                yield {
                    "topologyKey": each.topology_key,
                    "whenUnsatisfiable": each.when_unsatisfiable,
                    "maxSkew": each.max_skew,
                    "nodeTaintsPolicy": "Honor",
                }
        return
    # A StatefulSet replaces its pods one by one, so those of the old revision must still count.
    is_deployment = workload.owner.kind == "Deployment"
    yield {
        "topologyKey": _SPREAD_OVER[advice],
        "whenUnsatisfiable": "ScheduleAnyway",
        "maxSkew": 1,
        "labelSelector": _selector(workload.owner.selector),
    } | ({"matchLabelKeys": [REVISION_LABELS["Deployment"]]} if is_deployment else {})


def _budget(budget: rows.Budget) -> dict[str, Any]:
    """Whole, since kubectl's first server-side apply deletes what a client-side one had set."""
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
