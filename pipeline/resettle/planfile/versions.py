"""Which format a plan is written in.

A released applier refuses a later format, and any policy key that it does not know, but it passes
over unknown keys elsewhere in plan.yaml. So a plan is of the oldest format whose applier can read
it and would act on it rightly. In format 1, the settings that came with format 2 stand apart from
the policy, under `laterSettings`.
"""

from collections.abc import Iterator
from typing import Any

from resettle.planfile.document import Plan

NEWEST_FORMAT = 3
LATER_SETTINGS = "laterSettings"

Json = dict[str, Any]

# A reader refuses a word that it does not know under a key that it does. So each risk stands
# under the key that came with it.
_RISK_KEYS = {
    **dict.fromkeys(("only-replica", "no-budget", "stays-pending", "partly-evicted"), "risks"),
    **dict.fromkeys(("disk", "critical", "to-spot", "past-budget", "bystander"), "cautions"),
}
_LATER_RISKS = "laterRisks"

# All that follows is the vocabulary of released formats, and never changes.
_REASONS = {
    **dict.fromkeys(("protected", "unknown", "rollout", "vetoed", "cooldown", "budget"), 1),
    **dict.fromkeys(("cap", "no-gain", "no-place"), 1),
    **dict.fromkeys(("outage", "downtime"), 2),
}
# The keys under `resettle:` in format 1. Beneath these three, only the keys given.
_SETTINGS = {
    "brake": "notReadyNodesPercent unexpectedPendingPods failures",
    "disposableVolumes": "memoryBacked annotated names",
    "evictionsPerWorkload": "atATime total",
    **dict.fromkeys(("certainMovesOnly", "controllers", "cooldown", "ignoredOptOuts")),
    **dict.fromkeys(("maintenanceWindows", "namespaceGroups", "planExpiry", "rules")),
    **dict.fromkeys(("schedulers", "vetoExpiry")),
}
_SETTINGS_OF_2 = {
    "disposableVolumes": "ofDeployments",
    "outage": "toleratedNodes toleratedPercent",
    "pace": "rate concurrency readyTimeout budgetTimeout",
    "surge": "when waitForNode criticalPods",
    **dict.fromkeys(("downtime", "moveBystanders")),
}
_SCOPE = "namespaces evictableNamespaces labelSelector"
_ARGUMENTS = {
    "AuditAddOnPriority": "addOns",
    "DefaultEvictor": "podProtections priorityThreshold namespaceLabelSelector minReplicas "
    "minPodAge noEvictionPolicy nodeFit nodeSelector",
    "HighNodeUtilization": "thresholds numberOfNodes evictionModes",
    "LowNodeUtilization": "thresholds numberOfNodes targetThresholds useDeviationThresholds "
    "evictionLimits metricsUtilization",
    "MakeRoomForCriticalPods": "",
    "PodLifeTime": "maxPodLifeTimeSeconds states conditions ownerKinds exitCodes "
    "includingEphemeralContainers includingInitContainers",
    "RemoveDuplicates": "excludeOwnerKinds",
    "RemoveFailedPods": "minPodLifetimeSeconds excludeOwnerKinds reasons exitCodes "
    "includingInitContainers",
    "RemoveMisplacedDaemonSetPods": "",
    "RemovePodsDriftedFromTemplate": "",
    "RemovePodsHavingTooManyRestarts": "podRestartThreshold states includingInitContainers",
    "RemovePodsViolatingInterPodAffinity": "includePreferredAntiAffinity",
    "RemovePodsViolatingInterPodAntiAffinity": "includePreferred",
    "RemovePodsViolatingNodeAffinity": "nodeAffinityType enableFullEviction",
    "RemovePodsViolatingNodeTaints": "includePreferNoSchedule excludedTaints includedTaints "
    "enableFullEviction",
    "RemovePodsViolatingServiceAffinity": "affinityLabels antiAffinityLabels",
    "RemovePodsViolatingTopologySpreadConstraint": "constraints topologyBalanceNodeFit",
    "TopologySpreadConstraint": "constraints",
}
_ARGUMENTS_OF_2 = _ARGUMENTS | {"ConsolidateNodes": "headroomPercent nodeSelector maxNodes"}
_CONSTRAINT = (
    "namespace topologyKey maxSkew whenUnsatisfiable labelSelector matchLabelKeys minDomains "
    "nodeAffinityPolicy nodeTaintsPolicy"
)
_CONSTRAINT_OF_2 = f"{_CONSTRAINT} namespaceSelector maxSkewPercent"


def format_of_actions(plan: Plan) -> int:
    """The oldest format whose applier would not mistake what the plan asks for."""
    # One of format 2 would neither steer, nor wait for a load balancer.
    if plan.until_empty or any(one.steering or "load-balancer" in one.risks for one in plan.moves):
        return 3
    # It would also judge every emptied node by the first profile that has ConsolidateNodes.
    first = next((p.get("name") for p in plan.policy.get("profiles", ()) if _consolidates(p)), None)
    if any(cordon.profile not in (None, first) for cordon in plan.cordons):
        return 3
    is_plain = all(move.action == "evict" and "bystander" not in move.risks for move in plan.moves)
    return 1 if is_plain and not plan.cordons else 2


def _consolidates(profile: Json) -> bool:
    return any(plugin["name"] == "ConsolidateNodes" for plugin in profile.get("pluginConfig", ()))


def does_more_than_evict(plan: Plan) -> bool:
    return format_of_actions(plan) > 1


def format_of(plan: Plan) -> int:
    """The oldest format that holds the plan."""
    reasons = (_REASONS.get(one.reason, NEWEST_FORMAT) for one in plan.blocked)
    return max((format_of_actions(plan), *reasons, *_formats_in(plan.policy)))


def _formats_in(policy: Json) -> Iterator[int]:
    _, later = _parted(policy.get("resettle", {}), _SETTINGS)
    if _parted(later, _SETTINGS_OF_2)[1]:
        yield NEWEST_FORMAT
    for profile in policy.get("profiles", ()):
        for plugin in profile.get("pluginConfig", ()):
            name, arguments = plugin["name"], plugin.get("args", {})
            is_spread = name == "TopologySpreadConstraint"
            constraints = arguments.get("constraints", ()) if is_spread else ()
            keys = {key for constraint in constraints for key in constraint}
            if not (_has(_ARGUMENTS_OF_2, name, arguments) and keys <= {*_CONSTRAINT_OF_2.split()}):
                yield NEWEST_FORMAT
            elif not (_has(_ARGUMENTS, name, arguments) and keys <= {*_CONSTRAINT.split()}):
                yield 2
            yield from (2 for constraint in constraints if "namespace" not in constraint)


def _has(plugins: dict[str, str], name: str, arguments: Json) -> bool:
    return name in plugins and arguments.keys() <= {*plugins[name].split(), *_SCOPE.split()}


def part_risks(move: Json) -> None:
    for risk in move.pop("risks", ()):
        move.setdefault(_RISK_KEYS.get(risk, _LATER_RISKS), []).append(risk)


def join_risks(document: Any) -> None:
    """Undoes `part_risks`. What is amiss is left for the plan's reader to say."""
    moves = document.get("moves") if isinstance(document, dict) else None
    for move in filter(
        lambda each: isinstance(each, dict), moves if isinstance(moves, list) else ()
    ):
        lists = [move.pop(key, []) for key in ("risks", "cautions", _LATER_RISKS)]
        move["risks"] = [r for each in lists for r in (each if isinstance(each, list) else [each])]


def part_settings(policy: Json) -> tuple[Json, Json]:
    """The policy as format 1 knows it, and the later settings that were taken out of it."""
    known, later = _parted(policy.get("resettle", {}), _SETTINGS)
    if not later:
        return policy, {}
    rest = {key: value for key, value in policy.items() if key != "resettle"}
    return rest | ({"resettle": known} if known else {}), later


def _parted(settings: Json, vocabulary: dict[str, Any]) -> tuple[Json, Json]:
    known: Json = {}
    later: Json = {}
    for key, value in settings.items():
        if inner := vocabulary.get(key):
            for name, item in value.items():
                (known if name in inner.split() else later).setdefault(key, {})[name] = item
        else:
            (known if key in vocabulary else later)[key] = value
    return known, later


def join_settings(policy: Json, later: object) -> Json:
    """Undoes `part_settings`. What is amiss in the result is for the policy's reader to say."""
    return _joined(policy, {"resettle": later}) if later else policy


def _joined(first: Json, second: Json) -> Json:
    joined = first | second
    for key in first.keys() & second.keys():
        if not (isinstance(first[key], dict) and isinstance(second[key], dict)):
            raise ValueError(f"{key} stands both under policy and under {LATER_SETTINGS}")
        joined[key] = _joined(first[key], second[key])
    return joined
