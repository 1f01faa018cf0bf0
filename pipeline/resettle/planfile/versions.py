"""Which format a plan is written in.

A released applier refuses a later format, and any policy key that it does not know, but it passes
over unknown keys elsewhere in plan.yaml. So a plan is of the oldest format whose applier can read
it and would act on it rightly. In format 1, the settings that came with format 2 stand apart from
the policy, under `laterSettings`.
"""

import copy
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

# What came after format 1. A test holds every key of the policy to this, or to an older format.
_REASONS_OF_2 = ("outage", "downtime")
_SETTINGS_OF_2 = ("outage", "surge", "downtime", "moveBystanders", "pace")
_FORMAT_OF_KEY = {
    "ConsolidateNodes": 2,
    **dict.fromkeys(("MakeRoomForPendingPods", "ConsolidateNodes.survive"), 3),
    **dict.fromkeys(("ConsolidateNodes.minNodeAge", "ConsolidateNodes.leaveRunningJobs"), 3),
    **dict.fromkeys(("drainPolicy", "drain", "prices", "steer", "toSpot", "autoMerge"), 3),
    **dict.fromkeys(("namespaceGroupLabel", "surge.settle", "disposableVolumes.ephemeral"), 3),
}


def format_of_actions(plan: Plan) -> int:
    """The oldest format whose applier would not mistake what the plan asks for."""
    # One of format 2 would neither steer, nor wait for a load balancer.
    if plan.until_empty or any(one.steering or "load-balancer" in one.risks for one in plan.moves):
        return 3
    is_plain = all(move.action == "evict" and "bystander" not in move.risks for move in plan.moves)
    return 1 if is_plain and not plan.cordons else 2


def does_more_than_evict(plan: Plan) -> bool:
    return format_of_actions(plan) > 1


def format_of(plan: Plan) -> int:
    """The oldest format that holds the plan."""
    reasons = (2 for one in plan.blocked if one.reason in _REASONS_OF_2)
    # An applier of format 2 judges every emptied node by the first profile that consolidates.
    first = next((p.get("name") for p in plan.policy.get("profiles", ()) if _consolidates(p)), None)
    cordons = (3 for cordon in plan.cordons if cordon.profile not in (None, first))
    return max((format_of_actions(plan), *reasons, *cordons, *_formats_in(plan.policy)))


def _consolidates(profile: Json) -> bool:
    return any(plugin["name"] == "ConsolidateNodes" for plugin in profile.get("pluginConfig", ()))


def _formats_in(policy: Json) -> Iterator[int]:
    profiles = policy.get("profiles", ())
    plugins = [
        (p["name"], p.get("args", {})) for one in profiles for p in one.get("pluginConfig", ())
    ]
    for name, value in (*policy.get("resettle", {}).items(), *plugins):
        inner = (f"{name}.{key}" for key in (value if isinstance(value, dict) else ()))
        yield from (_FORMAT_OF_KEY.get(key, 1) for key in (name, *inner))
        for one in value.get("constraints", ()) if name == "TopologySpreadConstraint" else ():
            yield 1 if "namespace" in one and "maxSkewPercent" not in one else 2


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
    known = copy.deepcopy(policy.get("resettle", {}))
    later = {key: known.pop(key) for key in _SETTINGS_OF_2 if key in known}
    if "ofDeployments" in (volumes := known.get("disposableVolumes", {})):
        later["disposableVolumes"] = {"ofDeployments": volumes.pop("ofDeployments")}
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
