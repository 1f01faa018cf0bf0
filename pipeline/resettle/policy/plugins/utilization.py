"""The arguments of LowNodeUtilization and HighNodeUtilization."""

import re
from typing import Any

from resettle.policy import rules
from resettle.policy.plugins.base import Plugin
from resettle.policy.syntax.kubernetes import FLAG, NAMESPACES, PERCENT, SCOPE
from resettle.policy.syntax.selector_text import LABEL_KEY
from resettle.policy.syntax.types import (
    Attributes,
    Choice,
    Key,
    ListOf,
    MapOf,
    Text,
    group,
    ignored,
    join,
)
from resettle.policy.syntax.value import Value

SOURCES = Choice("KubernetesMetrics", "Prometheus")
_METRIC = "MetricResource"
_RESOURCES = ("cpu", "memory", "pods", "ephemeral-storage", _METRIC)
_MODE = "OnlyThresholdingResources"


class _Thresholds(MapOf):
    def read(self, value: Value) -> dict[str, Any]:
        thresholds: dict[str, Any] = {}
        for word, item in value.entries().items():
            is_extended = "/" in word or word.startswith(("hugepages-", "attachable-volumes-"))
            is_valid = is_extended and re.fullmatch(LABEL_KEY, word)
            resource = word if is_valid else item.spelling(word, _RESOURCES, "resource")
            join(thresholds, {resource: self.item.read(item)}, item)
        return dict(sorted(thresholds.items()))


def _require(attributes: Attributes, attribute: str, key: str, place: Value) -> dict[str, float]:
    if not attributes.get(attribute):
        raise place.error(f"{key} is required, such as {{cpu: 20, memory: 20}}")
    thresholds: dict[str, float] = attributes[attribute]
    return thresholds


def _finish_low(attributes: Attributes, place: Value) -> None:
    low = _require(attributes, "thresholds", "thresholds", place)
    high = _require(attributes, "target_thresholds", "targetThresholds", place)
    if odd := sorted(low.keys() ^ high.keys()):
        raise place.error(f"{odd[0]} must be in both thresholds and targetThresholds")
    for resource in low:
        if low[resource] > high[resource] and not attributes.get("use_deviation_thresholds"):
            raise place.error(f"thresholds.{resource} is above targetThresholds.{resource}")
    _finish_metrics(attributes, place)


def _finish_metrics(attributes: Attributes, place: Value) -> None:
    if attributes.pop("metrics_server", False):
        join(attributes, {"metrics_source": "KubernetesMetrics"}, place)
    if "prometheus_query" in attributes:
        if "metrics_source" not in attributes:
            place.warn("metricsUtilization.source is missing; took Prometheus")
        if attributes.setdefault("metrics_source", "Prometheus") != "Prometheus":
            raise place.error("metricsUtilization.prometheus needs the source Prometheus")
    if attributes.get("metrics_source") == "Prometheus":
        if not attributes.get("prometheus_query", "").strip():
            raise place.error("the source Prometheus needs metricsUtilization.prometheus.query")
        if list(attributes["thresholds"]) != [_METRIC]:
            raise place.error(f"with the source Prometheus, {_METRIC} is the only threshold")
    elif _METRIC in attributes["thresholds"]:
        raise place.error(f"{_METRIC} needs metricsUtilization with the source Prometheus")


def _finish_high(attributes: Attributes, place: Value) -> None:
    if _METRIC in _require(attributes, "thresholds", "thresholds", place):
        raise place.error(f"{_METRIC} is for LowNodeUtilization only")
    attributes["only_thresholding_resources"] = bool(attributes.pop("modes", ()))


_SHARED = {"thresholds": Key("thresholds", _Thresholds(PERCENT))}
_SCOPE = {
    "evictableNamespaces": Key(None, NAMESPACES),
    "namespaces": Key(None, NAMESPACES, "read as evictableNamespaces"),
    "labelSelector": SCOPE["labelSelector"],
}
_GROUP = "nodeResourceUtilizationThresholds"

PLUGINS = (
    Plugin(
        rules.LowUtilization,
        _SHARED
        | {
            "targetThresholds": Key("target_thresholds", _Thresholds(PERCENT)),
            "metricsUtilization": group(
                source=Key("metrics_source", SOURCES),
                metricsServer=Key("metrics_server", FLAG),
                prometheus=group(query=Key("prometheus_query", Text())),
            ),
        },
        point="balance",
        scope=_SCOPE,
        finish=_finish_low,
        v1alpha1_group=_GROUP,
    ),
    Plugin(
        rules.HighUtilization,
        _SHARED
        | {
            "evictionModes": Key("modes", ListOf(Choice(_MODE))),
            "targetThresholds": ignored("only LowNodeUtilization has it"),
            "useDeviationThresholds": ignored("only LowNodeUtilization has it"),
        },
        point="balance",
        scope=_SCOPE,
        finish=_finish_high,
        restore=lambda given: {"modes": [_MODE]} if "only_thresholding_resources" in given else {},
        v1alpha1_group=_GROUP,
    ),
)
