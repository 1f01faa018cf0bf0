"""How fast and how patiently to apply. What was reviewed is in the plan, not here."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    rate: float = 10.0  # eviction requests a second
    concurrency: int = 50  # evictions whose replacement is still awaited
    ready_seconds: float = 300.0  # for a replacement to become Ready
    budget_seconds: float = 300.0  # for a disruption budget to allow an eviction
    api_seconds: float = 120.0  # for a failing API server to recover
    lease_namespace: str = "kube-system"
    lease_seconds: int = 12
    lease_wait_seconds: float = 1800.0
