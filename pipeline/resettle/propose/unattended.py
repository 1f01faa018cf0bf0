"""The auto-merge path: which moves take it, and what a change to it may hold."""

import re
from collections.abc import Iterable
from datetime import datetime, timedelta

from resettle.errors import InputError
from resettle.output import printable
from resettle.planfile.automerge import has_own_scheduler, why_unsafe
from resettle.planfile.document import Move, Plan
from resettle.planfile.folder import EVICTIONS, PLAN_FILE, REPORT_FILE
from resettle.policy.model import Settings
from resettle.propose import layout, shares
from resettle.propose.records_branch import RecordsBranch

_DAY = timedelta(days=1)
_PLAN_FILES = rf"{re.escape(PLAN_FILE)}|{re.escape(REPORT_FILE)}|{EVICTIONS}/[^/]+/[^/]+\.yaml"


def safe_moves(plan: Plan, settings: Settings, records: RecordsBranch, now: datetime) -> list[Move]:
    """The moves that need no person, as many as the limits allow.

    The moves of one workload, and those that depend on each other, are taken all or none.
    """
    if settings.auto_merge is None or has_own_scheduler(plan, settings):
        return []
    limits = settings.auto_merge
    room = min(limits.max_moves, limits.max_per_day - moved_today(records, now))
    closed = {cordon.node for cordon in plan.cordons}
    vetoed = vetoed_workloads(records, settings, now)
    taken: set[str] = set()
    for moves in shares.together(plan, by_workload=True):
        if len(taken) + len(moves) <= room and not any(
            move.node in closed
            or move.workload_key in vetoed
            or why_unsafe(move, move.risks, settings)
            for move in moves
        ):
            taken.update(move.key for move in moves)
    return [move for move in plan.moves if move.key in taken]


def moved_today(records: RecordsBranch, now: datetime, but_for: str | None = None) -> int:
    """The pods that auto-merged plans moved in the last 24 hours, `but_for` one plan's digest."""
    return len(
        {
            entry.uid
            for receipt in records.receipts
            if layout.is_auto(receipt.slot or "") and receipt.plan_digest != but_for
            for entry in receipt.evictions
            if (at := entry.evicted_at or entry.requested_at) and now - at < _DAY
        }
    )


def vetoed_workloads(
    records: RecordsBranch, settings: Settings, now: datetime
) -> set[shares.Workload]:
    """For any rule: what a person has spared is not moved again without one."""
    holds = records.holds(settings, now)
    return {(hold.namespace, hold.workload) for hold in holds if hold.reason == "vetoed"}


def require_alone(slot: str, paths: Iterable[str]) -> None:
    """Nobody reviews a change to the auto-merge path, so it must hold one plan and nothing else."""
    folder = layout.folder_of(slot)
    own = re.compile(rf"{re.escape(folder)}/({_PLAN_FILES})")
    if others := sorted(path for path in paths if not own.fullmatch(path)):
        more = f" and {len(others) - 1:,} more" if others[1:] else ""
        raise InputError(
            printable(
                f"{folder}: needs no approval, so a change to it may hold nothing but its plan; "
                f"this one also touches {others[0]}{more}"
            )
        )
