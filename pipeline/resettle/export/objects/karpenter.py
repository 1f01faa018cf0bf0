"""Karpenter's NodePools and NodeClaims."""

from resettle.export.objects.base import ApiObject, Condition, Int32, Int64, Wire, sorted_labels
from resettle.export.objects.nodes import Taint, taint_rows
from resettle.export.objects.selecting import Expression, requirements
from resettle.quantities import Quantity, parse_resources
from resettle.snapshot import rows

_POOL_LABEL = "karpenter.sh/nodepool"


class TemplateMetadata(Wire, frozen=True):
    labels: dict[str, str] = {}


class NodeClassReference(Wire, frozen=True):
    group: str = ""
    kind: str = ""
    name: str = ""

    def as_label(self) -> dict[str, str]:
        """Karpenter puts it on each node of the pool."""
        return {f"{self.group}/{self.kind.lower()}": self.name} if self.group else {}


class TemplateSpec(Wire, frozen=True):
    node_class_ref: NodeClassReference = NodeClassReference()
    requirements: tuple[Expression, ...] = ()
    taints: tuple[Taint, ...] = ()


class Template(Wire, frozen=True):
    metadata: TemplateMetadata = TemplateMetadata()
    spec: TemplateSpec = TemplateSpec()


class Budget(Wire, frozen=True):
    nodes: str = "10%"
    reasons: tuple[str, ...] = ()
    schedule: str | None = None
    duration: str | None = None


class Disruption(Wire, frozen=True):
    consolidation_policy: str = "WhenEmptyOrUnderutilized"
    consolidate_after: str = "0s"
    budgets: tuple[Budget, ...] = (Budget(),)


class PoolSpec(Wire, frozen=True):
    template: Template = Template()
    disruption: Disruption = Disruption()
    limits: dict[str, Quantity] = {}
    weight: Int32 = 0
    replicas: Int64 | None = None


class Status(Wire, frozen=True):
    conditions: tuple[Condition, ...] = ()
    node_name: str | None = None
    capacity: dict[str, Quantity] = {}
    allocatable: dict[str, Quantity] = {}


class NodePool(ApiObject, frozen=True):
    spec: PoolSpec = PoolSpec()
    status: Status = Status()


class NodeClaim(ApiObject, frozen=True):
    status: Status = Status()


def node_pool_row(given: NodePool) -> rows.NodePool:
    spec, disruption = given.spec, given.spec.disruption
    is_ready = all(each.is_true() for each in given.status.conditions if each.type == "Ready")
    labels = spec.template.metadata.labels | spec.template.spec.node_class_ref.as_label()
    return rows.NodePool(
        name=given.metadata.name,
        labels=sorted_labels(labels),
        requirements=requirements(map(_as_scheduled, spec.template.spec.requirements)),
        taints=taint_rows(spec.template.spec.taints),
        limits=parse_resources(spec.limits),
        weight=spec.weight,
        replicas=spec.replicas,
        consolidation_policy=disruption.consolidation_policy,
        consolidate_after=disruption.consolidate_after,
        budgets=tuple(
            rows.DisruptionBudget(each.nodes, each.reasons, each.schedule, each.duration)
            for each in disruption.budgets
        ),
        is_ready=is_ready and not given.metadata.deletion_timestamp,
    )


def _as_scheduled(given: Expression) -> Expression:
    """Gte and Lte are Karpenter's own. They compare integers, so Gt and Lt can say the same."""
    if given.operator not in ("Gte", "Lte"):
        return given
    step = -1 if given.operator == "Gte" else 1
    return Expression(
        given.key, given.operator[:2], tuple(str(int(v) + step) for v in given.values)
    )


def node_claim_row(given: NodeClaim) -> rows.NodeClaim:
    return rows.NodeClaim(
        name=given.metadata.name,
        node_pool=given.metadata.labels.get(_POOL_LABEL),
        node_name=given.status.node_name or None,
        labels=sorted_labels(given.metadata.labels),
        capacity=parse_resources(given.status.capacity),
        allocatable=parse_resources(given.status.allocatable),
    )
