"""The recheck, as a real run and a dry run both ask it."""

from collections.abc import Sequence

from msgspec.structs import replace

from resettle.apply.stop import halt
from resettle.plan.recheck import Verdict, recheck, shuts_out, unemptiable
from resettle.planfile.automerge import why_unsafe
from resettle.planfile.document import Cordon, Move
from resettle.planfile.verify import Reviewed
from resettle.refusal import Refusal
from resettle.snapshot.folder import Snapshot


def judge(
    snapshot: Snapshot,
    reviewed: Reviewed,
    moves: Sequence[Move],
    still_open: Sequence[Move],
    cordons: Sequence[Cordon],
) -> list[Verdict]:
    """A verdict for each move. One that nobody reviewed must be safe on the cluster as it is."""
    plan = reviewed.plan
    rules = reviewed.policy, plan.scheduler_config
    verdicts = recheck(
        snapshot,
        *rules,
        moves,
        still_open,
        cordons,
        until_empty=plan.until_empty,
        drained=plan.drained,
    )
    unsafe = {each.move.uid: why for each in verdicts if (why := _why_unsafe(each, reviewed))}
    if not unsafe:
        return verdicts
    # The others were judged as going together with these, so they are judged again.
    return [
        Verdict(move, "skip", "unsafe", f"it needs a review: {unsafe[move.uid]}")
        if move.uid in unsafe
        else Verdict(move, "wait")
        for move in moves
    ]


def nodes_to_keep(
    snapshot: Snapshot,
    reviewed: Reviewed,
    still_open: Sequence[Move],
    cordons: Sequence[Cordon] | None = None,
) -> dict[str, Refusal]:
    """Those that were to be consolidated, and can no longer be emptied or spared.

    Halts if a drain's nodes are the last that some pods could use. `cordons` default to all.
    """
    cordons = reviewed.cordons if cordons is None else cordons
    rules = reviewed.policy, reviewed.plan.scheduler_config
    if why := shuts_out(snapshot, *rules, cordons, reviewed.approved):
        message = f"the drained nodes are needed, since {why}; open or add one and run apply again"
        raise halt("last-open-node", f"{message}, or call the drain off")
    return unemptiable(snapshot, *rules, cordons, still_open)


def _why_unsafe(verdict: Verdict, reviewed: Reviewed) -> str | None:
    if not (reviewed.is_unattended and verdict.action == "go"):
        return None
    if verdict.workload != verdict.move.workload:  # vetoes go by that name
        return f"the plan says {verdict.move.workload}, but it is a pod of {verdict.workload}"
    move = replace(verdict.move, replacement=verdict.replacement)
    return why_unsafe(move, verdict.risks, reviewed.policy.settings)
