"""Cutting a plan down: to the evictions that are still allowed, and into one share per team."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from fnmatch import fnmatchcase

from msgspec.structs import astuple, replace

from resettle.planfile import ties
from resettle.planfile.document import Cordon, Move, Plan
from resettle.records.documents import Subject
from resettle.records.holds import Hold
from resettle.refusal import Reason, Refusal

Workload = tuple[str, str]  # its namespace, and Kind/name


def subject_of(cordon: Cordon) -> Subject:
    """How the records name a cordon."""
    rule = "DrainNodes" if cordon.purpose == "drain" else "ConsolidateNodes"
    return Subject(namespace="", workload=f"Node/{cordon.node}", rule=rule)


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
    return ties.without(plan, moves, nodes)


def left_to_drain(plan: Plan, slot: str, nodes: Set[str], workloads: Set[Workload]) -> Plan:
    """The plan without what would cross a drain.

    No node is consolidated meanwhile: the emptiest ones are those that the drain is to fill.
    """
    refusal = Refusal(Reason.COOLDOWN, f"it is left to the drain {slot}")
    closed = {cordon.node for cordon in plan.cordons}
    moves = {
        move.key: refusal
        for move in plan.moves
        if {move.node, move.predicted_node} & nodes
        or move.node in closed
        or move.workload_key in workloads
    }
    return ties.without(plan, moves, closed)


def split(plan: Plan, groups: Mapping[str, tuple[str, ...]]) -> dict[str | None, Plan]:
    """A plan for each group, and under None one for the other namespaces.

    A namespace that no group lists goes by its label. Moves that depend on each other across
    groups all go under None: apart, one could be merged without the other. So do the cordons, with
    the moves from their nodes.
    """
    namespaces = {one.namespace for one in plan.moves} | {one.namespace for one in plan.blocked}
    owners = {
        name: _group_of(name, groups) or plan.namespace_groups.get(name or "") or None
        for name in namespaces
    }
    closed = {cordon.node for cordon in plan.cordons}
    group_of = {m.key: None if m.node in closed else owners[m.namespace] for m in plan.moves}
    for moves in together(plan, by_workload=False):
        if len({group_of[move.key] for move in moves}) > 1:
            group_of.update({move.key: None for move in moves})
    return {
        group: replace(
            part(plan, [m for m in plan.moves if group_of[m.key] == group], group is None),
            blocked=tuple(one for one in plan.blocked if owners[one.namespace] == group),
        )
        for group in (None, *groups, *owners.values())
    }


def part(plan: Plan, moves: Sequence[Move] = (), is_main: bool = False) -> Plan:
    """Some of the moves. The main part also has the cordons and the blocked findings."""
    if is_main:
        return ties.only(plan, moves, plan.cordons)
    return replace(ties.only(plan, moves, ()), blocked=(), consolidation=None)


def together(plan: Plan, by_workload: bool) -> Iterator[list[Move]]:
    """The sets of moves that stand or fall together or, if asked, are of one workload."""
    moves = plan.moves
    neighbours: dict[object, list[object]] = defaultdict(list)
    for move in moves:
        workload = move.workload_key if by_workload else None
        goals = [(move.together,)] if move.together else []
        for other in filter(None, (*ties.needs(move), workload, *goals, move.key)):
            neighbours[move.key].append(other)
            neighbours[other].append(move.key)
    by_key: dict[object, Move] = {move.key: move for move in moves}
    for move in moves:
        if move.key in neighbours:
            found: list[object] = [move.key]
            for key in found:
                found += neighbours.pop(key, ())
            yield [by_key[key] for key in dict.fromkeys(found) if key in by_key]


def _group_of(namespace: str | None, groups: Mapping[str, tuple[str, ...]]) -> str | None:
    for group, globs in groups.items():
        if namespace and any(fnmatchcase(namespace, glob) for glob in globs):
            return group
    return None
