"""The kinds of move: what each is charged to, and how it changes the cluster."""

from collections.abc import Callable
from enum import StrEnum
from typing import Literal

from resettle.model.scheduler import Prediction, Scheduler, Target
from resettle.refusal import Refusal

_Find = Callable[[], Target]


class Need(StrEnum):
    """What could mend a finding: its `action` in SQL."""

    MOVE = "move"
    RESTART = "restart"
    REMOVE = "remove"
    MAKE_ROOM = "make-room"
    REPORT = "report"


class Action:
    """An eviction, after which the pod's controller makes a replacement."""

    name: Literal["evict", "surge"] = "evict"  # in plan.yaml, which picks manifest and executor
    is_replaced = True
    disrupts = True  # its workload is a pod short for a while, which budgets limit

    def predict(self, scheduler: Scheduler, pod: int, target: _Find) -> Prediction | Refusal:
        with scheduler.cluster.ledger.what_if():
            scheduler.cluster.ledger.terminate(pod)
            return scheduler.predict(pod, target, is_prompt=self is STEP_ASIDE)


class _Remove(Action):
    """An eviction after which no replacement is due."""

    is_replaced = False


class _Surge(Action):
    """The replacement starts beside the pod, which is evicted once that is Ready."""

    name = "surge"
    disrupts = False

    def predict(self, scheduler: Scheduler, pod: int, target: _Find) -> Prediction | Refusal:
        return scheduler.predict_beside(pod, target)


EVICT, REMOVE, SURGE = Action(), _Remove(), _Surge()
# A bystander's eviction. The room that it leaves would draw it back, but holds until it has gone.
STEP_ASIDE = Action()
