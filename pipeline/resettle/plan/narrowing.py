"""Finding which of some nodes can go together, where each trial is dear."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from resettle.model.arrays import Mask
from resettle.model.survival import Failures, Survival
from resettle.plan.losses import refusal_for, refusals_by_source
from resettle.refusal import Refusal

MOST_TRIALS = 12
_FEW = 16


class Objection(NamedTuple):
    refusal: Refusal
    blamed: Mapping[int, Refusal] = {}  # by node, where that can be told

    @classmethod
    def to_all(cls, blamed: Mapping[int, Refusal]) -> "Objection | None":
        return cls(next(iter(blamed.values())), blamed) if blamed else None

    @classmethod
    def of_failures(cls, survival: Survival, after: Failures, removed: Mask) -> "Objection | None":
        loss = next(survival.losses(after, removed), None)
        return loss and cls(refusal_for(loss), refusals_by_source(loss))


def narrow(nodes: list[int], add: Callable[[list[int]], Objection | None]) -> dict[int, Refusal]:
    """Have `add` take as many of the nodes as it will. Returns those that it refused by name.

    Of many nodes that fail as a whole, the last are dropped and not tried by themselves.
    """
    barred: dict[int, Refusal] = {}
    stack = [nodes]
    for _ in range(MOST_TRIALS):
        if not (stack := [each for each in stack if each]):
            break
        if (objection := add(batch := stack.pop())) is None:
            continue
        if len(batch) == 1:
            barred[batch[0]] = objection.blamed.get(batch[0], objection.refusal)
        elif own := [node for node in batch if node in objection.blamed]:
            barred |= {node: objection.blamed[node] for node in own[len(own) // 2 :]}
            stack.append([node for node in batch if node not in barred])
        elif len(batch) > _FEW:
            stack.append(batch[: len(batch) * 7 // 8])
        else:
            half = (len(batch) + 1) // 2
            stack += [batch[half:], batch[:half]]
    return barred
