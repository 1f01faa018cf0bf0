"""Holding a plan to a policy that is kept apart from it.

The applier checks each move against the policy in plan.yaml, which whoever edits the plan can edit
too. So that one must be at least as strict, in everything, as the one that the repository keeps.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from typing import TypeVar

from msgspec.structs import replace

from resettle.planfile.document import Move, Plan
from resettle.policy.model import Policy, Profile
from resettle.policy.rules import Consolidate, MakeRoomForPending, Strategy
from resettle.policy.syntax.declared import looser

_R = TypeVar("_R")


def breaches(plan: Plan, used: Policy, kept: Policy) -> Iterator[str]:
    """Where the plan, or the policy `used` in it, goes beyond the repository's policy `kept`."""
    if kept.settings.scheduler_profiles and plan.scheduler_config != kept.settings.scheduler_config:
        yield "its schedulerConfig is not the one that resettle.schedulerConfig names"
    if any(cordon.purpose == "drain" for cordon in plan.cordons):
        if kept.drains:
            yield from _beside_the_drain(plan, used, kept)
            kept = kept.drains
        # A drain needs no plugin, and is held to the first profile's protections.
        first = ((*policy.profiles, Profile(""))[0].evictor for policy in (used, kept))
        yield from (f"its policy loosens or changes {key} for a drain" for key in looser(*first))
    if plan.until_empty:
        kept = _uncapped(kept)
    yield from loosened(used, kept)
    yield from _past_caps(plan, kept)
    for move in plan.moves:
        for what, key in _forbidden(move, kept):
            yield f"{move.key}: {what}, which resettle.{key} does not allow"


def _beside_the_drain(plan: Plan, used: Policy, everyday: Policy) -> Iterator[str]:
    """One cordon must not lend the drain's looser policy to moves from other nodes."""
    drained = {cordon.node for cordon in plan.cordons if cordon.purpose == "drain"}
    leaving = {move.key for move in plan.moves if move.node in drained}
    if any(loosened(used, everyday)):
        for move in plan.moves:
            if not leaving & {move.key, move.makes_room_for}:
                yield f"{move.key}: is no part of the drain, so resettle.drainPolicy is not for it"


def _uncapped(policy: Policy) -> Policy:
    settings = replace(policy.settings, workload_evictions_total=None, cooldown_seconds=0)
    return replace(
        policy, max_total=None, max_per_namespace=None, max_per_node=None, settings=settings
    )


def _past_caps(plan: Plan, kept: Policy) -> Iterator[str]:
    caps: dict[str, tuple[int | None, Callable[[Move], Hashable]]] = {
        "maxNoOfPodsToEvictTotal": (kept.max_total, lambda move: None),
        "maxNoOfPodsToEvictPerNamespace": (kept.max_per_namespace, lambda move: move.namespace),
        "maxNoOfPodsToEvictPerNode": (kept.max_per_node, lambda move: move.node),
        "resettle.evictionsPerWorkload.total": (
            kept.settings.workload_evictions_total,
            lambda move: move.workload_key,
        ),
    }
    for key, (cap, scope) in caps.items():
        most = max(Counter(map(scope, plan.moves)).values(), default=0)
        if cap is not None and most > cap:
            yield f"has {most} moves where {key} allows {cap}"
    packers = [rule.max_nodes for rule in _rules(kept, Consolidate)]
    emptied = sum(cordon.purpose == "consolidate" for cordon in plan.cordons)
    if emptied > sum(emptied if cap is None else cap for cap in packers):
        yield f"empties more nodes ({emptied}) than ConsolidateNodes allows"


def _rules(policy: Policy, kind: type[_R]) -> list[_R]:
    rules = (one.rule for profile in policy.profiles for one in profile.strategies)
    return [rule for rule in rules if isinstance(rule, kind)]


def _forbidden(move: Move, kept: Policy) -> Iterator[tuple[str, str]]:
    settings = kept.settings
    if move.action == "surge" and settings.surge.when == "never":
        yield "is a surge", "surge.when"
    # Making room for a Pending pod moves blameless pods by its nature, and has its own switch.
    makes_room = move.rule == MakeRoomForPending.plugin and _rules(kept, MakeRoomForPending)
    if "bystander" in move.risks and not (settings.move_bystanders or makes_room):
        yield "is a bystander", "moveBystanders"
    if move.steering and not settings.steer:
        yield "is steered", "steer"
    # Where some of its nodes are on demand, the applier judges anew which it will land on.
    is_all_spot = move.landing and move.landing.spot_nodes == move.landing.nodes
    if "to-spot" in move.risks and is_all_spot and settings.to_spot == "forbid":
        yield "goes to a spot node", "toSpot"


def loosened(used: Policy, kept: Policy) -> Iterator[str]:
    """Each way in which `used` may allow what `kept` does not."""
    for key in looser(used, kept):
        yield f"its policy loosens or changes {key}"
    for profile in used.profiles:
        for strategy in profile.strategies:
            name = strategy.rule.plugin
            keys = min(_counterparts(profile, strategy, kept), key=len, default=None)
            if keys is None:
                yield f"its policy enables {name}, which the repository's does not"
            else:
                yield from (f"its policy loosens or changes {key} for {name}" for key in keys)


def _counterparts(profile: Profile, strategy: Strategy, kept: Policy) -> Iterator[list[str]]:
    """For each place where `kept` enables the same plugin, the keys that are stricter there."""
    for other in kept.profiles:
        for twin in other.strategies:
            if type(twin.rule) is type(strategy.rule):
                yield [*looser(profile.evictor, other.evictor), *looser(strategy, twin)]
