"""Claims, volumes, storage classes, CSI drivers, attach limits and attachments."""

import hashlib
from collections.abc import Iterable

from msgspec import field

from resettle.export.objects.base import (
    ApiObject,
    Int32,
    Metadata,
    Present,
    Wire,
    sorted_labels,
    uid_of,
)
from resettle.export.objects.pod_spec import ClaimTemplateSpec
from resettle.export.objects.selecting import Expression, NodeSelector, requirements, terms_of
from resettle.quantities import Quantity, parse_resources
from resettle.selectors import NodeSelectorTerm
from resettle.snapshot import rows

_TOPOLOGY_LABELS = frozenset(
    f"{prefix}.kubernetes.io/{level}"
    for prefix in ("topology", "failure-domain.beta")
    for level in ("zone", "region")
)


class ClaimSpec(ClaimTemplateSpec, frozen=True):
    volume_name: str = ""
    access_modes: tuple[str, ...] = ()
    volume_mode: str = ""


class ClaimAnnotations(Wire, frozen=True):
    """The old spelling of the class still wins over storageClassName."""

    storage_class: str | None = field(default=None, name="volume.beta.kubernetes.io/storage-class")

    def class_of(self, spec: ClaimSpec) -> str | None:
        return spec.storage_class_name if self.storage_class is None else self.storage_class


class ClaimMetadata(Metadata, frozen=True):
    annotations: ClaimAnnotations = ClaimAnnotations()  # type: ignore[assignment]


class ClaimTemplateMetadata(Wire, frozen=True):
    name: str = ""
    labels: dict[str, str] = {}
    annotations: ClaimAnnotations = ClaimAnnotations()


class ClaimTemplate(Wire, frozen=True):
    metadata: ClaimTemplateMetadata = ClaimTemplateMetadata()
    spec: ClaimSpec = ClaimSpec()

    def row(self) -> rows.ClaimTemplate:
        return rows.ClaimTemplate(
            self.metadata.name,
            sorted_labels(self.metadata.labels),
            self.metadata.annotations.class_of(self.spec),
            tuple(sorted(self.spec.access_modes)),
            self.spec.storage_bytes(),
            self.spec.volume_mode or "Filesystem",
        )


class ClaimStatus(Wire, frozen=True):
    phase: str = "Pending"


class Claim(ApiObject, frozen=True):
    metadata: ClaimMetadata
    spec: ClaimSpec = ClaimSpec()
    status: ClaimStatus = ClaimStatus()


def claim_row(claim: Claim) -> rows.Claim:
    metadata, owner = claim.metadata, claim.metadata.controller()
    # A StatefulSet also hands a claim to its pod when it scales down; those end in the pod's name.
    is_ephemeral = owner and owner.kind == "Pod" and metadata.name.startswith(f"{owner.name}-")
    return rows.Claim(
        metadata.namespace,
        metadata.name,
        claim.status.phase,
        claim.spec.volume_name or None,
        metadata.annotations.class_of(claim.spec),
        tuple(sorted(claim.spec.access_modes)),
        metadata.deletion_timestamp is not None,
        uid_of("Pod", metadata.namespace, owner) if owner and is_ephemeral else None,
        storage_bytes=claim.spec.storage_bytes(),
    )


class Disk(Wire, frozen=True):
    """A CSI or in-tree source. Each kind has its own name for the handle."""

    driver: str = ""
    volume_handle: str = ""
    volume_id: str = field(default="", name="volumeID")
    pd_name: str = ""
    disk_uri: str = field(default="", name="diskURI")
    volume_path: str = ""


class VolumeNodeAffinity(Wire, frozen=True):
    required: NodeSelector | None = None


class ClaimReference(Wire, frozen=True):
    namespace: str = ""
    name: str = ""


class VolumeSpec(Wire, frozen=True):
    storage_class_name: str = ""
    capacity: dict[str, Quantity] = {}
    access_modes: tuple[str, ...] = ()
    claim_ref: ClaimReference | None = None
    persistent_volume_reclaim_policy: str = "Retain"
    local: Present | None = None
    host_path: Present | None = None
    node_affinity: VolumeNodeAffinity = VolumeNodeAffinity()
    csi: Disk | None = None
    aws_elastic_block_store: Disk | None = None
    azure_disk: Disk | None = None
    cinder: Disk | None = None
    gce_persistent_disk: Disk | None = None
    portworx_volume: Disk | None = None
    vsphere_volume: Disk | None = None


class VolumeStatus(Wire, frozen=True):
    phase: str = ""


class Volume(ApiObject, frozen=True):
    spec: VolumeSpec = VolumeSpec()
    status: VolumeStatus = VolumeStatus()

    def kept_for(self) -> str | None:
        """One that is released is about to be wiped, unless it is to be retained."""
        claim, policy = self.spec.claim_ref, self.spec.persistent_volume_reclaim_policy
        is_given_up = self.status.phase == "Released" and policy != "Retain"
        return f"{claim.namespace}/{claim.name}" if claim and not is_given_up else None


def volume_row(volume: Volume) -> rows.Volume:
    spec, labels = volume.spec, sorted_labels(volume.metadata.labels)
    row = rows.Volume(
        volume.metadata.name,
        {key: value for key, value in labels.items() if key in _TOPOLOGY_LABELS},
        terms_of(spec.node_affinity.required),
        local_source="local" if spec.local else "hostPath" if spec.host_path else None,
        kept_for=volume.kept_for(),
        class_name=spec.storage_class_name,
        capacity_bytes=parse_resources(spec.capacity).get("storage", 0),
        offered_modes=tuple(sorted(spec.access_modes)),
        is_available=volume.status.phase in ("", "Pending", "Available"),
    )
    for disk, migrated_to in (
        (spec.csi, None),
        (spec.aws_elastic_block_store, "ebs.csi.aws.com"),
        (spec.azure_disk, "disk.csi.azure.com"),
        (spec.cinder, "cinder.csi.openstack.org"),
        (spec.gce_persistent_disk, "pd.csi.storage.gke.io"),
        (spec.portworx_volume, "pxd.portworx.com"),
        (spec.vsphere_volume, "csi.vsphere.vmware.com"),
    ):
        if disk is not None:
            in_tree = disk.volume_id or disk.pd_name or disk.disk_uri or disk.volume_path
            row.driver = migrated_to or disk.driver
            row.handle = hashlib.sha256((disk.volume_handle or in_tree).encode()).hexdigest()[:16]
    return row


class ClassAnnotations(Wire, frozen=True):
    is_default: str = field(default="", name="storageclass.kubernetes.io/is-default-class")
    was_default: str = field(default="", name="storageclass.beta.kubernetes.io/is-default-class")


class ClassMetadata(Metadata, frozen=True):
    annotations: ClassAnnotations = ClassAnnotations()  # type: ignore[assignment]


class TopologyLabel(Wire, frozen=True):
    key: str
    values: tuple[str, ...] = ()


class Topology(Wire, frozen=True):
    match_label_expressions: tuple[TopologyLabel, ...] = ()


class StorageClass(ApiObject, frozen=True):
    metadata: ClassMetadata
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[Topology, ...] = ()
    allow_volume_expansion: bool | None = None


def storage_class_row(given: StorageClass) -> rows.StorageClass:
    def term(topology: Topology) -> NodeSelectorTerm:
        labels = topology.match_label_expressions
        return NodeSelectorTerm(requirements(Expression(e.key, "In", e.values) for e in labels), ())

    marks = given.metadata.annotations
    return rows.StorageClass(
        given.metadata.name,
        given.provisioner,
        "true" in (marks.is_default, marks.was_default),
        given.volume_binding_mode == "WaitForFirstConsumer",
        tuple(map(term, given.allowed_topologies)) or None,
        bool(given.allow_volume_expansion),
    )


class Allocatable(Wire, frozen=True):
    count: Int32 | None = None


class Driver(Wire, frozen=True):
    name: str
    allocatable: Allocatable = Allocatable()


class CsiDriverSpec(Wire, frozen=True):
    attach_required: bool = True


class CsiDriver(ApiObject, frozen=True):
    spec: CsiDriverSpec = CsiDriverSpec()


def csi_driver_row(given: CsiDriver) -> rows.CsiDriver:
    return rows.CsiDriver(given.metadata.name, given.spec.attach_required)


class CsiNodeSpec(Wire, frozen=True):
    drivers: tuple[Driver, ...] | None = None


class CsiNode(ApiObject, frozen=True):
    spec: CsiNodeSpec = CsiNodeSpec()


def csi_node_row(node: CsiNode) -> rows.CsiNode:
    drivers = sorted(node.spec.drivers or (), key=lambda driver: driver.name)
    return rows.CsiNode(node.metadata.name, {each.name: each.allocatable.count for each in drivers})


def attach_limit_rows(nodes: Iterable[rows.CsiNode]) -> list[rows.AttachLimit]:
    return [
        rows.AttachLimit(node.node_name, driver, count)
        for node in nodes
        for driver, count in node.drivers.items()
        if count is not None
    ]


class AttachmentSource(Wire, frozen=True):
    persistent_volume_name: str = ""


class AttachmentSpec(Wire, frozen=True):
    node_name: str = ""
    source: AttachmentSource = AttachmentSource()


class Attachment(ApiObject, frozen=True):
    spec: AttachmentSpec = AttachmentSpec()


def attachment_rows(attachment: Attachment) -> list[rows.VolumeAttachment]:
    name, spec = attachment.metadata.name, attachment.spec
    volume = spec.source.persistent_volume_name
    return [rows.VolumeAttachment(name, spec.node_name, volume)] if volume else []
