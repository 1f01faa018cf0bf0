"""Which moves are safe enough to merge and apply with no review.

`propose` and `verify` judge a move by the risks that its plan gives it. Whoever edits the plan can
edit those, so the applier asks again with the risks that it finds on the live cluster.
"""

from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from resettle.planfile.document import Move, Plan
from resettle.planfile.wording import RISKS, counted
from resettle.policy.model import UNSAFE_RISKS, Settings

AUTO_SUFFIX = "+auto"
_OFF = "the policy does not set resettle.autoMerge"


def is_auto_merge_path(folder: Path) -> bool:
    return any(path.name.endswith(AUTO_SUFFIX) for path in (folder.absolute(), folder.resolve()))


def why_unsafe(move: Move, risks: Collection[str], settings: Settings) -> str | None:
    """Why the move needs a person's approval, given that it has these `risks`."""
    allowed = settings.auto_merge
    if allowed is None:
        return _OFF
    if not any(fnmatchcase(move.namespace, glob) for glob in allowed.namespaces):
        return "its namespace is not among resettle.autoMerge.namespaces"
    if move.waits_for_node:
        return "it needs a new node, which may not come"
    for risk in UNSAFE_RISKS:
        is_there = risk in risks or (risk == "stays-pending" and move.replacement == "pending")
        if is_there and risk not in allowed.tolerated_risks:
            return f"it has the risk {risk} ({RISKS[risk].meaning})"
    return None


def has_own_scheduler(plan: Plan, settings: Settings) -> bool:
    """Whether its scheduler configuration, by which the applier judges, is not the policy's.

    An edit could hide a spot node, a lack of room, or a scheduler that is not modelled.
    """
    return plan.scheduler_config != settings.scheduler_config


def breaches(plan: Plan, settings: Settings) -> Iterator[str]:
    """Why the plan as a whole may not be applied without a review."""
    if settings.auto_merge is None:
        yield _OFF
        return
    if plan.cordons or plan.drain:
        yield "it cordons nodes"
    if has_own_scheduler(plan, settings):
        yield "its schedulerConfig is not the policy's, and nobody has reviewed that"
    if len(plan.moves) > (most := settings.auto_merge.max_moves):
        moves = counted(len(plan.moves), "move")
        yield f"it has {moves} where resettle.autoMerge.maxMoves allows {most}"
    for move in plan.moves:
        if why := why_unsafe(move, move.risks, settings):
            yield f"{move.key}: {why}"
