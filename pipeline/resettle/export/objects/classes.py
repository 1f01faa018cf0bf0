"""RuntimeClasses and DeviceClasses."""

from resettle.export.objects.base import ApiObject, Wire, sorted_labels
from resettle.export.objects.interning import toleration_rows
from resettle.export.objects.pod_spec import Toleration
from resettle.quantities import Quantity, parse_resources
from resettle.snapshot import rows


class Scheduling(Wire, frozen=True):
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()


class Overhead(Wire, frozen=True):
    pod_fixed: dict[str, Quantity] = {}


class RuntimeClass(ApiObject, frozen=True):
    scheduling: Scheduling = Scheduling()
    overhead: Overhead = Overhead()


def runtime_class_row(given: RuntimeClass) -> rows.RuntimeClass:
    return rows.RuntimeClass(
        given.metadata.name,
        sorted_labels(given.scheduling.node_selector),
        toleration_rows(given.scheduling.tolerations),
        parse_resources(given.overhead.pod_fixed),
    )


class DeviceClassSpec(Wire, frozen=True):
    extended_resource_name: str = ""


class DeviceClass(ApiObject, frozen=True):
    spec: DeviceClassSpec = DeviceClassSpec()


def device_class_row(given: DeviceClass) -> rows.DeviceClass:
    return rows.DeviceClass(given.metadata.name, given.spec.extended_resource_name or None)
