"""The `strategies` of a descheduler/v1alpha1 policy. Each becomes a profile."""

from dataclasses import replace

from resettle.policy import rules
from resettle.policy.model import PRIORITY, Profile
from resettle.policy.plugins import evictor
from resettle.policy.plugins.base import HINTS, HONOURED, Plugin
from resettle.policy.plugins.registry import PLUGINS
from resettle.policy.syntax.kubernetes import FLAG, NAME, SCOPE
from resettle.policy.syntax.types import Attributes, Key, Section, Unread, ignored
from resettle.policy.syntax.value import Value, folded

_STRATEGY = Section(
    {
        "enabled": Key("enabled", FLAG),
        "params": Key("params", Unread()),
        "weight": ignored("strategies have no weights"),
    },
    dict.fromkeys([*HINTS, "args"], "a strategy's arguments belong under params"),
)
_EVICTOR_PARAMS = {
    "thresholdPriority": Key("priority_threshold", PRIORITY),
    "thresholdPriorityClassName": Key("priority_threshold_class", NAME),
    "nodeFit": Key("node_fit", FLAG),
}
_AT_HOME_HERE = ("includeSoftConstraints", "podStatusPhases")

# What the Helm chart switches on by itself, with the arguments that it supplies.
_RESOURCES = ("cpu", "memory", "pods")
CHART_DEFAULTS: dict[str, Attributes] = {
    rules.Duplicates.plugin: {},
    rules.NodeAffinity.plugin: {},
    rules.NodeTaints.plugin: {},
    rules.PodAntiAffinity.plugin: {},
    rules.TopologySpread.plugin: {},
    rules.TooManyRestarts.plugin: {"pod_restart_threshold": 100, "including_init_containers": True},
    rules.LowUtilization.plugin: {
        "thresholds": dict.fromkeys(_RESOURCES, 20.0),
        "target_thresholds": dict.fromkeys(_RESOURCES, 50.0),
    },
}


def read_strategies(value: Value, shared: Attributes, is_helm: bool) -> list[Profile]:
    """`shared` holds evictor arguments from the policy's top level."""
    profiles = []
    for word, entry in value.entries().items():
        parts = _STRATEGY.read(entry)
        if parts.get("enabled") is False and folded(word) not in map(folded, PLUGINS):
            entry.warn("ignored: an unknown strategy, but disabled")
            continue
        plugin = PLUGINS[entry.spelling(word, PLUGINS, "strategy")]
        from_chart = CHART_DEFAULTS.get(plugin.name) if is_helm else None
        if "enabled" not in parts:
            outcome = "it does not run" if from_chart is None else "it runs, as in the chart"
            entry.warn(f"enabled is missing; {outcome}")
        if parts.get("enabled", from_chart is not None):
            profiles.append(_profile(plugin, parts.get("params"), entry, shared, from_chart or {}))
    if is_helm:
        # A null deletes the chart's default, so it names the strategy too.
        named = {folded(key.text) for key, _ in value.node.pairs or ()}
        if unnamed := [name for name in CHART_DEFAULTS if folded(name) not in named]:
            value.warn(f"the chart would add {', '.join(unnamed)}; only those named here run")
    return profiles


def _profile(
    plugin: Plugin, params: Value | None, entry: Value, shared: Attributes, from_chart: Attributes
) -> Profile:
    attributes = _params(plugin).read(params) if params else {}
    if from_chart.keys() - attributes.keys():
        entry.warn("took the params that are missing here from the chart's defaults")
    own = {
        key.attribute: attributes.pop(key.attribute)
        for key in _EVICTOR_PARAMS.values()
        if key.attribute in attributes
    }
    strategy = plugin.build(from_chart | attributes, entry)
    return Profile(
        f"strategy-{plugin.name}-profile", evictor.build(own, shared, entry), (strategy,)
    )


def _params(plugin: Plugin) -> Section:
    own = {
        name: replace(key, warning=None) if name in _AT_HOME_HERE else key
        for name, key in plugin.keys.items()
    }
    keys = own | plugin.scope | SCOPE | _EVICTOR_PARAMS
    if plugin.v1alpha1_group:
        misplaced = {
            name: replace(key, warning=f"belongs directly under params; {HONOURED}")
            for name, key in (SCOPE | _EVICTOR_PARAMS).items()
        }
        keys[plugin.v1alpha1_group] = Key(None, Section(own | misplaced))
    return Section(keys, dict.fromkeys(HINTS, "it belongs at the policy's top level"))
