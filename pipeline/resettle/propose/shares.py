"""Cutting a plan down: to the evictions that are still allowed, and into one share per team."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from fnmatch import fnmatchcase

from msgspec.structs import astuple, replace

from resettle.planfile import ties
from resettle.planfile.document import Blocked, Cordon, Move, Plan
from resettle.planfile.verify import Review
from resettle.records.documents import Subject
from resettle.records.holds import Hold
from resettle.refusal import Reason, Refusal

_REMEDIES = {
    "vetoed": "lift the veto in the dashboard issue, or wait for it to lapse",
    "cooldown": "wait for a later plan",
    "no-place": "allow the moves that it depends on",
}


def subject_of(cordon: Cordon) -> Subject:
    """How the records name a cordon."""
    rule = "DrainNodes" if cordon.purpose == "drain" else "ConsolidateNodes"
    return Subject(namespace="", workload=f"Node/{cordon.node}", rule=rule)


def after_review(review: Review) -> Plan:
    """The plan with what reviewers deleted, and all that falls with it, listed as blocked."""
    refusal = Refusal(Reason.VETOED, "its manifest was deleted")
    nodes = {cordon.node for cordon in review.vetoed_cordons}
    return _without(review.plan, {move.key: refusal for move in review.vetoed}, nodes)


def without_held(plan: Plan, holds: Iterable[Hold]) -> Plan:
    """The plan with held moves, and all that falls with them, listed as blocked instead."""
    held: dict[tuple[str, str, str | None], Refusal] = {}
    for one in holds:
        held.setdefault((one.namespace, one.workload, one.rule), Refusal(one.reason, one.message))
    nodes = {
        cordon.node: refusal
        for cordon in plan.cordons
        if (refusal := held.get(astuple(subject_of(cordon))))
    }
    moves: dict[str, Refusal] = {}
    for move in plan.moves:
        workload = (move.namespace, move.workload)
        own = held.get((*workload, move.rule)) or held.get((*workload, None))
        if refusal := own or nodes.get(move.node or ""):
            moves[move.key] = refusal
    return _without(plan, moves, nodes)


def split(plan: Plan, groups: Mapping[str, tuple[str, ...]]) -> dict[str | None, Plan]:
    """A plan for each group, and under None one for the other namespaces.

    Moves that depend on each other across groups all go under None: apart, one could be merged
    without the other. So do the cordons, with the moves from their nodes.
    """
    namespaces = {one.namespace for one in plan.moves} | {one.namespace for one in plan.blocked}
    owners = {namespace: _group_of(namespace, groups) for namespace in namespaces}
    closed = {cordon.node for cordon in plan.cordons}
    group_of = {m.key: None if m.node in closed else owners[m.namespace] for m in plan.moves}
    for keys in _connected(plan.moves):
        if len({group_of[key] for key in keys}) > 1:
            group_of.update(dict.fromkeys(keys))
    return {
        group: replace(
            _only(plan, [move for move in plan.moves if group_of[move.key] == group]),
            cordons=plan.cordons if group is None else (),
            blocked=tuple(one for one in plan.blocked if owners[one.namespace] == group),
        )
        for group in (None, *groups)
    }


def nothing_of(plan: Plan) -> Plan:
    return replace(_only(plan, []), cordons=(), blocked=())


def _without(plan: Plan, moves: dict[str, Refusal], nodes: Container[str]) -> Plan:
    lost = moves | {
        key: Refusal(Reason.NO_PLACE, f"it depends on the move of {needed}")
        for key, needed in ties.fallout(plan, moves).items()
    }
    blocked = (_blocked(move, lost[move.key]) for move in plan.moves if move.key in lost)
    return replace(
        _only(plan, [move for move in plan.moves if move.key not in lost]),
        cordons=tuple(one for one in ties.standing_cordons(plan, lost) if one.node not in nodes),
        blocked=(*plan.blocked, *blocked),
    )


def _only(plan: Plan, kept: list[Move]) -> Plan:
    """The plan with these moves, and without the figures that needed the others too."""
    if len(kept) == len(plan.moves):
        return plan
    keys = {move.key for move in kept}
    short = {(move.namespace, move.workload) for move in plan.moves if move.key not in keys}
    moves = (
        replace(move, mends=tuple(replace(mend, counts=None) for mend in move.mends))
        if (move.namespace, move.workload) in short
        else move
        for move in kept
    )
    return replace(plan, moves=tuple(moves), gains=())


def _group_of(namespace: str | None, groups: Mapping[str, tuple[str, ...]]) -> str | None:
    for group, globs in groups.items():
        if namespace and any(fnmatchcase(namespace, glob) for glob in globs):
            return group
    return None


def _connected(moves: tuple[Move, ...]) -> Iterable[list[str]]:
    neighbours: dict[str, set[str]] = defaultdict(set)
    for move in moves:
        for other in ties.needs(move):
            neighbours[move.key].add(other)
            neighbours[other].add(move.key)
    planned = {move.key for move in moves}
    while neighbours:
        found = [next(iter(neighbours))]
        for key in found:
            found += neighbours.pop(key, ())
        yield [key for key in found if key in planned]


def _blocked(move: Move, refusal: Refusal) -> Blocked:
    return Blocked(
        rule=move.rule,
        namespace=move.namespace,
        workload=move.workload,
        pod=move.pod,
        node=move.node,
        finding=move.mends[0].message,
        reason=Reason(refusal.reason),
        message=refusal.message,
        remedy=_REMEDIES[refusal.reason],
    )
