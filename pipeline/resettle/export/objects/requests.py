"""What a pod requests, by the API server's defaults and the scheduler's arithmetic."""

from collections.abc import Callable, Mapping

from msgspec.structs import replace

from resettle.export.objects.base import Wire
from resettle.export.objects.pod_spec import Container, Resources, Spec
from resettle.quantities import Quantity, in_units, parse_milli

Milli = dict[str, int]
"""Thousandths of each resource. Only a pod's total is rounded."""

_SCORING_DEFAULTS = {"cpu": parse_milli("100m"), "memory": parse_milli("200Mi")}
WHOLE_POD = "."  # in place of a container's name


class Granted(Wire, frozen=True):
    """What the kubelet has given a container or a pod. It differs from the spec during a resize."""

    name: str
    requests: dict[str, Quantity]
    allocated: dict[str, Quantity]
    is_infeasible: bool

    def over(self, asked: dict[str, Quantity]) -> dict[str, Quantity]:
        held = larger(self.requests, self.allocated)
        return held if self.is_infeasible else larger(asked, held)


def larger(first: Mapping[str, Quantity], second: Mapping[str, Quantity]) -> dict[str, Quantity]:
    both = {**second, **first}
    for name in first.keys() & second.keys():
        both[name] = max(first[name], second[name], key=parse_milli)
    return both


def with_defaults(spec: Spec) -> Spec:
    """Fill in the requests and host ports that the API server gives to pods, not to templates."""
    spec = replace(
        spec,
        containers=tuple(_container_defaults(each, spec) for each in spec.containers),
        init_containers=tuple(_container_defaults(each, spec) for each in spec.init_containers),
    )
    limits = spec.resources.limits
    if not limits:
        return spec
    totals = _containers_total(spec, lambda each: _milli(each.resources.requests))
    asked = {name: f"{totals[name]}m" for name in ("cpu", "memory") if name in totals}
    return replace(spec, resources=Resources(limits | asked | spec.resources.requests, limits))


def _container_defaults(container: Container, spec: Spec) -> Container:
    given = container.resources
    if not given.limits.keys() <= given.requests.keys():
        requests = given.limits | given.requests
        container = replace(container, resources=Resources(requests, given.limits))
    if spec.host_network:
        ports = (replace(p, host_port=p.host_port or p.container_port) for p in container.ports)
        container = replace(container, ports=tuple(ports))
    return container


def total_requests(
    spec: Spec, granted: tuple[Granted, ...] = (), absent: Mapping[str, int] = {}
) -> dict[str, int]:
    """`absent` stands in for each request that a container does not make."""
    grants = {each.name: each for each in granted}

    def of(container: Container) -> Milli:
        requests = container.resources.requests
        grant = grants.get(container.name)
        if grant and (container.is_sidecar() or container not in spec.init_containers):
            requests = grant.over(requests)
        return {**absent, **_milli(requests)}

    total = _containers_total(spec, of) | _pod_level(spec.resources.requests)
    if whole := grants.get(WHOLE_POD):
        total |= _pod_level(whole.over({name: f"{milli}m" for name, milli in total.items()}))
    return _rounded(_sum(total, _milli(spec.overhead)))


def scoring_requests(spec: Spec, granted: tuple[Granted, ...] = ()) -> dict[str, int]:
    """As LeastAllocated counts: 100m and 200Mi for a container that asks for none."""
    asked = total_requests(spec, granted) if spec.resources.requests else {}
    absent = {name: milli for name, milli in _SCORING_DEFAULTS.items() if name not in asked}
    return total_requests(spec, granted, absent)


def incoming_requests(spec: Spec) -> dict[str, int]:
    """As LeastAllocated counts the pod that it is placing, whose pod-level requests it ignores."""
    return total_requests(replace(spec, resources=Resources()), absent=_SCORING_DEFAULTS)


def total_limits(spec: Spec) -> dict[str, int]:
    total = _containers_total(spec, lambda each: _milli(each.resources.limits))
    total |= _pod_level(spec.resources.limits)
    overhead = {name: milli for name, milli in _milli(spec.overhead).items() if total.get(name)}
    return _rounded(_sum(total, overhead))


def unstated(spec: Spec) -> dict[str, str]:
    """What a quota on cpu or memory wants of each container, and the first that lacks it.

    It wants nothing of a pod that has resources of its own.
    """
    if _pod_level(spec.resources.requests) or _pod_level(spec.resources.limits):
        return {}
    found = {
        f"{side}.{name}": each.name
        for each in reversed(spec.containers + spec.init_containers)
        for side in ("limits", "requests")
        for name in ("cpu", "memory")
        if name not in getattr(each.resources, side)
    }
    return dict(sorted(found.items()))


def qos_class(spec: Spec) -> str:
    parts = [each.resources for each in spec.containers + spec.init_containers]
    if spec.resources.requests or spec.resources.limits:
        parts = [spec.resources]
    pairs = [
        (parse_milli(part.requests.get(name, 0)), parse_milli(part.limits.get(name, 0)))
        for part in parts
        for name in ("cpu", "memory")
    ]
    if not any(request or limit for request, limit in pairs):
        return "BestEffort"
    return "Guaranteed" if all(0 < limit == request for request, limit in pairs) else "Burstable"


def _containers_total(spec: Spec, of: Callable[[Container], Milli]) -> Milli:
    """The most that runs at once. An init container runs beside the sidecars listed before it."""
    sidecars: Milli = {}
    peaks = []
    for container in spec.init_containers:
        peaks.append(_sum(sidecars, of(container)))
        if container.is_sidecar():
            sidecars = peaks[-1]
    total = sidecars
    for container in spec.containers:
        total = _sum(total, of(container))
    for peak in peaks:
        total = total | {name: max(milli, total.get(name, 0)) for name, milli in peak.items()}
    return total


def _pod_level(quantities: Mapping[str, Quantity]) -> Milli:
    return {
        name: parse_milli(quantity)
        for name, quantity in quantities.items()
        if name in ("cpu", "memory") or name.startswith("hugepages-")
    }


def _milli(quantities: Mapping[str, Quantity]) -> Milli:
    parsed = {name: parse_milli(quantity) for name, quantity in quantities.items()}
    if parsed and min(parsed.values()) < 0:
        raise ValueError(f"a request or limit is negative: {dict(quantities)}")
    return parsed


def _sum(first: Milli, second: Milli) -> Milli:
    if not first or not second:
        return first or second
    return first | {name: milli + first.get(name, 0) for name, milli in second.items()}


def _rounded(total: Milli) -> dict[str, int]:
    return {name: in_units(name, total[name]) for name in sorted(total)}
