"""Namespaces, disruption budgets, priority classes, Services, quotas and LimitRanges."""

from resettle.export.objects.base import ApiObject, Int32, Wire, sorted_labels
from resettle.export.objects.selecting import Expression, LabelSelector, requirements, selector_of
from resettle.quantities import Quantity, parse_milli, parse_resources
from resettle.snapshot import rows


def namespace_row(namespace: ApiObject) -> rows.Namespace:
    metadata = namespace.metadata
    labels = sorted_labels(metadata.labels | {"kubernetes.io/metadata.name": metadata.name})
    return rows.Namespace(
        metadata.name, metadata.uid, labels, metadata.deletion_timestamp is not None
    )


class BudgetSpec(Wire, frozen=True):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    unhealthy_pod_eviction_policy: str = "IfHealthyBudget"


class BudgetStatus(Wire, frozen=True):
    observed_generation: int = 0
    disruptions_allowed: Int32 = 0
    current_healthy: Int32 = 0
    desired_healthy: Int32 = 0
    expected_pods: Int32 = 0


class Budget(ApiObject, frozen=True):
    spec: BudgetSpec = BudgetSpec()
    status: BudgetStatus = BudgetStatus()


def budget_row(budget: Budget) -> rows.Budget:
    spec, status = budget.spec, budget.status
    return rows.Budget(
        budget.metadata.namespace,
        budget.metadata.name,
        selector_of(spec.selector),
        _count_or_percentage(spec.min_available),
        _count_or_percentage(spec.max_unavailable),
        spec.unhealthy_pod_eviction_policy,
        status.observed_generation > 0,
        status.disruptions_allowed,
        status.current_healthy,
        status.desired_healthy,
        status.expected_pods,
    )


def _count_or_percentage(given: int | str | None) -> str | None:
    if given is None:
        return None
    digits = str(given).removesuffix("%")
    if not (digits.isascii() and digits.isdigit() and len(digits) <= 10):
        raise ValueError(f"{given!r} is neither a count nor a percentage")
    return str(given)


class PriorityClass(ApiObject, frozen=True):
    value: Int32 = 0
    global_default: bool = False
    preemption_policy: str = "PreemptLowerPriority"


def priority_class_row(given: PriorityClass) -> rows.PriorityClass:
    return rows.PriorityClass(
        given.metadata.name, given.value, given.global_default, given.preemption_policy
    )


class ServiceSpec(Wire, frozen=True):
    type: str = ""
    selector: dict[str, str] = {}


class Service(ApiObject, frozen=True):
    spec: ServiceSpec = ServiceSpec()


def service_row(service: Service) -> rows.Service:
    selector = requirements((), service.spec.selector) or None
    names = service.metadata.namespace, service.metadata.name
    return rows.Service(*names, selector, service.spec.type or "ClusterIP")


class Scope(Wire, frozen=True):
    scope_name: str
    operator: str
    values: tuple[str, ...] = ()


class ScopeSelector(Wire, frozen=True):
    match_expressions: tuple[Scope, ...] = ()


class QuotaSpec(Wire, frozen=True):
    hard: dict[str, Quantity] = {}
    scopes: tuple[str, ...] = ()
    scope_selector: ScopeSelector = ScopeSelector()


class QuotaStatus(Wire, frozen=True):
    used: dict[str, Quantity] = {}


class Quota(ApiObject, frozen=True):
    spec: QuotaSpec = QuotaSpec()
    status: QuotaStatus = QuotaStatus()


def quota_row(quota: Quota) -> rows.Quota:
    scopes = [Expression(name, "Exists") for name in quota.spec.scopes] + [
        Expression(each.scope_name, each.operator, each.values)
        for each in quota.spec.scope_selector.match_expressions
    ]
    return rows.Quota(
        quota.metadata.namespace,
        quota.metadata.name,
        parse_resources(quota.spec.hard),
        parse_resources(quota.status.used),
        requirements(scopes),
    )


class Limit(Wire, frozen=True):
    type: str
    min: dict[str, Quantity] = {}
    max: dict[str, Quantity] = {}
    default: dict[str, Quantity] = {}
    default_request: dict[str, Quantity] = {}
    max_limit_request_ratio: dict[str, Quantity] = {}


class LimitRangeSpec(Wire, frozen=True):
    limits: tuple[Limit, ...] = ()


class LimitRange(ApiObject, frozen=True):
    spec: LimitRangeSpec = LimitRangeSpec()


def limit_range_rows(given: LimitRange) -> list[rows.LimitRange]:
    """With the defaults that the API server derives for containers."""
    found = []
    for limit in given.spec.limits:
        if limit.type not in ("Container", "Pod"):
            continue
        capped = limit.max | limit.default if limit.type == "Container" else {}
        asked = limit.min | capped | limit.default_request if limit.type == "Container" else {}
        amounts = [parse_resources(each) for each in (limit.min, limit.max, asked, capped)]
        ratios = {
            key: parse_milli(each) / 1000 for key, each in limit.max_limit_request_ratio.items()
        }
        if any(amount < 0 for each in amounts[2:] for amount in each.values()):
            raise ValueError("a default request or limit is negative")
        for resource in sorted(set(ratios).union(*amounts)):
            least, most, request, cap = (each.get(resource) for each in amounts)
            names = given.metadata.namespace, given.metadata.name, limit.type, resource
            found.append(rows.LimitRange(*names, least, most, request, cap, ratios.get(resource)))
    return found
