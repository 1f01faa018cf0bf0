"""Which format a plan is written in.

An applier that reads only format 1 refuses format 2, and any policy key that it does not know,
but it passes over unknown keys elsewhere in plan.yaml. So a plan is of format 2 only where that
applier could not read it or would act wrongly on it. In format 1, the settings that it does not
know stand apart from the policy, under `laterSettings`.
"""

from typing import Any

from resettle.planfile.document import Plan
from resettle.refusal import Reason

NEWEST_FORMAT = 2
LATER_SETTINGS = "laterSettings"

Json = dict[str, Any]

# A reader refuses a word that it does not know under a key that it does. So each risk stands
# under the key that came with it.
_RISK_KEYS = {
    **dict.fromkeys(("only-replica", "no-budget", "stays-pending", "partly-evicted"), "risks"),
    **dict.fromkeys(("disk", "critical", "to-spot", "past-budget", "bystander"), "cautions"),
}
_LATER_RISKS = "laterRisks"

# All that follows is format 1's vocabulary, and never changes.
_REASONS = "protected unknown rollout vetoed cooldown budget cap no-gain no-place"
# Each key under `resettle:`, with the keys beneath it. None: they are the user's to name.
_SETTINGS: dict[str, str | None] = {
    "brake": "notReadyNodesPercent unexpectedPendingPods failures",
    "disposableVolumes": "memoryBacked annotated names",
    "evictionsPerWorkload": "atATime total",
    **dict.fromkeys(("certainMovesOnly", "controllers", "cooldown", "ignoredOptOuts")),
    **dict.fromkeys(("maintenanceWindows", "namespaceGroups", "planExpiry", "rules")),
    **dict.fromkeys(("schedulers", "vetoExpiry")),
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
_CONSTRAINT = (
    "namespace topologyKey maxSkew whenUnsatisfiable labelSelector matchLabelKeys minDomains "
    "nodeAffinityPolicy nodeTaintsPolicy"
)


def does_more_than_evict(plan: Plan) -> bool:
    """Whether an applier of format 1 would mistake what the plan asks for."""
    return bool(plan.cordons) or any(
        move.action != "evict" or "bystander" in move.risks for move in plan.moves
    )


def format_of(plan: Plan) -> int:
    """The oldest format that holds the plan."""
    plugins = (
        plugin
        for profile in plan.policy.get("profiles", ())
        for plugin in profile.get("pluginConfig", ())
    )
    is_first = (
        not does_more_than_evict(plan)
        and {one.reason for one in plan.blocked} <= set(map(Reason, _REASONS.split()))
        and all(_is_known(plugin["name"], plugin.get("args", {})) for plugin in plugins)
    )
    return 1 if is_first else NEWEST_FORMAT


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
    known: Json = {}
    later: Json = {}
    for key, value in policy.get("resettle", {}).items():
        if inner := _SETTINGS.get(key):
            for name, item in value.items():
                (known if name in inner.split() else later).setdefault(key, {})[name] = item
        else:
            (known if key in _SETTINGS else later)[key] = value
    if not later:
        return policy, {}
    rest = {key: value for key, value in policy.items() if key != "resettle"}
    return rest | ({"resettle": known} if known else {}), later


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


def _is_known(plugin: str, arguments: Json) -> bool:
    constraints = arguments.get("constraints", ()) if plugin == "TopologySpreadConstraint" else ()
    return (
        plugin in _ARGUMENTS
        and arguments.keys() <= {*_ARGUMENTS[plugin].split(), *_SCOPE.split()}
        and all(one.keys() <= set(_CONSTRAINT.split()) for one in constraints)
        and all(one.get("namespace", "*") != "*" for one in constraints)
    )
