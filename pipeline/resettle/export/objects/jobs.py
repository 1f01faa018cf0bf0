"""How many evictions a Job survives."""

from resettle.export.objects.base import Int32, Present, Wire

_DEFAULT_BACKOFF_LIMIT = 6


class ConditionPattern(Wire, frozen=True):
    type: str
    status: str = "True"


class FailureRule(Wire, frozen=True):
    action: str
    on_exit_codes: Present | None = None
    on_pod_conditions: tuple[ConditionPattern, ...] = ()

    def matches_every_eviction(self) -> bool:
        return ConditionPattern("DisruptionTarget") in self.on_pod_conditions


class FailurePolicy(Wire, frozen=True):
    rules: tuple[FailureRule, ...] = ()


class JobFields(Wire, frozen=True):
    backoff_limit: Int32 | None = None
    backoff_limit_per_index: Int32 | None = None
    pod_failure_policy: FailurePolicy | None = None
    pod_replacement_policy: str = ""

    def waits_for_termination(self) -> bool:
        return self.pod_replacement_policy == "Failed" or self.pod_failure_policy is not None

    def failures_left(self, failed: int) -> int | None:
        """None if evictions do not count.

        An evicted container may exit with any code, and its pod may have any other condition,
        so every rule before the first that is sure to match may match too.
        """
        may_count = False
        for rule in self.pod_failure_policy.rules if self.pod_failure_policy else ():
            if rule.action not in ("Ignore", "Count"):
                return 0
            may_count |= rule.action == "Count"
            if rule.matches_every_eviction():
                if not may_count:
                    return None
                break
        # With a limit per index, every failure so far may have been this pod's index.
        stated = (self.backoff_limit, self.backoff_limit_per_index)
        limit = min((each for each in stated if each is not None), default=_DEFAULT_BACKOFF_LIMIT)
        return max(0, limit - failed)
