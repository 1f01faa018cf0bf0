"""Holding a plan to a policy that is kept apart from it.

The applier checks each move against the policy in plan.yaml, which whoever edits the plan can edit
too. So that one must be at least as strict, in everything, as the one that the repository keeps.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator

from resettle.planfile.document import Move, Plan
from resettle.policy.model import Policy, Profile
from resettle.policy.rules import Consolidate, Strategy
from resettle.policy.syntax.declared import looser


def breaches(plan: Plan, used: Policy, kept: Policy) -> Iterator[str]:
    """Where the plan, or the policy `used` in it, goes beyond the policy `kept`."""
    yield from loosened(used, kept)
    caps: dict[str, tuple[int | None, Callable[[Move], Hashable]]] = {
        "maxNoOfPodsToEvictTotal": (kept.max_total, lambda move: None),
        "maxNoOfPodsToEvictPerNamespace": (kept.max_per_namespace, lambda move: move.namespace),
        "maxNoOfPodsToEvictPerNode": (kept.max_per_node, lambda move: move.node),
        "resettle.evictionsPerWorkload.total": (
            kept.settings.workload_evictions_total,
            lambda move: (move.namespace, move.workload),
        ),
    }
    for key, (cap, scope) in caps.items():
        most = max(Counter(map(scope, plan.moves)).values(), default=0)
        if cap is not None and most > cap:
            yield f"has {most} moves where {key} allows {cap}"
    for move in plan.moves:
        if move.action == "surge" and kept.settings.surge.when == "never":
            yield f"{move.key}: is a surge, which resettle.surge.when does not allow"
        if "bystander" in move.risks and not kept.settings.move_bystanders:
            yield f"{move.key}: is a bystander, which resettle.moveBystanders does not allow"
    if any(cordon.purpose == "drain" for cordon in plan.cordons):
        # A drain needs no plugin, and is held to the first profile's protections.
        first = ((*policy.profiles, Profile(""))[0].evictor for policy in (used, kept))
        yield from (f"its policy loosens or changes {key} for a drain" for key in looser(*first))
    rules = (one.rule for profile in kept.profiles for one in profile.strategies)
    packers = [rule.max_nodes for rule in rules if isinstance(rule, Consolidate)]
    emptied = sum(cordon.purpose == "consolidate" for cordon in plan.cordons)
    if emptied > sum(emptied if cap is None else cap for cap in packers):
        yield f"empties more nodes ({emptied}) than ConsolidateNodes allows"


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
