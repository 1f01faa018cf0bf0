"""The few fields of API objects that the applier reads for itself."""

from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct, field

from resettle.sql.connection import holds

Json = bytes | msgspec.Raw

RELEASED = "resettle.io/released"  # the label of a pod that a surge has taken from its ReplicaSet
PLAN = "resettle.io/plan"  # on such a pod, and on a cordoned node: the start of the plan's digest
EMPTY = "resettle.io/empty"  # the label of a cordoned node that no pod keeps in use
CALLED_OFF_PLANS = "resettle.io/called-off"  # on a node: the same of drains that were called off


class _Wire(Struct, rename="camel"):
    """Unknown fields are ignored."""


class OwnerReference(_Wire):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool | None = None


class _ManagedSpec(_Wire):
    unschedulable: _Wire | None = field(default=None, name="f:unschedulable")


class _ManagedFields(_Wire):
    spec: _ManagedSpec | None = field(default=None, name="f:spec")


class _Manager(_Wire, gc=False):
    manager: str = ""
    fields_v1: _ManagedFields | None = None


class Metadata(_Wire):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[OwnerReference, ...] = ()
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    deletion_grace_period_seconds: int = 0
    managed_fields: tuple[_Manager, ...] = ()


class Condition(_Wire):
    type: str = ""
    status: str = ""
    message: str = ""


class _Waiting(_Wire):
    reason: str = ""


class _ContainerState(_Wire):
    waiting: _Waiting | None = None


class ContainerStatus(_Wire):
    restart_count: int = 0
    state: _ContainerState = field(default_factory=_ContainerState)


class _Taint(_Wire):
    key: str = ""


class _Container(_Wire):
    image: str = ""


class _Spec(_Wire):
    node_name: str = ""  # of a pod, as are the next three
    priority: int = 0
    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] = ()
    replicas: int | None = None  # of an owner
    min_ready_seconds: int = 0  # of an owner
    selector: dict[str, Any] = {}  # of an owner
    suspend: bool = False  # of a Job
    unschedulable: bool = False  # of a node
    taints: tuple[_Taint, ...] = ()  # of a node


class _Status(_Wire):
    phase: str = ""
    available_replicas: int = 0
    conditions: tuple[Condition, ...] | None = None
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()


class Object(_Wire):
    """A pod, a node, a namespace or a pod's owner."""

    metadata: Metadata
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)

    def condition(self, name: str) -> Condition | None:
        return next((each for each in self.status.conditions or () if each.type == name), None)

    def is_true(self, name: str) -> bool:
        condition = self.condition(name)
        return condition is not None and condition.status == "True"

    @property
    def owner(self) -> OwnerReference | None:
        references = self.metadata.owner_references
        return next((each for each in references if each.controller), next(iter(references), None))

    @property
    def is_leaving(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @property
    def is_serving(self) -> bool:
        return self.is_true("Ready") and not self.is_leaving

    @property
    def is_finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def is_live(self) -> bool:
        return not (self.is_leaving or self.is_finished)

    @property
    def key(self) -> tuple[str, str]:
        return self.metadata.namespace, self.metadata.name

    @property
    def keeps_node_in_use(self) -> bool:
        """A terminating pod does, since it may still be serving or writing."""
        is_daemon = self.owner is not None and self.owner.kind == "DaemonSet"
        is_static = "kubernetes.io/config.mirror" in self.metadata.annotations
        is_job = self.owner is not None and self.owner.kind == "Job"
        is_own = is_job and self.metadata.labels.get("app.kubernetes.io/name") == "resettle"
        return not (self.is_finished or is_daemon or is_static or is_own or self.is_placeholder)

    @property
    def is_placeholder(self) -> bool:
        containers = self.spec.containers + self.spec.init_containers
        return self.spec.priority < 0 and all(holds("is_pause", each.image) for each in containers)

    @property
    def is_being_scaled_down(self) -> bool:
        return any(taint.key == "ToBeDeletedByClusterAutoscaler" for taint in self.spec.taints)

    @property
    def called_off_plans(self) -> list[str]:
        return self.metadata.annotations.get(CALLED_OFF_PLANS, "").split()

    @property
    def cordoned_by(self) -> set[str]:
        """The field managers of a node's `unschedulable`."""
        specs = {m.manager: m.fields_v1.spec for m in self.metadata.managed_fields if m.fields_v1}
        return {manager for manager, spec in specs.items() if spec and spec.unschedulable}

    @property
    def containers(self) -> tuple[ContainerStatus, ...]:
        return self.status.init_container_statuses + self.status.container_statuses

    @property
    def marks(self) -> object:
        """What can change on a running pod so that it must be spared."""
        meta = self.metadata
        return meta.labels, meta.annotations, meta.owner_references, self.is_true("Ready")


decode_object = msgspec.json.Decoder(Object).decode
