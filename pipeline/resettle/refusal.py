"""Why something is not done: a pod is not moved, made or placed, or a node is not emptied."""

from enum import StrEnum
from typing import NamedTuple


class Reason(StrEnum):
    """Why a finding is left, in the order in which a pod meets these checks."""

    PROTECTED = "protected"
    UNKNOWN = "unknown"
    ROLLOUT = "rollout"
    OUTAGE = "outage"
    VETOED = "vetoed"
    COOLDOWN = "cooldown"
    BUDGET = "budget"
    CAP = "cap"
    DOWNTIME = "downtime"
    NO_GAIN = "no-gain"
    NO_PLACE = "no-place"


class Refusal(NamedTuple):
    reason: str  # a stable word: a Reason, or one that only a receipt uses
    message: str
    remedy: str = ""
    filters: dict[str, int] | None = None  # how many nodes each is the first to reject
    pod: int | None = None  # the one that it is about, where several were tried
    may_wait_pending: bool = False  # nothing is wrong but that no node passes the filters
    limit: str | None = None  # the one of a node group that stops it, in words

    @property
    def lacks_room(self) -> bool:
        return any(name.startswith("NodeResourcesFit") for name in self.filters or ())

    @property
    def detail(self) -> str:
        """The message, with the filters."""
        listed = ", ".join(f"{name} rejects {n}" for name, n in (self.filters or {}).items())
        return f"{self.message} ({listed})" if listed else self.message
