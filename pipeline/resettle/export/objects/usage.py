"""Usage as metrics.k8s.io reports it."""

from resettle.export.objects.base import ApiObject, Wire
from resettle.quantities import Quantity, in_units, parse_milli, parse_resources
from resettle.snapshot import rows


class NodeMetrics(ApiObject, frozen=True):
    usage: dict[str, Quantity] = {}


class ContainerMetrics(Wire, frozen=True):
    usage: dict[str, Quantity] = {}


class PodMetrics(ApiObject, frozen=True):
    containers: tuple[ContainerMetrics, ...] = ()


def node_metric_rows(node: NodeMetrics) -> list[rows.NodeMetric]:
    return [
        rows.NodeMetric(node.metadata.name, "KubernetesMetrics", resource, float(amount))
        for resource, amount in parse_resources(node.usage).items()
        if resource in ("cpu", "memory")
    ]


def pod_metric_row(pod: PodMetrics) -> rows.PodMetric:
    cpu, memory = (
        in_units(name, sum(parse_milli(each.usage.get(name, 0)) for each in pod.containers))
        for name in ("cpu", "memory")
    )
    return rows.PodMetric(pod.metadata.namespace, pod.metadata.name, cpu, memory)
