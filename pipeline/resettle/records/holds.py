"""Which workloads the records say to leave alone, and until when."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from resettle.policy.model import Settings
from resettle.policy.rules import Consolidate
from resettle.records.documents import Entry, Lift, Receipt, Subject, Veto
from resettle.records.folder import AnyRecord, read_records

# A finding "returns" if it takes another plan within this long of the end of the last hold.
RETURN_WITHIN = timedelta(days=1)
LONGEST_BACK_OFF = timedelta(days=7)
# These findings return by design, so their return says nothing of a fight.
RECURRING_RULES = ("PodLifeTime", "RemoveFailedPods")


class Hold(Struct, frozen=True):
    """What the records say of a workload: leave it alone, for one rule or (None) for all."""

    namespace: str
    workload: str
    rule: str | None
    reason: Literal["vetoed", "cooldown"]
    message: str
    until: datetime
    since: datetime | None = None  # of a veto


class _PastPlan(NamedTuple):
    """One plan's evictions from one workload, for one rule."""

    at: datetime
    is_complete: bool  # it meant to mend the whole finding, and carried that out


def read_holds(folder: Path, cluster_name: str, settings: Settings, now: datetime) -> list[Hold]:
    """The holds in force at `now`: vetoes first, then the longest first."""
    records = [record for record in read_records(folder) if record.cluster == cluster_name]
    receipts = [record for record in records if isinstance(record, Receipt)]
    holds = [*_vetoes(records, settings), *_cooldowns(receipts, settings)]
    holds.sort(key=lambda h: (h.reason != "vetoed", now - h.until, h.namespace, h.workload))
    longest: dict[tuple[str, str, str | None, str], Hold] = {}
    for hold in holds:
        if hold.until > now:
            longest.setdefault((hold.namespace, hold.workload, hold.rule, hold.reason), hold)
    return list(longest.values())


def _vetoes(records: list[AnyRecord], settings: Settings) -> Iterator[Hold]:
    """A lift also covers a later word of the same veto, such as the receipt of its plan."""
    lifts = sorted((one for one in records if isinstance(one, Lift)), key=lambda one: one.lifted_at)
    lifted_at = {subject: lift.lifted_at for lift in lifts for subject in lift.workloads}
    vetoes = [(record, at, subject) for record in records for at, subject in _vetoed(record)]
    lifted = {
        (record.plan_digest or at, subject)
        for record, at, subject in vetoes
        if subject in lifted_at and at <= lifted_at[subject]
    }
    for record, at, one in vetoes:
        if (record.plan_digest or at, one) not in lifted:
            until = after(at, timedelta(seconds=settings.veto_seconds))
            where = f" in {record.pull_request}" if record.pull_request else ""
            message = f"vetoed{where} on {_show(at)}; left alone until {_show(until)}"
            yield Hold(one.namespace, one.workload, one.rule, "vetoed", message, until, at)


def _vetoed(record: AnyRecord) -> Iterator[tuple[datetime, Subject]]:
    if isinstance(record, Veto):
        yield from ((record.vetoed_at, subject) for subject in record.workloads)
    elif isinstance(record, Receipt):
        for entry in record.evictions:
            if entry.outcome == "vetoed":
                for rule in (entry.rule, *entry.other_rules):
                    yield record.started_at, replace(_subject(entry), rule=rule)
        for cordon in record.cordons:
            if (cordon.purpose, cordon.outcome, cordon.reason) == ("consolidate", "vetoed", None):
                node = f"Node/{cordon.node}"
                yield (
                    record.started_at,
                    Subject(namespace="", workload=node, rule=Consolidate.plugin),
                )


def _cooldowns(receipts: Iterable[Receipt], settings: Settings) -> Iterator[Hold]:
    cooldown = timedelta(seconds=settings.cooldown_seconds)
    if not cooldown:
        return
    for subject, plans in _past_plans(receipts).items():
        last = plans[-1].at
        until = after(last, cooldown)
        message = f"last moved on {_show(last)}; left alone until {_show(until)}"
        yield Hold(subject.namespace, subject.workload, None, "cooldown", message, until)
        returns = 0 if subject.rule in RECURRING_RULES else _returns(plans, cooldown)
        if returns:
            until = after(last, _back_off(cooldown, returns))
            message = (
                f"this finding came back after it was mended, {returns + 1} plans in a row, so "
                f"something keeps undoing the moves; left alone until {_show(until)}"
            )
            yield Hold(
                subject.namespace, subject.workload, subject.rule, "cooldown", message, until
            )


def _past_plans(receipts: Iterable[Receipt]) -> dict[Subject, list[_PastPlan]]:
    """Oldest first. A plan that took several runs has several receipts, and counts once."""
    by_plan: dict[Subject, dict[object, _PastPlan]] = defaultdict(dict)
    for receipt in receipts:
        entries = defaultdict(list)
        for entry in receipt.evictions:
            if entry.replacement != "none":  # clearing a finished pod away moves nothing
                entries[_subject(entry)].append(entry)
        for subject, own in entries.items():
            if times := [time for entry in own if (time := _moved_at(entry))]:
                past = _PastPlan(max(times), not any(map(_is_left_over, own)))
                plan = receipt.plan_digest or receipt.started_at
                by_plan[subject][plan] = max(past, by_plan[subject].get(plan, past))
    return {subject: sorted(plans.values()) for subject, plans in by_plan.items()}


def _moved_at(entry: Entry) -> datetime | None:
    """A request that was never answered may have evicted, so it counts."""
    return entry.evicted_at or (entry.requested_at if entry.outcome == "requested" else None)


def _is_left_over(entry: Entry) -> bool:
    is_moot = entry.reason in ("gone", "replaced", "mended")
    return entry.leaves_finding or not (_moved_at(entry) or is_moot)


def _returns(plans: list[_PastPlan], cooldown: timedelta) -> int:
    """How often in a row the finding has come back. Finishing a capped job is no return."""
    returns = 0
    for earlier, later in pairwise(plans):
        if later.at - earlier.at > _back_off(cooldown, returns) + RETURN_WITHIN:
            returns = 0
        elif earlier.is_complete:
            returns += 1
    return returns


def _back_off(cooldown: timedelta, returns: int) -> timedelta:
    doubled = cooldown.total_seconds() * 2 ** min(returns, 32)
    return max(cooldown, timedelta(seconds=min(doubled, LONGEST_BACK_OFF.total_seconds())))


def _subject(entry: Entry) -> Subject:
    return Subject(namespace=entry.namespace, workload=entry.workload, rule=entry.rule)


def after(time: datetime, span: timedelta) -> datetime:
    """At the latest, the last time that there is."""
    return time + min(span, datetime.max.replace(tzinfo=UTC) - time)


def _show(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
