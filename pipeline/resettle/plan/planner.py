"""From a snapshot and a policy to a plan. The same inputs give the same plan."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from datetime import timedelta
from typing import NamedTuple

from msgspec.structs import replace

from resettle.check.findings import read_unverified
from resettle.check.notices import read_notices
from resettle.check.selection import chosen_namespaces, chosen_nodes
from resettle.errors import InputError
from resettle.plan.autoscalers import autoscaler_risks, undoing_survival
from resettle.plan.availability import outage
from resettle.plan.consolidation import Consolidator
from resettle.plan.effects import gains, plan_risks
from resettle.plan.rules.cordon import DRAIN_RULE, CordonRules
from resettle.plan.solution import Solution
from resettle.plan.volumes import kept_volumes
from resettle.planfile.document import (
    FORMAT_VERSION,
    Baseline,
    Blocked,
    Cluster,
    Cordon,
    Drain,
    Move,
    Plan,
    Remaining,
)
from resettle.planfile.wording import counted, listed
from resettle.policy.convert import to_document
from resettle.policy.model import Policy, Profile
from resettle.policy.rules import Consolidate
from resettle.policy.scheduler.model import SchedulerConfig
from resettle.records.holds import Hold, after
from resettle.refusal import Reason
from resettle.snapshot.folder import Snapshot
from resettle.sql.database import Database, Emptied
from resettle.sql.policy_tables import strategies_of

_BASELINE = """
    SELECT count(*) AS nodes, count(*) FILTER (NOT is_ready) AS not_ready_nodes,
        (SELECT count(*) FROM pod_facts WHERE is_waiting AND NOT is_placeholder) AS pending_pods
    FROM nodes
"""
_CORDONS = """
    SELECT name AS node, uid, if(strategy_id IS NULL, 'drain', 'consolidate') AS purpose, profile,
        coalesce(allocatable['cpu'], 0) AS cpu_millicores,
        coalesce(allocatable['memory'], 0) AS memory_bytes, pool, is_spot, hourly
    FROM emptied_nodes JOIN node_prices USING (node_name) JOIN nodes ON name = node_name
    LEFT JOIN policy_strategies USING (strategy_id)
    ORDER BY purpose DESC, name
"""
_NODES = "SELECT node_name, is_selected, is_ready AND NOT is_unschedulable FROM node_facts"
_CONTROL_PLANE = "SELECT name FROM nodes WHERE is_control_plane(labels, [t.key FOR t IN taints])"
_GROUPS = "SELECT namespace, labels[?] AS value FROM namespace_labels WHERE value IS NOT NULL"


class Planned(NamedTuple):
    plan: Plan
    solution: Solution


def plan_in_full(
    snapshot: Snapshot,
    policy: Policy,
    scheduler: SchedulerConfig | None = None,
    holds: Sequence[Hold] = (),
    *,
    drain: Sequence[str] = (),
    until_empty: bool = False,
    nodes_at_a_time: int = 3,
    namespaces: Collection[str] = (),
    namespace_selector: str | None = None,
    warn: Callable[[str], None] = lambda text: None,
) -> Planned:
    """`drain` has names and label selectors of nodes."""
    if until_empty and (not drain or namespaces or namespace_selector):
        raise InputError("--until-empty needs --drain, and takes the pods of every namespace")
    asked = Drain(selectors=tuple(drain), until_empty=until_empty, nodes_at_a_time=nodes_at_a_time)
    # A policy for drains may be looser than the usual one, and so must mend nothing else.
    is_drain_only = until_empty or bool(drain and policy.drains)
    policy = policy.drains if drain and policy.drains else policy
    database = Database(snapshot, in_force(policy, until_empty) if drain else policy, scheduler)
    chosen = chosen_namespaces(database, namespaces, namespace_selector)
    holds = [hold for hold in holds if hold.reason == "vetoed" or not until_empty]
    drained = _drained(database, drain, warn)
    if not is_drain_only:  # asked for together, these are built side by side
        database.need("findings", "single_points_of_failure", "unverified")
    selectors = asked.by_label({each.node_name for each in drained})
    solution = Solution(database, holds, chosen, is_drain_only, drained, not until_empty, selectors)
    consolidator = None
    if not is_drain_only and any(isinstance(s.rule, Consolidate) for _, s in strategies_of(policy)):
        consolidator = Consolidator(solution)
        solution = consolidator.solution

    blocked = _blocked(solution, consolidator)
    moves, cordons = _moves(solution, blocked), _cordons(solution)
    packed = consolidator.summary() if consolidator else None
    undone = undoing_survival(solution) if packed and packed.survives else []
    risks = (
        *plan_risks(solution, moves, cordons, consolidator),
        *autoscaler_risks(solution, cordons),
    )
    settings, info = policy.settings, snapshot.info
    lasts = settings.drain.expiry_seconds if until_empty else settings.plan_expiry_seconds
    uids = [] if info.cluster_uid else database.values("SELECT uid FROM nodes ORDER BY uid")
    plan = Plan(
        format_version=FORMAT_VERSION,
        cluster=Cluster(name=info.cluster, uid=info.cluster_uid, node_uids=tuple(uids)),
        snapshot_digest=snapshot.digest,
        taken_at=info.taken_at,
        expires_at=after(info.taken_at, timedelta(seconds=lasts)),
        baseline=Baseline(**database.table(_BASELINE).to_pylist()[0]),
        findings=dict(sorted(Counter(each.rule for each in solution.distinct).items())),
        unverified=read_unverified(solution.database),
        policy=to_document(policy),
        scheduler_config=database.scheduler,
        moves=moves,
        blocked=blocked,
        cordons=cordons,
        fewest_nodes=consolidator.fewest_nodes if consolidator else None,
        consolidation=replace(packed, survives=()) if packed and undone else packed,
        gains=gains(solution),
        risks=(*undone, *risks),
        notices=() if is_drain_only else read_notices(database, chosen),
        outage=outage(database),
        drain=asked if drain else None,
        namespaces=tuple(sorted(chosen or ())),
        namespace_groups=_namespace_groups(database, (*moves, *blocked)),
    )
    return Planned(plan, solution)


def in_force(policy: Policy, until_empty: bool) -> Policy:
    """A drain needs a profile's protections. With `until_empty`, no other node's pod moves."""
    settings = replace(policy.settings, move_bystanders=0) if until_empty else policy.settings
    return replace(policy, profiles=policy.profiles or (Profile("default"),), settings=settings)


def _drained(
    database: Database, given: Sequence[str], warn: Callable[[str], None]
) -> tuple[Emptied, ...]:
    if not given:
        return ()
    names, nodes = chosen_nodes(database, given, "--drain", warn), database.sql(_NODES).fetchall()
    if left_out := sorted(set(names).intersection(database.values(_CONTROL_PLANE)) - set(given)):
        names = tuple(name for name in names if name not in left_out)
        why = "part of the control plane, and drained only by name"
        if not names:
            raise InputError(f"--drain: every node that {' and '.join(given)} selects is {why}")
        warn(f"--drain: leaving out {listed(left_out, 5)}: {why}")
    for name, is_selected, _ in nodes:
        if name in names and not is_selected:
            raise InputError(f"--drain: node {name} is outside the policy's nodeSelector")
    is_any_left = any(is_open and name not in names for name, _, is_open in nodes)
    if not (is_any_left or database.policy.settings.surge.wait_for_node_seconds):
        raise InputError(
            f"--drain: {' and '.join(given)} would leave no node open; check the selector, or "
            "set resettle.surge.waitForNode if an autoscaler is to add the new nodes"
        )
    return tuple(map(Emptied, names))


def _moves(solution: Solution, blocked: Sequence[Blocked]) -> tuple[Move, ...]:
    said = {each.finding for each in blocked}  # `_blocked` may drop one of the solution's
    ended = [f for f in solution.distinct if f not in solution.blocked or f.message not in said]
    return tuple(solution.account.moves(ended)) if solution.findings else ()


def _cordons(solution: Solution) -> tuple[Cordon, ...]:
    if not solution.emptied:
        return ()
    remaining: dict[str | None, list[Remaining]] = defaultdict(list)
    for finding, blocked in solution.blocked.items():
        if finding.rule == DRAIN_RULE:
            pod = solution.account.remaining(finding, blocked)
            if not (solution.has_caps or pod.is_temporary):  # its move has not been reviewed
                pod = replace(pod, remedy=f"{pod.remedy}; then plan the drain again")
            remaining[finding.node_name].append(pod)
    for node, volumes in kept_volumes(solution.database).items():
        remaining[node] += volumes
    rows = solution.database.table(_CORDONS).to_pylist()
    return tuple(Cordon(**row, remaining=tuple(remaining[row["node"]])) for row in rows)


def _blocked(solution: Solution, consolidator: Consolidator | None) -> tuple[Blocked, ...]:
    """That fewer nodes may do is a finding only where a cap stops the plan, or it empties none."""
    kept = list(consolidator.kept.values()) if consolidator else []
    capped = [refusal for refusal in kept if refusal.reason == Reason.CAP]
    has_spared = any(each.strategy_id is not None for each in solution.emptied)
    found = []
    for finding, blocked in solution.blocked.items():
        if finding.kind != CordonRules.Kind.SPARE_NODES:
            found.append(blocked)
        elif capped or (kept and not has_spared):
            why = (capped or kept)[0]
            start = (
                f"a cap keeps {counted(len(capped), 'node')}"
                if capped
                else "no node can be emptied"
            )
            message, remedy = f"{start}; {why.message}", why.remedy or blocked.remedy
            found.append(
                replace(blocked, reason=Reason(why.reason), message=message, remedy=remedy)
            )
    return tuple(found)


def _namespace_groups(database: Database, entries: Sequence[Move | Blocked]) -> dict[str, str]:
    if not (label := database.policy.settings.namespace_group_label):
        return {}
    named = {entry.namespace for entry in entries}
    return {
        key: value
        for key, value in sorted(database.mapping(_GROUPS, label).items())
        if key in named
    }
