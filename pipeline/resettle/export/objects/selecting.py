"""Label selectors and node selectors as the API spells them."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from sys import intern

from resettle import selectors
from resettle.export.objects.base import Wire
from resettle.selectors import Requirement, Selector


class Expression(Wire, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()


class LabelSelector(Wire, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Expression, ...] = ()


class NodeSelectorTerm(Wire, frozen=True):
    match_expressions: tuple[Expression, ...] = ()
    match_fields: tuple[Expression, ...] = ()


class NodeSelector(Wire, frozen=True):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()


@lru_cache(maxsize=4096)
def _requirement(key: str, operator: str, values: tuple[str, ...]) -> Requirement:
    return Requirement(intern(key), intern(operator), tuple(map(intern, values)))


def requirements(expressions: Iterable[Expression], labels: Mapping[str, str] = {}) -> Selector:
    found = {_requirement(key, "In", (value,)) for key, value in labels.items()}
    for each in expressions:
        found.add(_requirement(each.key, each.operator, tuple(sorted(each.values))))
    return tuple(sorted(found))


def selector_of(given: LabelSelector | None) -> Selector | None:
    return None if given is None else requirements(given.match_expressions, given.match_labels)


def term_of(given: NodeSelectorTerm) -> selectors.NodeSelectorTerm:
    return selectors.NodeSelectorTerm(
        requirements(given.match_expressions), requirements(given.match_fields)
    )


def terms_of(given: NodeSelector | None) -> tuple[selectors.NodeSelectorTerm, ...] | None:
    return None if given is None else tuple(map(term_of, given.node_selector_terms))
