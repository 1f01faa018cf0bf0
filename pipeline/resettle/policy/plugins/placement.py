"""The arguments of the plugins that mend placement rules."""

from resettle.policy import rules
from resettle.policy.plugins.base import Plugin, exclusive
from resettle.policy.syntax.kubernetes import (
    FLAG,
    LABEL_SELECTOR,
    NAMESPACE,
    PERCENT,
    SPREAD_CONSTRAINT,
)
from resettle.policy.syntax.types import (
    Attributes,
    Choice,
    Json,
    Key,
    ListOf,
    Record,
    Section,
    ValueType,
    stated,
)
from resettle.policy.syntax.value import Value
from resettle.selectors import SpreadConstraint

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def _finish_node_affinity(attributes: Attributes, place: Value) -> None:
    types = attributes.pop("types", ())
    if not types:
        place.warn(f"nodeAffinityType is missing; took {REQUIRED}")
    attributes.update(required=REQUIRED in types or not types, preferred=PREFERRED in types)


def _restore_node_affinity(attributes: Attributes) -> Attributes:
    is_on = {REQUIRED: attributes.get("required", True), PREFERRED: attributes.get("preferred")}
    return {"types": [name for name in is_on if is_on[name]]}


def _finish_taints(attributes: Attributes, place: Value) -> None:
    exclusive(attributes, "included_taints", "excluded_taints", place, "taints")
    if attributes.get("included_taints") == ():
        place.warn("includedTaints is empty, so no taint counts; leave it out to count all")


def _finish_spread(attributes: Attributes, place: Value) -> None:
    constraints = set(attributes.get("constraints") or ["DoNotSchedule"])
    if attributes.pop("include_soft", False):
        constraints.add("ScheduleAnyway")
    attributes["constraints"] = tuple(sorted(constraints))


class _NamespaceSpread(ValueType):
    """A spread constraint with its namespaces among its keys."""

    _section = Section(
        {
            "namespace": Key("namespace", NAMESPACE),
            "namespaceSelector": Key("namespace_selector", LABEL_SELECTOR),
            **SPREAD_CONSTRAINT,
            "maxSkewPercent": Key("max_skew_percent", PERCENT),
        }
    )

    def read(self, value: Value) -> rules.NamespaceSpread:
        attributes = self._section.read(value)
        if "namespace" in attributes and "namespace_selector" in attributes:
            raise value.error("give namespace or namespaceSelector, not both")
        if "namespace" not in attributes and value.without("namespace").node != value.node:
            raise value.error("namespace is empty; leave it out to mean every namespace")
        if "max_skew_percent" in attributes and "selector" in attributes:
            raise value.error("maxSkewPercent is of one workload, so it takes no labelSelector")
        names = attributes.keys() & rules.NamespaceSpread.__struct_fields__
        own = {name: attributes.pop(name) for name in names}
        return rules.NamespaceSpread(SpreadConstraint(**attributes), **own)

    def write(self, data: rules.NamespaceSpread) -> Json:
        return self._section.write(stated(data) | stated(data.constraint))

    def schema(self) -> Json:
        return self._section.schema()


_CONSTRAINTS_OF_A_NAMESPACE = Section(
    {
        "namespace": Key("namespace", NAMESPACE, is_required=True),
        "topologyspreadconstraints": Key(
            "constraints", ListOf(Record(SpreadConstraint, **SPREAD_CONSTRAINT)), is_required=True
        ),
    }
)


def _finish_policy_spread(attributes: Attributes, place: Value) -> None:
    nested = [
        rules.NamespaceSpread(constraint, entry["namespace"])
        for entry in attributes.pop("by_namespace", ())
        for constraint in entry["constraints"]
    ]
    attributes["constraints"] = tuple(dict.fromkeys([*attributes.get("constraints", ()), *nested]))
    if not attributes["constraints"]:
        raise place.error(
            "needs constraints; for those that pods carry, enable "
            f"{rules.TopologySpread.plugin} instead"
        )


PLUGINS = (
    Plugin(
        rules.NodeAffinity,
        {"nodeAffinityType": Key("types", ListOf(Choice(REQUIRED, PREFERRED)))},
        finish=_finish_node_affinity,
        restore=_restore_node_affinity,
    ),
    Plugin(rules.NodeTaints, finish=_finish_taints),
    Plugin(
        rules.TopologySpread,
        {
            "includeSoftConstraints": Key(
                "include_soft", FLAG, "an older spelling; followed, but now written as constraints"
            ),
        },
        point="balance",
        finish=_finish_spread,
    ),
    Plugin(
        rules.PolicySpread,
        {
            "constraints": Key("constraints", ListOf(_NamespaceSpread())),
            "namespacedtopologyspreadconstraints": Key(
                "by_namespace", ListOf(_CONSTRAINTS_OF_A_NAMESPACE)
            ),
        },
        finish=_finish_policy_spread,
    ),
    Plugin(rules.Duplicates, point="balance", v1alpha1_group="removeDuplicates"),
)
