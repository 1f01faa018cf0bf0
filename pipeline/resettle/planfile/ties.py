"""Which of a plan's moves and cordons stand or fall together."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Mapping

from msgspec.structs import asdict, replace

from resettle.planfile.document import Blocked, Cordon, Found, Move, Plan, Remaining
from resettle.refusal import Reason, Refusal

_REMEDIES = {
    "vetoed": "lift the veto with `resettle propose --lift`, or wait for it to lapse",
    "no-place": "allow the moves that it depends on",
}


def needs(move: Move) -> tuple[str, ...]:
    """The pods without whose eviction this one is unsafe, or pointless."""
    return (*move.after, *filter(None, [move.makes_room_for]))


def fallout(plan: Plan, lost: Iterable[str]) -> dict[str, str]:
    """The further moves that fall with the `lost` ones, each with the one that it falls with."""
    whole_of = {move.key: move.together for move in plan.moves}
    dependents, members = defaultdict(list), defaultdict(list)
    for move in plan.moves:
        for needed in needs(move):
            dependents[needed].append(move.key)
        if move.together:
            members[move.together].append(move.key)

    queue = list(lost)
    first, fallen = set(queue), dict[str, str]()
    for key in queue:
        for other in (*dependents[key], *members.pop(whole_of.get(key) or "", ())):
            if other not in first and other not in fallen:
                fallen[other] = key
                queue.append(other)
    return fallen


def cordons_left(plan: Plan, lost: Container[str], vetoed: Container[str] = ()) -> list[Cordon]:
    """A drained node is closed whatever stays on it. A consolidated one, only to be emptied."""
    occupied = {move.node for move in plan.moves if move.key in lost}
    return [
        one
        for one in plan.cordons
        if one.node not in vetoed and (one.purpose == "drain" or one.node not in occupied)
    ]


def without(plan: Plan, moves: Mapping[str, Refusal], nodes: Container[str] = ()) -> Plan:
    """The plan less the cordons of `nodes`, and `moves` and all that falls with them.

    The findings that needed them are blocked. `moves` must hold those that leave `nodes`.
    """
    lost = dict(moves) | {
        key: Refusal(Reason.NO_PLACE, f"it depends on the move of {needed}")
        for key, needed in fallout(plan, moves).items()
    }
    unmade = [(move, lost[move.key]) for move in plan.moves if move.key in lost]
    staying = remaining_by_node(_blocked(_own(move), refusal) for move, refusal in unmade)
    cordons = [
        replace(one, remaining=(*one.remaining, *staying[one.node]))
        for one in cordons_left(plan, lost, nodes)
    ]
    left = only(plan, [move for move in plan.moves if move.key not in lost], cordons)
    known, blocked = set(map(_identity, plan.blocked)), list(plan.blocked)
    for move, refusal in sorted(unmade, key=lambda pair: pair[0].key not in moves):
        blocked += [_blocked(one, refusal) for one in move.findings if _identity(one) not in known]
        known.update(map(_identity, move.findings))
    return replace(left, blocked=tuple(blocked))


def only(plan: Plan, moves: Collection[Move], cordons: Collection[Cordon]) -> Plan:
    """The plan with these moves and cordons, and without the figures that needed the others too."""
    if (len(moves), len(cordons)) == (len(plan.moves), len(plan.cordons)):
        return plan
    keys = {move.key for move in moves}
    short = {move.workload_key for move in plan.moves if move.key not in keys}
    uncounted = (
        replace(move, mends=tuple(replace(mend, counts=None) for mend in move.mends))
        if move.workload_key in short
        else move
        for move in moves
    )
    rises = (
        f"The whole plan would raise the {gain.what} from {gain.before} to {gain.after}."
        for gain in plan.gains
        if gain.after > gain.before
    )
    packed = plan.consolidation
    if packed and (opened := _spared(plan.cordons) - _spared(cordons)):
        packed = replace(packed, open_nodes=packed.open_nodes + opened)
        packed.nodes_without_surviving = packed.hourly_without_surviving = None
    return replace(
        plan,
        moves=tuple(uncounted),
        cordons=tuple(cordons),
        gains=(),
        risks=(*plan.risks, *rises) if moves or cordons else (),
        consolidation=packed,
    )


def remaining(plan: Plan) -> dict[str, list[Remaining]]:
    """Each cordoned node that will not be emptied, and the pods that keep it in use."""
    return {
        cordon.node: sorted(cordon.remaining, key=lambda pod: (pod.namespace, pod.pod))
        for cordon in plan.cordons
        if cordon.remaining
    }


def _spared(cordons: Iterable[Cordon]) -> int:
    return sum(cordon.purpose == "consolidate" for cordon in cordons)


def remaining_by_node(blocked: Iterable[Blocked]) -> dict[str | None, list[Remaining]]:
    found = defaultdict(list)
    for one in blocked:
        found[one.node].append(
            Remaining(
                namespace=one.namespace or "",
                pod=one.pod or "",
                workload=one.workload or "",
                reason=one.reason,
                message=one.message,
                remedy=one.remedy,
            )
        )
    return found


def _identity(found: Found) -> tuple[str | None, ...]:
    return found.rule, found.namespace, found.workload, found.pod, found.node, found.finding


def _own(move: Move) -> Found:
    return replace(move, ends=None).findings[0]


def _blocked(found: Found, refusal: Refusal) -> Blocked:
    return Blocked(
        **asdict(found),
        reason=Reason(refusal.reason),
        message=refusal.message,
        remedy=refusal.remedy or _REMEDIES.get(refusal.reason, "wait for a later plan"),
    )
