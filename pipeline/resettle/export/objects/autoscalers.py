"""HorizontalPodAutoscalers, of autoscaling/v2 or v1, and KEDA's ScaledObjects."""

from resettle.export.objects.base import ApiObject, Int32, Wire
from resettle.snapshot import rows


class Target(Wire, frozen=True):
    kind: str = ""
    name: str = ""


class Metric(Wire, frozen=True):
    type: str = ""


class Spec(Wire, frozen=True):
    scale_target_ref: Target = Target()
    min_replicas: Int32 = 1
    max_replicas: Int32 = 1
    metrics: tuple[Metric, ...] = ()


class Status(Wire, frozen=True):
    current_replicas: Int32 = 0
    desired_replicas: Int32 = 0


class Autoscaler(ApiObject, frozen=True):
    spec: Spec = Spec()
    status: Status = Status()


def autoscaler_row(given: Autoscaler) -> rows.Autoscaler:
    spec, status = given.spec, given.status
    return rows.Autoscaler(
        given.metadata.namespace,
        given.metadata.name,
        spec.scale_target_ref.kind,
        spec.scale_target_ref.name,
        spec.min_replicas,
        spec.max_replicas,
        status.current_replicas,
        status.desired_replicas,
        # One that names no metric scales on cpu.
        tuple(sorted({each.type for each in spec.metrics})) or ("Resource",),
    )


class ScaledSpec(Wire, frozen=True):
    scale_target_ref: Target = Target()
    idle_replica_count: Int32 | None = None
    min_replica_count: Int32 = 0
    max_replica_count: Int32 = 100


class ScaledObject(ApiObject, frozen=True):
    spec: ScaledSpec = ScaledSpec()


def scaled_object_row(given: ScaledObject) -> rows.ScaledObject:
    spec = given.spec
    return rows.ScaledObject(
        given.metadata.namespace,
        given.metadata.name,
        spec.scale_target_ref.kind or "Deployment",
        spec.scale_target_ref.name,
        spec.min_replica_count if spec.idle_replica_count is None else spec.idle_replica_count,
        spec.max_replica_count,
    )
