"""Nodes."""

from functools import lru_cache

from resettle.export.objects.base import (
    ApiObject,
    Condition,
    Int64,
    Wire,
    moment,
    plain_version,
    sorted_labels,
    steering_annotations,
    uid_of,
)
from resettle.quantities import Quantity, parse_resources
from resettle.snapshot import rows


class Taint(Wire, frozen=True):
    key: str
    effect: str
    value: str = ""


class Spec(Wire, frozen=True):
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False


class Image(Wire, frozen=True):
    names: tuple[str, ...] = ()
    size_bytes: Int64 = 0


class NodeInfo(Wire, frozen=True):
    kubelet_version: str = ""


class Status(Wire, frozen=True):
    allocatable: dict[str, Quantity] = {}
    capacity: dict[str, Quantity] = {}
    conditions: tuple[Condition, ...] = ()
    images: tuple[Image, ...] = ()
    node_info: NodeInfo = NodeInfo()
    declared_features: tuple[str, ...] = ()


class Node(ApiObject, frozen=True):
    spec: Spec = Spec()
    status: Status = Status()


@lru_cache(maxsize=2**16)
def _shared_image(name: str, size_bytes: int) -> rows.Image:
    return rows.Image(name, size_bytes)


def taint_rows(taints: tuple[Taint, ...]) -> tuple[rows.Taint, ...]:
    return tuple(rows.Taint(each.key, each.value, each.effect) for each in taints)


def node_row(node: Node) -> rows.Node:
    metadata, status = node.metadata, node.status
    images = {name: image.size_bytes for image in status.images for name in image.names}
    return rows.Node(
        name=metadata.name,
        uid=uid_of("Node", "", metadata),
        labels=sorted_labels(metadata.labels),
        annotations=steering_annotations(metadata),
        taints=taint_rows(node.spec.taints),
        is_unschedulable=node.spec.unschedulable,
        is_ready=all(each.is_true() for each in status.conditions if each.type == "Ready"),
        allocatable=parse_resources(status.allocatable or status.capacity),
        images=tuple(_shared_image(name, size) for name, size in sorted(images.items())),
        created_at=moment(metadata.creation_timestamp),
        kubelet_version=plain_version(status.node_info.kubelet_version),
        declared_features=tuple(sorted(status.declared_features)),
        capacity=parse_resources(status.capacity),
    )
