"""A plan in one line."""

from collections import Counter

from resettle.planfile import savings, ties
from resettle.planfile.document import Plan
from resettle.planfile.wording import counted, not_emptied, scope


def summary(plan: Plan) -> str:
    waves = max((move.wave for move in plan.moves), default=0)
    text = counted(len(plan.moves), "eviction")
    if waves:
        text += f" in {counted(waves, 'wave')}"
    if surges := sum(move.action == "surge" for move in plan.moves):
        text += f" ({surges} by surge)"
    if plan.cordons:
        text += f" and {counted(len(plan.cordons), 'cordon')}"
    text += f" for {counted(sum(plan.findings.values()), 'finding')}{scope(plan)}"
    if plan.until_empty:
        text = f"forecast: {text}"
    if (saving := savings.saving_of(plan)).is_priced:
        text += f"; deleting the emptied nodes saves {savings.monthly(saving.hourly)} a month"
    if in_use := len(ties.remaining(plan)):
        text += f"; {counted(in_use, 'node')} {not_emptied(plan)}"
    for gain in plan.gains:
        if gain.after > gain.before:
            text += f"; {gain.what} rise from {gain.before} to {gain.after}"
    if reasons := Counter(blocked.reason for blocked in plan.blocked):
        listed = ", ".join(f"{count} {reason}" for reason, count in sorted(reasons.items()))
        text += f"; blocked: {listed}"
    return text
