"""The one shape that every label selector takes. SQL does the matching."""

from msgspec import Struct


class Requirement(Struct, frozen=True, order=True, gc=False):
    """`operator` is In, NotIn, Exists or DoesNotExist; for nodes also Gt or Lt."""

    key: str
    operator: str
    values: tuple[str, ...] = ()


Selector = tuple[Requirement, ...]
"""Sorted requirements, all of which must hold; matchLabels become `In`. Empty matches everything.

Where a selector is optional, None matches nothing.
"""


class NodeSelectorTerm(Struct, frozen=True, gc=False):
    """One of the alternatives of a node affinity. An empty term matches no node."""

    expressions: Selector = ()
    fields: Selector = ()


class SpreadConstraint(Struct, frozen=True, gc=False):
    """A topology spread constraint, with the API's defaults filled in."""

    topology_key: str
    max_skew: int = 1
    when_unsatisfiable: str = "DoNotSchedule"
    selector: Selector | None = None
    match_label_keys: tuple[str, ...] = ()
    min_domains: int = 1
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"
