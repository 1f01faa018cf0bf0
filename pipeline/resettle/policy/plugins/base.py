"""What every plugin that finds pods has in common."""

from collections.abc import Callable
from dataclasses import dataclass, field

from resettle.policy.model import Policy
from resettle.policy.plugins import evictor
from resettle.policy.rules import Rule, Strategy
from resettle.policy.syntax.declared import keys_of
from resettle.policy.syntax.kubernetes import SCOPE
from resettle.policy.syntax.types import Attributes, Json, Key, Section, stated
from resettle.policy.syntax.value import Value

_CAPS = [key for key in keys_of(Policy) if key.startswith("maxNoOfPods")]
HINTS = {
    **dict.fromkeys(evictor.ARGS.keys, "it belongs in DefaultEvictor's args"),
    **dict.fromkeys(SCOPE, "it belongs in a plugin's args"),
    **dict.fromkeys((*_CAPS, "resettle"), "it belongs at the policy's top level"),
}
"""Where the keys that people tend to misplace belong."""

HONOURED = "honoured, though kubernetes-sigs/descheduler does not read it here"
_SCOPE_ATTRIBUTES = ("include_namespaces", "exclude_namespaces", "label_selector")


@dataclass(frozen=True)
class Plugin:
    rule: type[Rule]
    further_keys: dict[str, Key] = field(default_factory=dict)  # beside the rule's declared ones
    point: str = "deschedule"
    scope: dict[str, Key] = field(default_factory=lambda: SCOPE)
    # Checks the attributes as read, and turns them into the rule's, in place.
    finish: Callable[[Attributes, Value], None] = lambda attributes, place: None
    # The attributes that writing needs beside the rule's own.
    restore: Callable[[Attributes], Attributes] = lambda attributes: {}
    v1alpha1_group: str | None = None  # the key under `params` that holds its arguments

    @property
    def name(self) -> str:
        return self.rule.plugin

    @property
    def keys(self) -> dict[str, Key]:
        return self.further_keys | keys_of(self.rule)

    @property
    def args(self) -> Section:
        return Section(self.keys | self.scope, HINTS)

    def build(self, given: Attributes, place: Value) -> Strategy:
        attributes = dict(given)
        scope = {name: attributes.pop(name) for name in _SCOPE_ATTRIBUTES if name in attributes}
        exclusive(scope, "include_namespaces", "exclude_namespaces", place, "namespaces")
        self.finish(attributes, place)
        return Strategy(self.rule(**attributes), **scope)

    def write(self, strategy: Strategy) -> Json:
        attributes = stated(strategy.rule) | stated(strategy)
        return self.args.write(attributes | self.restore(attributes))


def exclusive(attributes: Attributes, first: str, second: str, place: Value, what: str) -> None:
    if attributes.get(first) and attributes.get(second):
        raise place.error(f"include or exclude {what}, not both")
