"""The nodes that groups would add for replacements which fit nowhere."""

from functools import cached_property

import numpy as np

from resettle.model.arrays import NOWHERE, Mask
from resettle.model.cluster import ClusterModel
from resettle.model.growth import Growth
from resettle.model.scheduler import Scheduler
from resettle.model.templates import KARPENTER, Group
from resettle.plan.actions import Action
from resettle.plan.goals import Context
from resettle.plan.scope import Scope
from resettle.plan.step import Offer, Step
from resettle.refusal import Reason, Refusal

_KNOWN = "SELECT 1 FROM group_facts WHERE NOT is_fixed LIMIT 1"
# waitForNode says that some autoscaler adds nodes, although the snapshot shows none.
_UNSEEN = Offer(None, "the autoscaler")


def needs_node(why: str, remedy: str) -> Refusal:
    return Refusal(
        Reason.NO_PLACE, f"its replacement needs a new node{why}", remedy, may_wait_pending=True
    )


def how_to_close(group: Group) -> str:
    """The ways to keep a group from adding nodes like those of a drain."""
    if group.autoscaler == KARPENTER:
        ways = "set its spec.limits.cpu to 0, or narrow its requirements"
        return f"cap {group.title} ({ways}), or add a NoSchedule taint to its template"
    return (
        f"cap {group.title} (lower its maximum to its minimum), "
        "or give all its nodes and its template a NoSchedule taint"
    )


class Supply:
    """The search's arrays have no place for new nodes, so it asks a second model, which has the
    same rows. That is made at the first question, and catches up with the plan before each."""

    def __init__(self, context: Context, scope: Scope) -> None:
        self._context, self._scope = context, scope
        self._waiting: list[Step] = []
        self._booked: list[Step] = []  # those of them that have their node in the second model
        self._rows: dict[int, None] = {}  # of their replacements
        self._marks = [0, 0]  # in the two ledgers, at the last catching up
        self._unsynced: set[int] = set()  # rows that no longer wait

    @cached_property
    def knows_groups(self) -> bool:
        return bool(self._context.database.values(_KNOWN)) and self._twin.growth is not None

    def record(self, step: Step, sign: int) -> None:
        if step.waits_for_node and sign > 0:
            self._waiting.append(step)
            self._rows[self._context.cluster.pods.replacement(step.pod)] = None
        elif step.waits_for_node:
            self._waiting.pop()
            self._unsynced.add(self._rows.popitem()[0])

    def rows(self) -> list[int]:
        """The replacements that wait for a new node."""
        return [*self._rows]

    def offer(self, pod: int, action: Action) -> Offer | Refusal | None:
        """None if no group would help, for a cause that the filters already give."""
        if not self.knows_groups:
            return _UNSEEN._replace(may_be_spot=bool(self._context.cluster.nodes.is_spot.any()))
        self._catch_up()
        growth, cluster = self._growth, self._twin.cluster
        row = cluster.pods.replacement(pod)
        offers = growth.offers(row)
        with cluster.what_if():
            if (node := self._place(pod, action)) == NOWHERE:
                why = growth.obstacle(row, self._retired)
                return why and needs_node(f", and {why.message}", why.remedy or "add one")
            # It may owe a place on an old node to one that was added for a sibling.
            group = growth.supplier(node) or growth.supplier(cluster.nodes.listed)
            doubt = growth.doubt(row)
        if group is None:
            return None
        if rival := self._rival(row, group, offers & self._retired):
            danger = f", and {rival.title} could add one that --drain selects"
            return needs_node(danger, how_to_close(rival))
        may_be_spot = bool((offers & growth.templates.is_spot).any())
        return Offer(group.name, group.title, doubt, may_be_spot)

    def _rival(self, row: int, supplier: Group, retired: Mask) -> Group | None:
        """Karpenter tries heavier pools first, unless the pod prefers another's nodes."""
        templates = self._growth.templates
        goes_by_weight = self._twin.cluster.specs[row].preference_id is None
        for group in (
            templates.groups[each] for each in map(int, np.unique(templates.group[retired]))
        ):
            are_pools = group.autoscaler == supplier.autoscaler == KARPENTER
            if not (are_pools and goes_by_weight and group.weight < supplier.weight):
                return group
        return None

    def _catch_up(self) -> None:
        cluster, plan = self._twin.cluster, self._context.cluster.ledger
        booked, ledger = self._booked, cluster.ledger
        if booked and not any(
            step is booked[-1] for step in self._waiting[len(booked) - 1 : len(booked)]
        ):
            for step in booked:
                ledger.delete(cluster.pods.replacement(step.pod))
            self._growth.take_back()
            booked.clear()
        for step in self._waiting[len(booked) :]:
            self._place(step.pod, step.action)
            booked.append(step)
        for index, each in enumerate((plan, ledger)):
            self._unsynced |= each.touched(self._marks[index])
            self._marks[index] = each.mark
        for row in sorted(row for row in self._unsynced if row not in self._rows):
            node, live = plan.bound_node.item(row), plan.live.item(row)
            if (node, live) != (ledger.bound_node.item(row), ledger.live.item(row)):
                ledger.place(row, node)
                ledger.revive(row, live)
        self._unsynced.clear()

    def _place(self, pod: int, action: Action) -> int:
        ledger, row = self._twin.cluster.ledger, self._twin.cluster.pods.replacement(pod)
        if action.disrupts:
            ledger.delete(pod)
        self._twin.schedule(lambda: [[row]])
        return ledger.bound_node.item(row)

    @cached_property
    def _retired(self) -> Mask:
        """The templates that a drain's selectors match."""
        return self._growth.templates.matching_any(self._scope.drained)

    @cached_property
    def _twin(self) -> Scheduler:
        return Scheduler(ClusterModel(self._context.database, grows=True))

    @property
    def _growth(self) -> Growth:
        assert self._twin.growth
        return self._twin.growth
