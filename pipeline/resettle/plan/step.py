"""One move, as the search holds it."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from resettle.model.arrays import NO_ROWS, Ints, Mask
from resettle.plan.actions import Action
from resettle.plan.goals import Goal
from resettle.plan.measures import Measure
from resettle.planfile.document import Steering
from resettle.refusal import Refusal


class Offer(NamedTuple):
    """A group can add a node for a replacement that fits nowhere."""

    group: str | None
    title: str
    doubt: Refusal | None = None  # why its node may not come
    may_be_spot: bool = False


@dataclass
class Step:
    """An eviction that is fit to be made."""

    pod: int
    goals: list[Goal]  # that it mends or lessens; the first is the one that it is made for
    action: Action
    node: int | None = None  # where its replacement is expected
    is_certain: bool = True
    offer: Offer | None = None  # of the new node that its replacement waits for
    displaces: bool = False  # its replacement preempts placeholders
    leaves_none_ready: bool = False
    ended_service: str | None = None  # that it leaves with no Ready pod
    leaves_only_spot: bool = False  # it could leave its workload with no pod off spot nodes
    shuns_spot: bool = False  # a landing on one is a miss, which undoes a surge
    best: Ints = field(default_factory=NO_ROWS.copy)  # the nodes with the top score
    places: Mask | None = None
    wanted: Mask | None = None
    steering: Steering | None = None
    unsure: tuple[Measure, ...] = ()  # that it lowers only on some of `places`
    together: str | None = None  # shared by steps that help only if all are made
    wave: int = 0
    after: list[int] = field(default_factory=list)

    @property
    def waits_for_node(self) -> bool:
        return self.offer is not None

    @property
    def is_down_until_node(self) -> bool:
        return self.waits_for_node and self.action.disrupts

    @property
    def replacement(self) -> Literal["scheduled", "pending", "none"]:
        if not self.action.is_replaced:
            return "none"
        return "pending" if self.node is None and not self.waits_for_node else "scheduled"
