"""From a KubeSchedulerConfiguration, bare or in a ConfigMap, to the model."""

from pathlib import Path

from resettle.errors import InputError
from resettle.policy.loading import wrappers
from resettle.policy.ready import file_or_ready
from resettle.policy.scheduler.args import PLUGIN_ARGS, read_args
from resettle.policy.scheduler.model import DEFAULT_WEIGHTS, SchedulerConfig, SchedulerProfile
from resettle.policy.syntax.kubernetes import NAME
from resettle.policy.syntax.types import Attributes, Key, ListOf, Number, Section, Unread
from resettle.policy.syntax.value import Value, Warn, documents

_KIND = "KubeSchedulerConfiguration"
_FILTERS = (
    *("NodeUnschedulable", "NodeName", "TaintToleration", "NodeAffinity", "NodePorts"),
    *("NodeResourcesFit", "VolumeRestrictions", "NodeVolumeLimits", "VolumeBinding"),
    *("VolumeZone", "PodTopologySpread", "InterPodAffinity", "DynamicResources"),
)
_DEFAULT_PLUGINS = {
    *_FILTERS,
    *DEFAULT_WEIGHTS,
    *("SchedulingGates", "PrioritySort", "DefaultPreemption", "DefaultBinder"),
    *("EBSLimits", "GCEPDLimits", "AzureDiskLimits", "CinderLimits"),  # of older releases
    # Of later ones. A pod that these bear on is blocked for what its own spec asks.
    *("NodeDeclaredFeatures", "GangScheduling", "TopologyPlacementGenerator", "PodGroupPodsCount"),
    "DeferredPodScheduling",  # for the resizing of pods that have a node already
}
_POINTS = (
    *("multiPoint", "preEnqueue", "queueSort", "preFilter", "filter", "postFilter"),
    *("preScore", "score", "reserve", "permit", "preBind", "bind", "postBind"),
)
# These run only for a pod group, whose members are never moved.
_GROUP_POINTS = ("placementGenerate", "placementScore", "podGroupPostFilter")
_NO_BEARING = (
    *("apiVersion", "kind", "metadata", "parallelism", "leaderElection", "clientConnection"),
    *("enableProfiling", "enableContentionProfiling", "healthzBindAddress", "metricsBindAddress"),
    *("podInitialBackoffSeconds", "podMaxBackoffSeconds", "delayCacheUntilActive"),
)

_SAMPLE = {"percentageOfNodesToScore": Key("percentage_of_nodes_to_score", Number(0, 100))}
_NAMED = {"name": Key("name", NAME, is_required=True)}
_PLUGINS = ListOf(Section(_NAMED | {"weight": Key("weight", Number())}))
_SWITCHES = Section({"enabled": Key("enabled", _PLUGINS), "disabled": Key("disabled", _PLUGINS)})
_PROFILE = Section(
    {
        "schedulerName": Key("name", NAME),
        "plugins": Key(
            "points",
            Section({point: Key(point, _SWITCHES) for point in (*_POINTS, *_GROUP_POINTS)}),
        ),
        "pluginConfig": Key("config", ListOf(Section(_NAMED | {"args": Key("args", Unread())}))),
    }
    | _SAMPLE
)
_MAPPINGS = ListOf(Unread({"type": "object"}))
_CONFIGURATION = Section(
    {"profiles": Key("profiles", _MAPPINGS), "extenders": Key("extenders", _MAPPINGS)}
    | _SAMPLE
    | dict.fromkeys(_NO_BEARING, Key("", Unread()))
)


def load_scheduler_config(path: Path | None, warn: Warn) -> SchedulerConfig | None:
    """The configuration in the file at `path`, or the ready one of that name, if any is given."""
    return read_configuration(file_or_ready(path, "schedulers"), warn) if path else None


def read_configuration(path: Path, warn: Warn) -> SchedulerConfig:
    contents = documents(path, warn)
    found = wrappers.find_kind(_KIND, contents)
    if len(found) != 1:
        is_older = not found and wrappers.find_kind("Policy", contents)
        hint = "; an old scheduler Policy goes to --policy" if is_older else ""
        raise InputError(f"{path}: holds {len(found)} of kind {_KIND}; expected one{hint}")
    shared = _CONFIGURATION.read(found[0])
    has_extenders = bool(shared.pop("extenders", ()))
    listed = [(_PROFILE.read(value), value) for value in shared.pop("profiles", ())]
    profiles: dict[str, SchedulerProfile] = {}
    for given, place in listed or [({}, found[0])]:
        profile = _profile(shared | given, has_extenders, place)
        if profiles.setdefault(profile.name, profile) is not profile:
            raise place.error(f"a second profile is named {profile.name}")
        if profile.unmodelled:
            place.warn(f"pods of {profile.name} will not be moved: {profile.unmodelled}")
    return SchedulerConfig(tuple(profiles.values()))


def _profile(attributes: Attributes, has_extenders: bool, place: Value) -> SchedulerProfile:
    points = attributes.pop("points", {})
    for entry in attributes.pop("config", ()):
        name = entry["name"]
        if name in PLUGIN_ARGS and "args" in entry:
            attributes |= read_args(name, entry["args"])
        elif name not in _DEFAULT_PLUGINS and name not in _enabled_anywhere(points):
            place.warn(f"ignored the arguments of {name}, which is not enabled")
    if off := sorted(set(_FILTERS) - _active(points, "filter").keys()):
        place.warn(f"fit is still proved with the disabled filters {', '.join(off)}")
    scoring = _active(points, "score")
    weights = {name: scoring[name] for name in DEFAULT_WEIGHTS if name in scoring}
    if why := _why_unmodelled(points, has_extenders):
        attributes["unmodelled"] = why
    return SchedulerProfile(
        attributes.pop("name", "default-scheduler"),
        weights=None if weights == DEFAULT_WEIGHTS else weights,
        preempts="DefaultPreemption" in _active(points, "postFilter"),
        **attributes,
    )


def _enabled_anywhere(points: Attributes) -> set[str]:
    return {plugin["name"] for each in points.values() for plugin in each.get("enabled", ())}


def _active(points: Attributes, point: str) -> dict[str, int]:
    """The plugins on at `point`, with weights: the defaults, then multiPoint, then its own."""
    active = {name: DEFAULT_WEIGHTS.get(name, 1) for name in _DEFAULT_PLUGINS}
    for switches in (points.get("multiPoint", {}), points.get(point, {})):
        disabled = {plugin["name"] for plugin in switches.get("disabled", ())}
        active = {name: weight for name, weight in active.items() if not {name, "*"} & disabled}
        # Naming a plugin replaces its default entry, so without a weight it weighs 1.
        active |= {each["name"]: each.get("weight") or 1 for each in switches.get("enabled", ())}
    return active


def _why_unmodelled(points: Attributes, has_extenders: bool) -> str | None:
    if has_extenders:
        return "the scheduler calls an extender"
    for_one_pod = {point: points[point] for point in points.keys() & _POINTS}
    if foreign := sorted(_enabled_anywhere(for_one_pod) - _DEFAULT_PLUGINS):
        return f"the scheduler runs plugins that resettle does not know: {', '.join(foreign)}"
    return None
