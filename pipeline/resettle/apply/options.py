"""How fast and how patiently to apply. What was reviewed is in the plan, not here."""

from dataclasses import dataclass

OWN_NAMESPACE = "resettle"


@dataclass(frozen=True)
class Options:
    rate: float = 10.0  # eviction requests a second
    concurrency: int = 50  # evictions whose replacement is still awaited
    ready_seconds: float = 300.0  # for a replacement to become Ready
    budget_seconds: float = 300.0  # for a disruption budget to allow an eviction
    drain_seconds: float = 300.0  # for a Job, a rollout or the like to stop holding up a drain
    nodes_at_a_time: int | None = None  # may lower that of an until-empty plan
    api_seconds: float = 120.0  # for a failing API server to recover
    grace_seconds: float = 5.0  # for undoing, after a signal
    lease_namespace: str | None = None  # None: OWN_NAMESPACE, if the Lease may be written there
    lease_seconds: int = 12
    lease_wait_seconds: float = 1800.0

    @property
    def namespaces(self) -> tuple[str, ...]:
        """Those of the Leases, in the order to take them, and of the pause flags."""
        return tuple(dict.fromkeys(("kube-system", self.lease_namespace or OWN_NAMESPACE)))
