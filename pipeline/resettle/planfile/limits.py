"""Holding a plan to a policy that is kept apart from it.

The applier checks each move against the policy in plan.yaml, which whoever edits the plan can edit
too. So that one must be at least as strict, in everything, as the one that the repository keeps.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from resettle.planfile.document import Move, Plan
from resettle.policy.model import Policy, Profile
from resettle.policy.rules import Consolidate, Strategy


def _at_most(used: Any, kept: Any) -> bool:
    return kept is None or (used is not None and used <= kept)


def _at_least(used: Any, kept: Any) -> bool:
    return kept is None or (used is not None and used >= kept)


def _no_more(used: Any, kept: Any) -> bool:
    return set(used) <= set(kept)


def _no_fewer(used: Any, kept: Any) -> bool:
    return set(used) >= set(kept)


def _narrower(used: Any, kept: Any) -> bool:
    """Of lists where empty stands for all."""
    return not kept or (bool(used) and _no_more(used, kept))


def _any(used: Any, kept: Any) -> bool:
    return True


# By a field's name in the model: whether the plan's value is as strict as the repository's.
# A field that is not listed must be equal, so that a new one cannot be loosened unnoticed.
_IS_AS_STRICT: dict[str, Callable[[Any, Any], bool]] = {
    name: test
    for test, names in (
        (_at_most, "max_per_node max_per_namespace max_total priority_threshold"),
        (_at_most, "plan_expiry_seconds workload_evictions_at_a_time workload_evictions_total"),
        (_at_most, "not_ready_nodes_percent unexpected_pending_pods failures"),
        (_at_most, "tolerated_nodes tolerated_percent move_bystanders critical_pods"),
        (_at_most, "memory_backed annotated of_deployments"),
        (_at_least, "min_replicas min_pod_age_seconds honor_prefer_no_eviction"),
        (_at_least, "certain_moves_only cooldown_seconds veto_seconds"),
        (_no_more, "controllers ignored_opt_outs names"),
        (_no_fewer, "protections node_selector label_selector namespace_label_selector"),
        (_no_fewer, "exclude_namespaces"),
        (_narrower, "include_namespaces maintenance_windows"),
        (lambda used, kept: _narrower(kept, used), "protected_storage_classes"),
        (lambda used, kept: used in ("forbid", kept), "downtime"),
        (_any, "profiles namespace_groups eviction_failure_events kubernetes_metrics"),
    )
    for name in names.split()
}
_KEYS = {
    "max_per_node": "maxNoOfPodsToEvictPerNode",
    "max_per_namespace": "maxNoOfPodsToEvictPerNamespace",
    "max_total": "maxNoOfPodsToEvictTotal",
    "grace_period_seconds": "gracePeriodSeconds",
    "settings": "resettle",
    "workload_evictions_at_a_time": "evictionsPerWorkload.atATime",
    "workload_evictions_total": "evictionsPerWorkload.total",
    "veto_seconds": "vetoExpiry",
    "ready_seconds": "readyTimeout",
    "budget_seconds": "budgetTimeout",
    "protections": "podProtections",
    "priority_threshold_class": "priorityThreshold.name",
    "honor_prefer_no_eviction": "noEvictionPolicy",
    "include_namespaces": "namespaces.include",
    "exclude_namespaces": "namespaces.exclude",
    "rule": "args",
}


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
        if not _at_most(most, cap):
            yield f"has {most} moves where {key} allows {cap}"
    for move in plan.moves:
        if move.action == "surge" and kept.settings.surge.when == "never":
            yield f"{move.key}: is a surge, which resettle.surge.when does not allow"
        if "bystander" in move.risks and not kept.settings.move_bystanders:
            yield f"{move.key}: is a bystander, which resettle.moveBystanders does not allow"
    if any(cordon.purpose == "drain" for cordon in plan.cordons):
        # A drain needs no plugin, and is held to the first profile's protections.
        first = ((*policy.profiles, Profile(""))[0].evictor for policy in (used, kept))
        yield from (f"its policy loosens or changes {key} for a drain" for key in _looser(*first))
    rules = (one.rule for profile in kept.profiles for one in profile.strategies)
    packers = [rule.max_nodes for rule in rules if isinstance(rule, Consolidate)]
    emptied = sum(cordon.purpose == "consolidate" for cordon in plan.cordons)
    if emptied > sum(emptied if cap is None else cap for cap in packers):
        yield f"empties more nodes ({emptied}) than ConsolidateNodes allows"


def loosened(used: Policy, kept: Policy) -> Iterator[str]:
    """Each way in which `used` may allow what `kept` does not."""
    for key in _looser(used, kept):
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
                yield [*_looser(profile.evictor, other.evictor), *_looser(strategy, twin)]


def _looser(used: Struct, kept: Struct) -> Iterator[str]:
    for name, mine in asdict(used).items():
        theirs = getattr(kept, name)
        first, *rest = name.removesuffix("_seconds").split("_")
        key = _KEYS.get(name) or first + "".join(map(str.capitalize, rest))
        # A rule's arguments choose the pods, in ways too various to order.
        if isinstance(mine, Struct) and isinstance(theirs, Struct) and name != "rule":
            yield from (f"{key}.{inner}" for inner in _looser(mine, theirs))
        elif mine != theirs and not (name in _IS_AS_STRICT and _IS_AS_STRICT[name](mine, theirs)):
            yield key
