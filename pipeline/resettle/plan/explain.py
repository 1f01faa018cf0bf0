"""All that the planner knows of one pod or workload, in words."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np

from resettle.check.findings import Finding
from resettle.errors import InputError
from resettle.model.arrays import Mask
from resettle.plan.actions import EVICT, Need
from resettle.plan.goals import Goal
from resettle.plan.planner import Planned
from resettle.plan.scope import Scope
from resettle.plan.state import PlanState
from resettle.planfile.document import Plan
from resettle.planfile.wording import counted, listed
from resettle.refusal import Refusal
from resettle.sql.database import Database

MOST_NODES_NAMED = 10

_POD = "FROM pod_facts WHERE namespace || '/' || name = ?"
_MEMBERS = """
    FROM pod_facts WHERE lower($1) IN (
        lower(namespace || '/' || workload), namespace || '/' || split_part(workload, '/', 2)
    )
    ORDER BY pod_id
"""
_NAMES = """
    SELECT DISTINCT namespace || '/' || unnest([name, workload]) FROM pod_facts
    WHERE namespace = ? OR name = ? ORDER BY ALL
"""
_REFUSALS = """
    SELECT 'protected in profile ' || profile || ': ' || message || '; ' || remedy
    FROM pod_protections WHERE pod_id = $1
    UNION ALL
    SELECT reason || ': ' || message || '; ' || remedy FROM pod_refusals WHERE pod_id = $1
    ORDER BY ALL
"""
_BUDGETS = """
    SELECT 'the budget ' || budget || ' allows ' || disruptions_allowed || ' at a time'
    FROM pod_budgets WHERE pod_id = ? AND is_charged AND disruptions_allowed > 0 ORDER BY ALL
"""


class _Pod(NamedTuple):
    pod_id: int
    namespace: str
    name: str
    workload: str
    phase: str
    node_name: str | None
    is_finished: bool

    @property
    def where(self) -> str:
        return f"{self.phase}, on {self.node_name or 'no node'}"


def explain(planned: Planned, key: str) -> str:
    """`key` is NAMESPACE/POD, NAMESPACE/KIND/NAME, or NAMESPACE/NAME of a workload."""
    plan, solution = planned
    database, findings = solution.database, solution.findings
    named = database.rows(_Pod, _POD, key)
    pods = named or database.rows(_Pod, _MEMBERS, key)
    if not pods:
        raise InputError(_not_found(database, key))
    if len(workloads := sorted({pod.workload for pod in pods})) > 1:
        raise InputError(f"{key} could be {' or '.join(workloads)}; name it as NAMESPACE/KIND/NAME")
    state = PlanState(database, findings, Scope())  # before any move
    goals = {
        pod: [goal for goal in state.agenda.goals if goal.concerns(pod.pod_id)] for pod in pods
    }
    broken = [finding for pod in pods for finding in findings if _is_about(finding, pod)]
    broken += [goal.finding_for(pod.pod_id) for pod in pods for goal in goals[pod]]
    first = pods[0]
    sections = {
        "Rules it breaks": [f"{f.rule}: {f.message}" for f in broken] or ["none that is enabled"],
    }
    if named:
        title = f"{key}: {first.where}, of {first.workload}"
        sections["May it be evicted?"] = _evictability(state, first.pod_id)
        if not first.is_finished:
            question = (
                "Where could its replacement go?" if first.node_name else "Where could it go?"
            )
            sections[question] = list(_filters(state, first.pod_id, bool(first.node_name)))
    else:
        title = f"{first.namespace}/{first.workload}: {counted(len(pods), 'pod')}"
        sections["Its pods"] = [f"{pod.name}: {pod.where}" for pod in pods]
    after = solution.search.state
    twins = dict(zip(state.agenda.goals, after.agenda.goals, strict=False))
    sections["The plan"] = [
        f"{pod.name}: " * (not named) + _outcome(plan, after, pod, [twins[g] for g in goals[pod]])
        for pod in pods
    ]

    lines = [title]
    for heading, entries in sections.items():
        lines += ["", heading, *(f"  - {entry}" for entry in dict.fromkeys(entries))]
    return "\n".join(lines)


def _not_found(database: Database, key: str) -> str:
    namespace, name = key.partition("/")[0], key.rpartition("/")[2]
    near = get_close_matches(key, database.values(_NAMES, namespace, name), n=1, cutoff=0.5)
    hint = f"did you mean {near[0]}?" if near else "name one as NAMESPACE/POD"
    return f"the snapshot has no pod {key}; {hint}"


def _evictability(state: PlanState, pod: int) -> list[str]:
    has_budget = state.budgets.budget(pod) is not None
    may_go_dark = state.database.policy.settings.downtime == "allow"
    unsafe = state.availability.refusals(pod, EVICT, has_budget, False, may_go_dark, is_drain=False)
    found = state.database.values(_REFUSALS, pod)
    found += [f"{each.reason}: {each.message}; {each.remedy}" for each in unsafe]
    answer = [f"no, {text}" for text in found] or [
        "yes",
        *state.database.values(_BUDGETS, pod),
    ]
    return answer + ["its Deployment lets it be surged"] * state.availability.can_surge(pod)


def _is_about(finding: Finding, pod: _Pod) -> bool:
    if finding.pod_id is not None:
        return finding.pod_id == pod.pod_id
    is_own = (finding.namespace, finding.workload) == (pod.namespace, pod.workload)
    return is_own and finding.action == Need.REPORT


def _filters(state: PlanState, pod: int, is_bound: bool) -> Iterator[str]:
    cluster, filters = state.cluster, state.scheduler.filters
    row = cluster.pods.replacement(pod) if is_bound else pod
    if unmodelled := cluster.profile(row).unmodelled:
        yield f"its scheduler is not modelled ({unmodelled}); the default filters would say:"
    with cluster.ledger.what_if():
        cluster.ledger.delete(pod)
        results, feasible = filters.rejected(row), filters.feasible(row)
        nodes = np.flatnonzero(feasible)
        totals = state.scheduler.scores.total(row, nodes)

    def named(among: Mask) -> str:
        return listed([cluster.nodes.names[n] for n in np.flatnonzero(among)], MOST_NODES_NAMED)

    yield from (f"{name} rejects {named(rejected)}" for name, rejected in results.items())
    if len(nodes):
        yield f"all filters pass on {named(feasible)}"
        yield f"the top score goes to {named(cluster.nodes.mask(nodes[totals == totals.max()]))}"
    else:
        yield "no node passes all filters"


def _outcome(plan: Plan, state: PlanState, pod: _Pod, goals: list[Goal]) -> str:
    for move in plan.moves:
        if (move.namespace, move.pod) == (pod.namespace, pod.name):
            start = f"{move.action}s it in wave {move.wave} for {move.rule}; "
            if move.waits_for_node:
                return f"{start}its replacement waits for a new node"
            if move.replacement != "scheduled":
                is_due = move.replacement == "pending"
                return start + ("its replacement stays Pending" if is_due else "it is not replaced")
            where = f"{'steered, and ' * bool(move.steering)}expected on {move.predicted_node}"
            return f"{start}its replacement is {where}, and a mend is {move.certainty}"
    for left in plan.blocked:
        if (left.namespace, left.pod) == (pod.namespace, pod.name):
            detail = Refusal(left.reason, left.message, filters=left.filters).detail
            return f"leaves it ({left.reason}): {detail}; {left.remedy}"
    if refusal := state.refused.get(pod.pod_id):
        return f"leaves it ({refusal.reason}): {refusal.detail}; {refusal.remedy}"
    if any(goal.moves for goal in goals):
        return "leaves it, and moves other pods instead"
    return "leaves it"
