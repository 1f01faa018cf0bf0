"""Kubernetes' own types, which several parts of a policy share."""

import re
from typing import Any

from resettle.policy.syntax import durations
from resettle.policy.syntax.selector_text import (
    DNS_LABEL,
    LABEL_KEY,
    LABEL_VALUE,
    format_selector,
    parse_selector,
    selector_of,
)
from resettle.policy.syntax.types import (
    Choice,
    Flag,
    Json,
    Key,
    ListOf,
    MapOf,
    Number,
    Parsed,
    Record,
    Section,
    Text,
    ValueType,
)
from resettle.policy.syntax.value import Value
from resettle.selectors import Requirement, Selector

FLAG = Flag()
COUNT = Number()
SECONDS = Number(0, durations.MAX_SECONDS)
PERCENT = Number(0, 100, is_whole=False)
DURATION = Parsed(durations.parse_duration, durations.format_duration, durations.PATTERN)
POSITIVE_DURATION = Parsed(durations.parse_positive, durations.format_duration, durations.PATTERN)
NAME = Text("a name", r"[^\s,{}$\x00-\x1f]+")
NAMES = ListOf(NAME)
KINDS = ListOf(Text("a kind such as Job", r"[A-Za-z][A-Za-z0-9]*"))
NAMESPACE = Text("a namespace's exact name", DNS_LABEL)
LABEL = Text("a label key", LABEL_KEY)
TAINT = Text("a taint as key or key=value", rf"{LABEL_KEY}(?:={LABEL_VALUE})?")
WHEN_UNSATISFIABLE = Choice("DoNotSchedule", "ScheduleAnyway")

_VALUE = Text("a label value", LABEL_VALUE)


class Expression(Record):
    """One of `matchExpressions`."""

    def __init__(self, *further_operators: str) -> None:
        operators = Choice("In", "NotIn", "Exists", "DoesNotExist", *further_operators)
        super().__init__(
            Requirement,
            key=Key("key", LABEL, is_required=True),
            operator=Key("operator", operators, is_required=True),
            values=Key("values", ListOf(Text() if further_operators else _VALUE)),
        )

    def read(self, value: Value) -> Requirement:
        requirement: Requirement = super().read(value)
        takes_values = requirement.operator not in ("Exists", "DoesNotExist")
        if takes_values != bool(requirement.values):
            verb = "needs" if takes_values else "takes no"
            raise value.error(f"the operator {requirement.operator} {verb} values")
        return requirement


class _Labels(MapOf):
    def read(self, value: Value) -> dict[str, Any]:
        for key, item in value.children():
            if not re.fullmatch(LABEL_KEY, key):
                raise item.error("not a valid label key")
        # Go decodes a null label value as the empty string; dropping it would widen the selector.
        return {key.text: "" for key, _ in value.node.pairs or ()} | super().read(value)


_LABELS = _Labels(_VALUE)


def _equalities(labels: dict[str, str]) -> list[Requirement]:
    return [Requirement(key, "In", (value,)) for key, value in labels.items()]


class _LabelSelector(ValueType):
    _section = Section(
        {
            "matchLabels": Key("labels", _LABELS),
            "matchExpressions": Key("expressions", ListOf(Expression())),
        }
    )

    def read(self, value: Value) -> Selector:
        parts = self._section.read(value)
        return selector_of([*_equalities(parts.get("labels", {})), *parts.get("expressions", ())])

    def write(self, data: Selector) -> Json:
        labels: dict[str, str] = {}
        expressions = []
        for each in data:
            if each.operator == "In" and len(each.values) == 1 and each.key not in labels:
                labels[each.key] = each.values[0]
            else:
                expressions.append(each)
        parts = {"labels": labels, "expressions": expressions}
        return self._section.write({name: part for name, part in parts.items() if part})

    def schema(self) -> Json:
        return self._section.schema()


class _SelectorText(Parsed):
    def read(self, value: Value) -> Any:
        if not value.is_mapping:
            return super().read(value)
        selector = selector_of(_equalities(_LABELS.read(value)))
        value.warn(f"expected a string; read as {format_selector(selector)!r}")
        return selector


LABEL_SELECTOR = _LabelSelector()
SELECTOR_TEXT = _SelectorText(parse_selector, format_selector)

NAMESPACES = Section(
    {
        "include": Key("include_namespaces", ListOf(NAMESPACE)),
        "exclude": Key("exclude_namespaces", ListOf(NAMESPACE)),
    }
)
SCOPE = {
    "namespaces": Key(None, NAMESPACES),
    "labelSelector": Key("label_selector", LABEL_SELECTOR),
}
SPREAD_CONSTRAINT = {
    "topologyKey": Key("topology_key", LABEL, is_required=True),
    "maxSkew": Key("max_skew", Number(1)),
    "whenUnsatisfiable": Key("when_unsatisfiable", WHEN_UNSATISFIABLE),
    "labelSelector": Key("selector", LABEL_SELECTOR),
    "matchLabelKeys": Key("match_label_keys", ListOf(LABEL)),
    "minDomains": Key("min_domains", Number(1)),
    "nodeAffinityPolicy": Key("node_affinity_policy", Choice("Honor", "Ignore")),
    "nodeTaintsPolicy": Key("node_taints_policy", Choice("Honor", "Ignore")),
}
