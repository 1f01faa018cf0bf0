"""DefaultEvictor's arguments."""

from resettle.policy.model import DEFAULT_PROTECTIONS, Evictor
from resettle.policy.syntax.declared import keys_of
from resettle.policy.syntax.kubernetes import FLAG, NAME
from resettle.policy.syntax.types import (
    Attributes,
    Choice,
    Json,
    Key,
    ListOf,
    Section,
    group,
    join,
    stated,
)
from resettle.policy.syntax.value import Value

NAME_OF_PLUGIN = "DefaultEvictor"
EXTRA_PROTECTIONS = ("PodsWithPVC", "PodsWithResourceClaims", "PodsWithoutPDB")

# Each of these, when true, inverts its protection's default.
LEGACY_FLAGS = {
    "evictLocalStoragePods": "PodsWithLocalStorage",
    "evictDaemonSetPods": "DaemonSetPods",
    "evictSystemCriticalPods": "SystemCriticalPods",
    "evictFailedBarePods": "FailedBarePods",
    "ignorePvcPods": "PodsWithPVC",
    "ignorePodsWithoutPDB": "PodsWithoutPDB",
}

_STORAGE_CLASSES = ListOf(Section({"name": Key("name", NAME, is_required=True)}))
ARGS = Section(
    {
        "podProtections": group(
            defaultDisabled=Key("disabled", ListOf(Choice(*DEFAULT_PROTECTIONS))),
            extraEnabled=Key("enabled", ListOf(Choice(*EXTRA_PROTECTIONS))),
            config=group(
                PodsWithPVC=group(protectedStorageClasses=Key("classes", _STORAGE_CLASSES))
            ),
        ),
        **{flag: Key(flag, FLAG) for flag in LEGACY_FLAGS},
        "noEvictionPolicy": Key("no_eviction_policy", Choice("Preferred", "Mandatory")),
        **keys_of(Evictor),
    },
    hints={"namespaces": "it belongs in the args of each plugin that evicts"},
)


def honours_misplaced(attributes: Attributes, place: Value) -> bool:
    """Out of its place, an argument may protect pods but never let more of them go."""
    if not _loosens(attributes):
        place.warn("belongs in DefaultEvictor's args; honoured as if it stood there")
        return True
    if "enabled" in attributes or "classes" in attributes:
        raise place.error("belongs in DefaultEvictor's args")
    place.warn("ignored: it lets more pods go, and belongs in DefaultEvictor's args")
    return False


def _loosens(attributes: Attributes) -> bool:
    return (
        any(attributes.get(flag) for flag in LEGACY_FLAGS if flag.startswith("evict"))
        or bool(attributes.get("disabled"))
        or attributes.get("node_fit") is False
        or attributes.get("no_eviction_policy") == "Preferred"
    )


def build(own: Attributes, shared: Attributes, place: Value) -> Evictor:
    """The evictor of a profile's own arguments, and of those at the policy's top level."""
    attributes = dict(own)
    for name, data in shared.items():
        if name in ("min_replicas", "min_pod_age_seconds"):
            attributes[name] = max(data, attributes.get(name, 0))
        elif name in LEGACY_FLAGS and attributes.get(name, data) != data:
            raise place.error(f"{name} is also set at the top level, differently; keep one")
        else:
            join(attributes, {name: data}, place)
    if "priority_threshold" in attributes and "priority_threshold_class" in attributes:
        raise place.error("give the priority threshold as a value or as a class name, not both")
    protections = _protections(attributes, place)
    classes = tuple(entry["name"] for entry in attributes.pop("classes", ()))
    if classes and "PodsWithPVC" not in protections:
        place.warn("protectedStorageClasses needs the protection PodsWithPVC; switched it on")
        protections.add("PodsWithPVC")
    has_threshold = {"priority_threshold", "priority_threshold_class"} & attributes.keys()
    if has_threshold and "SystemCriticalPods" not in protections:
        place.warn("the priority threshold still protects, though SystemCriticalPods is off")
    honor = attributes.pop("no_eviction_policy", None) != "Preferred"
    return Evictor(
        tuple(sorted(protections)), classes, honor_prefer_no_eviction=honor, **attributes
    )


def _protections(attributes: Attributes, place: Value) -> set[str]:
    """Takes the lists and flags out of `attributes`."""
    listed = {*attributes.pop("disabled", ()), *attributes.pop("enabled", ())}
    flagged = {name for flag, name in LEGACY_FLAGS.items() if attributes.pop(flag, False)}
    if listed and flagged:
        place.warn("podProtections is mixed with the older flags; followed both")
    return set(DEFAULT_PROTECTIONS) ^ (listed | flagged)


def write(evictor: Evictor) -> Json:
    attributes = stated(evictor) | {
        "no_eviction_policy": "Mandatory" if evictor.honor_prefer_no_eviction else "Preferred"
    }
    lists = {
        "disabled": [name for name in DEFAULT_PROTECTIONS if name not in evictor.protections],
        "enabled": [name for name in EXTRA_PROTECTIONS if name in evictor.protections],
        "classes": [{"name": name} for name in evictor.protected_storage_classes],
    }
    return ARGS.write(attributes | {name: items for name, items in lists.items() if items})
