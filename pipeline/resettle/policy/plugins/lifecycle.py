"""The arguments of the plugins that select pods by age and state."""

from resettle.policy import rules
from resettle.policy.plugins.base import Plugin, exclusive
from resettle.policy.syntax.types import Attributes, Key, ListOf
from resettle.policy.syntax.value import Value


def _finish_lifetime(attributes: Attributes, place: Value) -> None:
    states = (*attributes.get("states", ()), *attributes.pop("phases", ()))
    attributes["states"] = tuple(dict.fromkeys(states))
    exclusive(attributes, "include_owner_kinds", "exclude_owner_kinds", place, "owner kinds")
    if rules.ConditionFilter() in attributes.get("conditions", ()):
        raise place.error("each of conditions needs at least one field")
    has_list = any(attributes.get(name) for name in ("states", "conditions", "exit_codes"))
    if "max_pod_lifetime_seconds" not in attributes and not has_list:
        raise place.error("needs one of maxPodLifeTimeSeconds, states, conditions and exitCodes")


def _finish_restarts(attributes: Attributes, place: Value) -> None:
    if "pod_restart_threshold" not in attributes:
        raise place.error("podRestartThreshold is required")


PLUGINS = (
    Plugin(
        rules.PodLifeTime,
        {
            "podStatusPhases": Key(
                "phases", ListOf(rules.STATES), "an older spelling; read as states"
            )
        },
        finish=_finish_lifetime,
        v1alpha1_group="podLifeTime",
    ),
    Plugin(rules.FailedPods, v1alpha1_group="failedPods"),
    Plugin(
        rules.TooManyRestarts,
        finish=_finish_restarts,
        restore=lambda given: {"pod_restart_threshold": given.get("pod_restart_threshold", 1)},
        v1alpha1_group="podsHavingTooManyRestarts",
    ),
)
