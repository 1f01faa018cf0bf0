"""What the planner works towards: a goal for each finding, or for those that share a measure."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache

import numpy as np

from resettle.check.findings import Finding
from resettle.model.arrays import NO_ROWS, Ints, Mask, column
from resettle.model.cluster import ClusterModel
from resettle.model.scheduler import Scheduler
from resettle.plan import refusals
from resettle.plan.actions import EVICT, REMOVE, Need
from resettle.plan.measures import Measure
from resettle.refusal import Refusal
from resettle.sql.database import Database
from resettle.sql.policy_tables import strategies_of

NO_STRATEGY = -1  # of a finding that no plugin of the policy makes
Movable = Callable[[Ints], Mask]


class Context:
    """What every rule may look at."""

    def __init__(self, database: Database) -> None:
        self.database, self.cluster = database, ClusterModel(database)
        self.scheduler = Scheduler(self.cluster)
        self.rules = [strategy.rule for _, strategy in strategies_of(database.policy)]
        self.is_evicted = np.zeros(self.cluster.pods.count, np.bool_)  # by the plan so far
        self.refused: dict[int, Refusal] = {}  # why each pod was last left
        self.unplaceable: set[int] = set()  # pods that have made moves of several fail
        self.watched = cache(self._watched)

    def movers(self, finding: Finding, rows: Ints) -> Ints:
        """The live pods among these rows that the finding's strategy looks at."""
        pods = rows[rows < self.cluster.pods.count]
        return pods[self.watched(finding.strategy_id)[pods] & self.cluster.pods.is_live[pods]]

    def waits_for_terminating(self, row: int) -> bool:
        """Whether a row that fits nowhere will once the pods that were terminating have gone."""
        pods, ledger = self.cluster.pods, self.cluster.ledger
        terminating = np.flatnonzero(pods.holds_room & ~pods.is_live).tolist()
        with ledger.what_if():
            for pod in terminating:
                ledger.delete(pod)
            return bool(terminating and self.scheduler.filters.feasible(row).any())

    def _watched(self, strategy_id: int) -> Mask:
        if strategy_id == NO_STRATEGY:
            return np.ones(self.cluster.pods.count, np.bool_)
        query = f"SELECT pod_id FROM strategy_pods WHERE strategy_id = {strategy_id:d}"
        watched = np.zeros(self.cluster.pods.count, np.bool_)
        watched[column(self.database.table(query), "pod_id")] = True
        return watched


class Goal:
    """Lowering a measure by moving some of `pods`."""

    # Within a workload, goals of low rank go first: their moves may mend the others for free.
    rank = 10**9
    ties_workloads = True  # whether its pods' workloads are to be planned in rank order
    goes_last = False  # whether it waits for all other moves, which may change what it sees
    names_its_pod = False  # whether there is no choice of pod
    has_sides = False  # whether its pods clash in pairs, so that a move alters only its own pairs
    may_strand = False  # the policy asks, in so many words, for evictions that find no place
    may_add_node = True  # whether calling the autoscaler could serve it
    follows: Sequence[int] = ()  # pods that are to have moved before its own
    beneficiary: int | None = None  # the pod that it makes room for
    if_idle = refusals.MENDS_ITSELF  # why its findings stand, if it closes with no move of its own

    def __init__(
        self, context: Context, findings: list[Finding], measure: Measure, pods: Ints
    ) -> None:
        self.context, self.cluster = context, context.cluster
        self.findings, self.measure, self.pods = findings, measure, pods
        self.first = findings[0]
        self.action = REMOVE if self.first.action == Need.REMOVE else EVICT
        # Whether its moves may leave a workload with no Ready pod:
        self.allows_downtime = context.database.policy.settings.downtime == "allow"
        self.first_cost = measure.cost()
        self.bystanders = 0  # that were moved for it
        self.moves = 0  # that mend or lessen it
        self.refusal: Refusal | None = None  # why it was last left
        self.refused: dict[int, Refusal] = {}  # and why each pod was

    def is_open(self) -> bool:
        return self.measure.cost() > 0

    def urgency(self) -> tuple[int, ...]:
        """Hard rules before the rest. In each, a flexible pod must not take a picky one's node."""
        if not len(self.pods):
            return 4, self.first.urgency, 0, 0, 0
        tier = 1 if self.first.is_hard else 2 if self.names_its_pod else 3
        pod = int(self.pods[0])
        row = self.cluster.pods.replacement(pod)
        size, loss = int(self.cluster.specs.amounts(row)[0]), int(self.cluster.pods.loss_rank[pod])
        # Pickiness matters only for the few: beyond that, the pod whose loss hurts least is first.
        count = min(int(np.count_nonzero(self.places(row))), 32)
        return tier, self.first.urgency, count, -size if count < 32 else 0, loss

    def places(self, row: int) -> Mask:
        """Roughly, where a replacement could help."""
        return self.context.scheduler.filters.roomy(row)

    def benefit(self, pods: Ints, movable: Movable) -> Ints:
        """Pods are tried in descending order of this, and never at 0."""
        return self.measure.benefit(pods)

    def concerns(self, pod: int) -> bool:
        """Whether the pod is part of a finding that is about more than itself."""
        return not self.names_its_pod and self.beneficiary is None and pod in self.pods

    def is_about(self, pod: int) -> bool:
        """Whether one of its findings is the pod's own."""
        return False

    def wanted(self, pod: int, lowered: Mask) -> Mask:
        """Of the nodes on which a landing lowers the measure, those that count as a mend."""
        return lowered

    def place_of(self, pod: int) -> Hashable:
        """Siblings in the same place fare alike, so that only a few need be tried."""
        return None

    def companions(self, pod: int) -> Ints:
        """Where the pod's leaving mends nothing unless others leave too: all of them."""
        return NO_ROWS

    def alternatives(self, pod: int) -> list[int]:
        """The pods that could leave its node in place of the pod and its companions."""
        return []

    def needs_pending(self, pod: int, waiting: list[int]) -> bool:
        """Whether evicting the pod serves the goal even if its replacement finds no node."""
        return False

    def left(self) -> list[Finding]:
        """The findings that still stand."""
        return self.findings if self.is_open() else []

    def finding_for(self, pod: int) -> Finding:
        """The finding that this pod is evicted for."""
        return self.first


class PodGoal(Goal):
    """One pod must leave its node."""

    rank = 0
    names_its_pod = True
    if_idle = refusals.MOVED_FOR_ANOTHER

    def __init__(self, context: Context, finding: Finding, measure: Measure) -> None:
        super().__init__(context, [finding], measure, np.array([finding.pod_id]))

    def is_open(self) -> bool:
        return not self.context.is_evicted[self.pods[0]]

    def needs_pending(self, pod: int, waiting: list[int]) -> bool:
        return True
