"""The one issue for each cluster that says what is blocked and held, with or without a proposal.

Its number is kept on the records branch. So it is found without a search, and an issue that
someone else opened to look like it is never taken for it.
"""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

import msgspec

from resettle.errors import ResettleError
from resettle.names import safe_name
from resettle.planfile import blocked
from resettle.planfile.document import Blocked, Plan
from resettle.planfile.report import fitted, template
from resettle.propose import comments, texts
from resettle.propose.drains import Drain
from resettle.propose.forges.api import ApiError
from resettle.propose.forges.base import Forge, Issue
from resettle.propose.proposal import Outcome
from resettle.propose.records_branch import RecordsBranch
from resettle.records.holds import Hold

_MARK = "<!-- resettle: dashboard -->"
_DRAINS_MARKS = "<!-- resettle: drains -->", "<!-- resettle: end of drains -->"
_DRAINS = re.compile(".*?".join(_DRAINS_MARKS), re.DOTALL)
_DRAINS_CHARACTERS = 16_000
_TICKED = re.compile(r"^[-*] \[[xX]\] .*<!-- resettle: lift (\w+) -->\s*$", re.MULTILINE)
_GONE = (301, 404, 410)  # moved to another repository, or deleted


class _Memory(msgspec.Struct):
    issue: int | None = None
    since: dict[str, datetime] = {}  # when each finding was first seen blocked


@contextmanager
def as_a_warning(warn: Callable[[str], None]) -> Iterator[None]:
    """Proposals and the applier do without the dashboard."""
    try:
        yield
    except ResettleError as error:
        warn(
            f"the dashboard issue is not kept up: {error}. It needs issues to be enabled, and a "
            "token that may write them; `propose --no-dashboard` does without it"
        )


class Dashboard:
    def __init__(self, forge: Forge, records: RecordsBranch, cluster: str) -> None:
        self._forge, self._records, self._cluster = forge, records, cluster
        self._file = f"dashboard-{safe_name(cluster)}.json"
        try:
            content = (records.folder / self._file).read_bytes()
            self._memory = msgspec.json.decode(content, type=_Memory)
        except (OSError, ValueError):
            self._memory = _Memory()  # it spares no pod, so a damaged one is simply replaced

    def ticked(self, holds: Sequence[Hold]) -> list[Hold]:
        """The vetoes whose box a person has ticked."""
        boxes = _boxes(holds)
        issue = self._issue() if boxes else None
        marks = _TICKED.findall(issue.body) if issue else ()
        return [hold for mark in dict.fromkeys(marks) for hold in boxes.get(mark, ())]

    def update(
        self,
        plan: Plan,
        holds: Sequence[Hold],
        outcomes: Iterable[Outcome],
        drains: Sequence[Drain],
    ) -> Issue | None:
        """It is first opened when there is something to say, and reopened for a new finding."""
        issue, boxes = self._issue(), _boxes(holds)
        if not (issue or plan.blocked or plan.notices or plan.outage or boxes or drains):
            return None
        known = self._memory.since
        since = {key: known.get(key, plan.taken_at) for key in sorted(map(_key, plan.blocked))}
        rows = {
            reason: [one.item(since[_key(one.first)]) for one in groups]
            for reason, groups in blocked.by_reason(plan.blocked).items()
        }
        resting = [hold for hold in holds if hold.reason != "vetoed"]
        moved = sorted(
            {move.workload_key for move in plan.moves}
            | {(one.namespace, one.workload) for one in resting}
        )
        drains_part = _drains_part(drains, issue)
        proposals = [o for o in outcomes if o.url and o.action != "closed" and not o.is_merged]

        def render(limit: int | None) -> str:
            return template("propose/templates/dashboard.md.j2").render(
                plan=plan,
                proposals=proposals,
                left=rows,
                boxes=list(boxes.items()),
                resting=resting,
                moved=moved,
                drains=drains_part,
                limit=limit,
            )

        count = sum(map(len, (*rows.values(), boxes, resting)))
        # The drains' part must have room to grow until the next run.
        most = texts.BODY_CHARACTERS - _DRAINS_CHARACTERS + len(drains_part)
        body = f"{fitted(render, count, most)}\n{_MARK}"
        return self._write(issue, body, since)

    def show_drains(self, drains: Sequence[Drain], is_applier: bool = False) -> Issue | None:
        """Rewrite that part alone. The applier opens no issue, since it may not be wanted."""
        issue = self._issue()
        if issue is None and (is_applier or not drains):
            return None
        part = _drains_part(drains, None if is_applier else issue)
        body, found = _DRAINS.subn(lambda _: part, issue.body if issue else _MARK, count=1)
        return self._write(issue, body if found else f"{part}\n\n{body}", self._memory.since)

    def _write(self, issue: Issue | None, body: str, since: dict[str, datetime]) -> Issue:
        if issue is None:
            # Were the branch closed to this token, each run would open another issue.
            self._remember(None, since)
            title = f"Pod placement dashboard: {safe_name(self._cluster)}"
            issue = self._forge.open_issue(title, body)
        elif body != issue.body:
            is_news = not since.keys() <= self._memory.since.keys()
            self._forge.edit_issue(issue.number, body, reopen=is_news and not issue.is_open)
        self._remember(issue.number, since)
        return issue

    def _remember(self, number: int | None, since: dict[str, datetime]) -> None:
        content = msgspec.json.format(msgspec.json.encode(_Memory(number, since))) + b"\n"
        self._records.put(self._file, content, "the dashboard")

    def _issue(self) -> Issue | None:
        try:
            issue = self._forge.issue(self._memory.issue) if self._memory.issue else None
        except ApiError as error:
            if error.status not in _GONE:
                raise
            return None
        # In a copy of the repository, the number may be that of any other issue.
        return issue if issue and _MARK in issue.body else None


def _drains_part(drains: Sequence[Drain], issue: Issue | None) -> str:
    """While a drain runs, what its applier wrote in `issue` is newer than the records."""
    is_running = any(one.receipt and one.receipt.status == "running" for one in drains)
    if is_running and issue and (written := _DRAINS.search(issue.body)):
        return written[0]

    def render(limit: int | None) -> str:
        return template("propose/templates/drains.md.j2").render(
            drains=drains,
            limit=limit,
            summary=comments.summary,
            node_rows=comments.node_rows,
        )

    text = fitted(render, sum(len(drain.nodes) for drain in drains), _DRAINS_CHARACTERS)
    return f"\n{text}\n".join(_DRAINS_MARKS)


def _key(one: Blocked) -> str:
    return f"{one.namespace or ''}/{one.workload or one.pod or one.node or ''} {one.rule}"


def _boxes(holds: Iterable[Hold]) -> dict[str, list[Hold]]:
    """Each workload's vetoes, by a mark that a later veto changes, so an old tick lifts none."""
    found: dict[tuple[str, str], list[Hold]] = {}
    for hold in holds:
        if hold.reason == "vetoed":
            found.setdefault((hold.namespace, hold.workload), []).append(hold)
    return {
        hashlib.sha256(f"{name} {own[0].since}".encode()).hexdigest()[:16]: own
        for name, own in sorted(found.items())
    }
