"""A plan in one line."""

from collections import Counter

from resettle.planfile import savings, ties
from resettle.planfile.document import Plan
from resettle.planfile.wording import not_emptied


def summary(plan: Plan) -> str:
    waves = max((move.wave for move in plan.moves), default=0)
    text = _count(len(plan.moves), "eviction")
    if waves:
        text += f" in {_count(waves, 'wave')}"
    if surges := sum(move.action == "surge" for move in plan.moves):
        text += f" ({surges} by surge)"
    if plan.cordons:
        text += f" and {_count(len(plan.cordons), 'cordon')}"
    text += f" for {_count(sum(plan.findings.values()), 'finding')}"
    if plan.until_empty:
        text = f"forecast: {text}"
    if (saving := savings.saving_of(plan)).is_priced:
        text += f"; deleting the emptied nodes saves {savings.monthly(saving.hourly)} a month"
    if in_use := len(ties.remaining(plan)):
        text += f"; {_count(in_use, 'node')} {not_emptied(plan)}"
    for gain in plan.gains:
        if gain.after > gain.before:
            text += f"; {gain.what} rise from {gain.before} to {gain.after}"
    if reasons := Counter(blocked.reason for blocked in plan.blocked):
        listed = ", ".join(f"{count} {reason}" for reason, count in sorted(reasons.items()))
        text += f"; blocked: {listed}"
    return text


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
