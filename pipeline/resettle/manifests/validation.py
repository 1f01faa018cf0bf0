"""Refusing what the API server would refuse, with the line: a field that would otherwise be
dropped in silence could turn "does not fit" into "fits".

Names and types of fields come from the models of the Kubernetes client.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

from kubernetes.client import models

from resettle.errors import InputError
from resettle.manifests.reading import Manifest
from resettle.manifests.recognition import field_of, refuse_placeholder
from resettle.policy.syntax.value import Value, quoted, suggestion
from resettle.quantities import parse_milli

_UNREAD = ("status", "managedFields")
_QUANTITIES = (
    *("requests", "limits", "overhead", "sizeLimit", "divisor", "hard", "podFixed", "capacity"),
    *("min", "max", "default", "defaultRequest", "maxLimitRequestRatio"),
)
# Elsewhere, as in arguments and annotations, braces may be meant for the program.
_PLACED_BY = (
    *("labels", "matchLabels", "nodeSelector", "values", "key", "topologyKey"),
    *("priorityClassName", "schedulerName", "claimName", "nodeName"),
)
_POLICIES = ("Honor", "Ignore")
_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
_CHOICES = {
    "V1DeploymentStrategy.type": ("RollingUpdate", "Recreate"),
    "V1StatefulSetUpdateStrategy.type": ("RollingUpdate", "OnDelete", "Recreate"),
    "V1DaemonSetUpdateStrategy.type": ("RollingUpdate", "OnDelete"),
    "V1StatefulSetSpec.podManagementPolicy": ("OrderedReady", "Parallel"),
    "V1LabelSelectorRequirement.operator": _OPERATORS,
    "V1NodeSelectorRequirement.operator": (*_OPERATORS, "Gt", "Lt"),
    "V1Toleration.operator": ("Equal", "Exists", "Gt", "Lt"),
    "V1Toleration.effect": ("NoSchedule", "PreferNoSchedule", "NoExecute"),
    "V1TopologySpreadConstraint.whenUnsatisfiable": ("DoNotSchedule", "ScheduleAnyway"),
    "V1TopologySpreadConstraint.nodeAffinityPolicy": _POLICIES,
    "V1TopologySpreadConstraint.nodeTaintsPolicy": _POLICIES,
    "V1StorageClass.volumeBindingMode": ("Immediate", "WaitForFirstConsumer"),
    "V1PodSpec.restartPolicy": ("Always", "OnFailure", "Never"),
    "V1PodSpec.preemptionPolicy": ("PreemptLowerPriority", "Never"),
    "V1PodDisruptionBudgetSpec.unhealthyPodEvictionPolicy": ("IfHealthyBudget", "AlwaysAllow"),
}
_REQUIRED = {
    "V1Container": ("name", "image"),
    "V1TopologySpreadConstraint": ("maxSkew", "topologyKey", "whenUnsatisfiable"),
    "V1PodAffinityTerm": ("topologyKey",),
    "V1LabelSelectorRequirement": ("key", "operator"),
    "V1NodeSelectorRequirement": ("key", "operator"),
}
_LEAST = {"replicas": 0, "partition": 0, "maxSkew": 1, "minDomains": 1, "maxReplicas": 1}
_COUNTS = ("maxSurge", "maxUnavailable", "minAvailable")


def validated(manifest: Manifest) -> dict[str, Any]:
    """The object as plain data, without nulls and its status."""
    kind, version = manifest.kind.name, manifest.nearest("apiVersion").node.text
    if kind == "Rollout":
        return _rollout(manifest)
    if not hasattr(models, f"V1{kind}"):  # a custom resource, whose schema is not known here
        plain: dict[str, Any] = manifest.value.without(*_UNREAD).node.plain()
        return plain
    model = f"V2{kind}" if version.startswith("autoscaling/v2") else f"V1{kind}"
    fields: dict[str, Any] = _object(manifest.value, model)
    return fields


def _rollout(manifest: Manifest) -> dict[str, Any]:
    """Only what an Argo Rollout has in common with a Deployment."""
    spec = manifest.nearest("spec")
    own = [key for key in _fields(spec) if key not in ("replicas", "selector", "template")]
    return {
        "metadata": _object(manifest.nearest("metadata"), "V1ObjectMeta"),
        "spec": _object(spec.without(*own), "V1DeploymentSpec"),
    }


def _misshapen(value: Value, expected: str) -> InputError:
    """Text that stands in the wrong place is not shown: it may be an argument, or NAME=secret."""
    if value.is_list or value.is_mapping:
        return value.mismatch(expected)
    return value.error(f"expected {expected}, found a single value")


def _checked(value: Value, kind: str, key: str) -> Any:
    """`kind` is a type as the client spells it, and `key` the field that holds the value."""
    if inner := re.fullmatch(r"[Ll]ist\[(.+)\]", kind):
        if not value.is_list:
            raise _misshapen(value, "a list")
        return [_checked(each, inner[1], key) for each in value.elements() if not each.node.is_null]
    if inner := re.fullmatch(r"[Dd]ict[\[(]str, (.+)[\])]", kind):
        return {name: _checked(each, inner[1], key) for name, each in _fields(value).items()}
    if hasattr(models, kind):
        return _object(value, kind)
    if value.is_list or value.is_mapping:
        raise value.mismatch("a single value")
    if key in _QUANTITIES or key in _COUNTS or key in _PLACED_BY or kind in ("int", "bool"):
        refuse_placeholder(value)
    if key in _QUANTITIES or key in _COUNTS:
        return _quantity(value) if key in _QUANTITIES else _count(value)
    if key == "image" and "{{" in value.node.text:
        refuse_placeholder(value)
    return _scalar(value, kind, key)


def _fields(value: Value) -> dict[str, Value]:
    if not value.is_mapping:
        raise _misshapen(value, "a mapping")
    return {key: each for key, each in dict(value.all_children()).items() if not each.node.is_null}


@cache
def _types_of_fields(name: str) -> dict[str, str]:
    model = getattr(models, name)
    return {key: model.openapi_types[attribute] for attribute, key in model.attribute_map.items()}


def _object(value: Value, name: str) -> dict[str, Any]:
    kinds, found = _types_of_fields(name), {}
    for key, each in _fields(value).items():
        if key not in kinds:
            # In `{value: pass,word}` or `- NAME=secret:`, part of a value has become a key.
            is_shown = re.fullmatch(r"[\w./-]+", key) and name != "V1EnvVar"
            place = each if is_shown else replace(each, path=value.path)
            raise place.error(f"unknown field; {suggestion(key, kinds)}")
        if key not in _UNREAD:
            found[key] = _checked(each, kinds[key], key)
        if (choices := _CHOICES.get(f"{name}.{key}")) and found[key] not in ("", *choices):
            raise each.error(
                f"unknown value {quoted(found[key])}; {suggestion(found[key], choices)}"
            )
    for key in _REQUIRED.get(name, ()):
        if found.get(key) in (None, ""):
            raise value.error(f"`{key}` is missing")
    if rule := _RULES.get(name):
        rule(value, found)
    return found


def _scalar(value: Value, kind: str, key: str) -> object:
    given, text = value.node.scalar, value.node.text
    if kind in ("bool", "int") and value.node.is_quoted:
        raise value.mismatch(f"{'a number' if kind == 'int' else 'true or false'} without quotes")
    if kind == "bool":
        if text in ("y", "Y", "n", "N"):  # as kubectl reads YAML
            return text in "yY"
        if not isinstance(given, bool):
            raise value.mismatch("true or false")
    if kind == "int":
        number = _integer(value)
        if key in _LEAST and not _LEAST[key] <= number < 2**31:
            raise value.mismatch(f"a number from {_LEAST[key]} to {2**31 - 1}")
        return number
    if kind == "str" and not isinstance(given, str):
        raise value.error("must be text; put it in quotes")  # not shown, as it may be a password
    return given


def _integer(value: Value) -> int:
    """Go also reads 0o644 and 1e+06 as numbers, and Helm prints them so."""
    given, text = value.node.scalar, value.node.text
    if type(given) is int:
        return given
    if re.fullmatch(r"0o[0-7]{1,11}", text):
        return int(text, 8)
    if re.fullmatch(r"-?\d{1,19}(\.\d+)?(e\+?\d\d?)?", text, re.ASCII) and float(text).is_integer():
        return int(float(text))
    raise value.mismatch("a whole number")


def _quantity(value: Value) -> str:
    try:
        if parse_milli(value.node.text) >= 0:
            return value.node.text
    except ValueError as error:
        raise value.error(str(error)) from error
    raise value.mismatch("0 or more")


def _count(value: Value) -> str:
    if not re.fullmatch(r"\d{1,9}%?", value.node.text, re.ASCII):
        raise value.mismatch("a count, or a percentage such as 25%")
    if value.node.is_quoted and value.node.text.isdigit():
        raise value.mismatch("a count without quotes, or a percentage such as 25%")
    return value.node.text


def _requests_within_limits(value: Value, given: dict[str, Any]) -> None:
    for resource, limit in given.get("limits", {}).items():
        if parse_milli(given.get("requests", {}).get(resource, 0)) > parse_milli(limit):
            asked = field_of(value, "requests", resource) or value
            raise asked.error(f"is above its limit of {limit}")


def _is_zero(amount: str) -> bool:
    return not amount.strip("0%")


def _within_all(value: Value, given: dict[str, Any], *keys: str) -> None:
    for key in keys:
        if given.get(key, "").endswith("%") and int(given[key][:-1]) > 100:
            raise (field_of(value, key) or value).mismatch("at most 100%")


def _strategy(value: Value, given: dict[str, Any]) -> None:
    """Of a Deployment or a StatefulSet."""
    if "rollingUpdate" in given and given.get("type") in ("Recreate", "OnDelete"):
        raise (field_of(value, "rollingUpdate") or value).error(
            f"the API server refuses this beside the type {given['type']}; set it to null"
        )


def _deployment_can_roll(value: Value, given: dict[str, Any]) -> None:
    _within_all(value, given, "maxUnavailable")
    if all(_is_zero(given.get(key, "25%")) for key in ("maxSurge", "maxUnavailable")):
        raise value.error("maxSurge and maxUnavailable cannot both be 0")


def _daemon_set_can_roll(value: Value, given: dict[str, Any]) -> None:
    written, amounts = field_of(value, "rollingUpdate"), given.get("rollingUpdate", {})
    if written is None or given.get("type") == "OnDelete":
        return
    _within_all(written, amounts, "maxSurge", "maxUnavailable")
    has_no_surge = _is_zero(amounts.get("maxSurge", "0"))
    if has_no_surge == _is_zero(amounts.get("maxUnavailable", "1")):
        raise written.error(
            "maxSurge and maxUnavailable cannot both be 0"
            if has_no_surge
            else "a DaemonSet with a maxSurge needs maxUnavailable: 0, and its default is 1"
        )


def _restarts(*allowed: str) -> Callable[[Value, dict[str, Any]], None]:
    def rule(value: Value, _: dict[str, Any]) -> None:
        policy = field_of(value, "template", "spec", "restartPolicy")
        if policy and policy.node.text not in ("", *allowed):
            raise policy.mismatch(" or ".join(allowed))

    return rule


def _one_limit(value: Value, given: dict[str, Any]) -> None:
    _within_all(value, given, "minAvailable", "maxUnavailable")
    if "minAvailable" in given and "maxUnavailable" in given:
        raise value.error("give minAvailable or maxUnavailable, not both")


_RULES = {
    "V1ResourceRequirements": _requests_within_limits,
    "V1DeploymentStrategy": _strategy,
    "V1StatefulSetUpdateStrategy": _strategy,
    "V1RollingUpdateDeployment": _deployment_can_roll,
    "V1DaemonSetUpdateStrategy": _daemon_set_can_roll,
    "V1JobSpec": _restarts("OnFailure", "Never"),
    **{
        f"V1{kind}Spec": _restarts("Always")
        for kind in ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet")
    },
    "V1PodDisruptionBudgetSpec": _one_limit,
}
