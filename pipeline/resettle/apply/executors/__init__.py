"""An executor for each kind of action."""

from collections.abc import Collection, Container, Sequence
from dataclasses import dataclass
from typing import Protocol

from resettle.planfile.document import Move, Steering


@dataclass
class Attempt:
    """A move that the last recheck let go."""

    move: Move
    marks: object  # the pod's, as the recheck saw them
    awaits_replacement: bool
    mending_nodes: Sequence[Container[str]]
    earlier_pods: frozenset[str]  # its siblings before the move
    predicted_node: str | None
    earlier_shortfall: int  # pods that its owner had failed to make even before
    steering: Steering | None = None
    risks: tuple[str, ...] = ()
    shuns_spot: bool = False
    is_started: bool = False
    outdated_by: str | None = None  # the object whose change ended the verdict


class Executor(Protocol):
    @property
    def moves(self) -> Collection[Move]:
        """Those that have started, and whose pod is not yet known to be evicted."""

    def start(self, attempt: Attempt) -> None: ...

    def tick(self) -> list[Attempt]:
        """Go on without blocking. Returns the attempts to start again. May raise Stop."""

    def wind_down(self) -> None:
        """The brake is on: from now on, undo what can be undone."""

    def close(self) -> None:
        """The run ends: finish or undo what has started."""
