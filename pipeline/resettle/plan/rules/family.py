"""What the planner asks of a family of rules."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import ClassVar

from resettle.check.findings import Finding
from resettle.model.arrays import Mask
from resettle.plan.goals import Context, Goal
from resettle.plan.measures import Measure
from resettle.policy.model import Evictor
from resettle.refusal import Reason


class Family(ABC):
    Kind: ClassVar[type[StrEnum]]  # of its findings, as SQL names them
    # For each kind that no eviction can mend, the reason to give and what would.
    remedies: ClassVar[Mapping[str, tuple[Reason, str]]] = {}
    shares_goals = False  # whether a strategy's findings with one `subject_id` have one goal
    order = 100  # among the families, in what a plan says of a move

    def __init__(self, context: Context) -> None:
        self.context, self.cluster, self.database = context, context.cluster, context.database

    @abstractmethod
    def goal(self, findings: list[Finding]) -> Goal: ...

    def may_strand(self, finding: Finding, evictor: Evictor) -> bool:
        """Under `nodeFit: false`, kubernetes-sigs/descheduler does so for some of its plugins."""
        return False

    def evicts_fully(self, finding: Finding) -> bool:
        """Whether the finding's rule has `enableFullEviction`, and that applies to it."""
        return False

    def touched_by(self, pod: int) -> Iterable[Measure]:
        """The measures that moving the pod could change, but for those of a PodGoal."""
        return ()

    def worse_nodes(self, pod: int) -> Iterable[tuple[str, Mask]]:
        """For each soft rule, the nodes on which the replacement would be a new finding."""
        return ()

    def record(self, pod: int, node: int | None, sign: int) -> None:  # noqa: B027
        """Told of each move, with a sign of -1 when a what-if takes it back."""
