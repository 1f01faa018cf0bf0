"""matchLabelKeys and mismatchLabelKeys, which the API server merges when it creates a pod."""

from collections.abc import Mapping

from msgspec.structs import replace

from resettle.export.objects.pod_spec import (
    PodAffinity,
    PodAffinityTerm,
    PreferredPods,
    Spec,
    SpreadConstraint,
)
from resettle.export.objects.selecting import Expression


def affinity_label_keys(spec: Spec) -> tuple[str, ...]:
    """The labels whose values end up in the spec's pod affinity terms."""
    return tuple(
        key
        for side in (spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity)
        for term in (*side.required, *(each.pod_affinity_term for each in side.preferred))
        for key in term.match_label_keys + term.mismatch_label_keys
    )


def merge_affinity_keys(spec: Spec, labels: Mapping[str, str]) -> Spec:
    def merged(side: PodAffinity) -> PodAffinity:
        return PodAffinity(
            tuple(_merged_term(term, labels) for term in side.required),
            tuple(
                PreferredPods(each.weight, _merged_term(each.pod_affinity_term, labels))
                for each in side.preferred
            ),
        )

    affinity = replace(
        spec.affinity,
        pod_affinity=merged(spec.affinity.pod_affinity),
        pod_anti_affinity=merged(spec.affinity.pod_anti_affinity),
    )
    return replace(spec, affinity=affinity)


def _merged_term(term: PodAffinityTerm, labels: Mapping[str, str]) -> PodAffinityTerm:
    if term.label_selector is None:
        return term
    added = tuple(
        Expression(key, operator, (labels[key],))
        for operator, keys in (("In", term.match_label_keys), ("NotIn", term.mismatch_label_keys))
        for key in keys
        if key in labels
    )
    expressions = term.label_selector.match_expressions + added
    return replace(term, label_selector=replace(term.label_selector, match_expressions=expressions))


def unmerge_spread_keys(spec: Spec, labels: Mapping[str, str]) -> Spec:
    """Take out what a 1.34 API server appended. SQL merges each pod's own values again."""

    def unmerged(constraint: SpreadConstraint) -> SpreadConstraint:
        selector = constraint.label_selector
        if selector is None:
            return constraint
        keys = labels.keys() & constraint.match_label_keys
        appended = {Expression(key, "In", (labels[key],)) for key in keys}
        kept = tuple(each for each in selector.match_expressions if each not in appended)
        if not kept and not selector.match_labels:
            return constraint  # an empty selector has a meaning of its own
        return replace(constraint, label_selector=replace(selector, match_expressions=kept))

    constraints = tuple(map(unmerged, spec.topology_spread_constraints))
    return replace(spec, topology_spread_constraints=constraints)
