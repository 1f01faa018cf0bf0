"""The report that a reviewer reads: the plan's README.md, and the pull request's body."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import jinja2

from resettle.markdown import code, escape, prose
from resettle.planfile import blocked, savings, ties, wording
from resettle.planfile.document import Move, Plan
from resettle.planfile.wording import RISKS, counted
from resettle.policy.load import from_document
from resettle.policy.syntax.durations import format_duration

_SHORTEST_ROW = 40


@dataclass
class _Workload:
    namespace: str
    name: str
    moves: list[Move] = field(default_factory=list)

    @property
    def key(self) -> tuple[str, str]:
        return self.namespace, self.name

    @cached_property
    def label(self) -> str:
        return wording.subject(self.namespace, self.name)

    @cached_property
    def risks(self) -> list[str]:
        """But for a missing budget, which is so common that it would drown the others."""
        found = {risk for move in self.moves for risk in wording.risks_of(move)} - {"no-budget"}
        return [risk for risk in RISKS if risk in found]

    @cached_property
    def how(self) -> str:
        actions = Counter(
            f"{move.action}{' (steered)' if move.steering else ''}" for move in self.moves
        )
        return ", ".join(
            f"{action}\N{NO-BREAK SPACE}{pods:,}" for action, pods in sorted(actions.items())
        )

    @cached_property
    def why(self) -> str:
        """Each problem once, with the widest change that the moves make to it."""
        mends = sorted(
            (mend for move in self.moves for mend in move.mends),
            key=lambda mend: mend.counts.domains if mend.counts else 0,
        )
        likely = "" if all(move.certainty == "certain" for move in self.moves) else "likely "
        changes: dict[str, str] = {}
        for mend in mends:
            if not changes.get(problem := wording.problem(mend.rule)):
                change = mend.counts and wording.change(mend.counts)
                changes[problem] = likely + change if change else ""
        return "; ".join(": ".join(filter(None, pair)) for pair in changes.items())

    @property
    def mildness(self) -> tuple[bool, ...]:
        return tuple(risk not in self.risks for risk in RISKS)


def render_report(
    plan: Plan,
    max_characters: int | None = None,
    *,
    folder: str = "",
    whole_url: str | None = None,
) -> str:
    """The report as Markdown.

    `folder` is where the plan lies in a repository. A report longer than `max_characters` keeps
    its totals and its riskiest workloads, and points to the whole at `whole_url`.
    """
    workloads = _workloads(plan.moves)
    totals = _totals(plan, workloads)

    def render(limit: int | None) -> str:
        """`limit` bounds the moves shown in all, and more tightly each other list."""
        return template("planfile/templates/report.md.j2").render(
            totals,
            folder=f"{folder}/" if folder else "",
            whole_url=whole_url,
            few=None if limit is None else limit // 8,
            rows=_rows(limit),
            workloads=workloads if limit is None else _within(workloads, limit),
        )

    lists = (plan.moves, *totals["left"].values(), *totals["remaining"].values())
    return fitted(render, sum(map(len, lists)), max_characters)


def verdict(plan: Plan) -> str:
    """What the plan does, in a few plain words that hold no text from the cluster."""
    workloads = {(move.namespace, move.workload) for move in plan.moves}
    evict = f"Evict {counted(len(plan.moves), 'pod')} of {counted(len(workloads), 'workload')}"
    nodes = counted(len(plan.cordons), "node")
    if in_use := len(ties.remaining(plan)):
        nodes += f" ({in_use:,} {wording.not_emptied(plan)})"
    if plan.until_empty and plan.cordons:
        return f"Drain {nodes}" + ("" if in_use else " until empty")
    if plan.cordons:
        return f"{evict} and cordon {nodes}" if plan.moves else f"Cordon {nodes}"
    return evict if plan.moves else "Nothing to evict"


def fitted(render: Callable[[int | None], str], rows: int, max_characters: int | None) -> str:
    """The whole text if it fits, and else about the longest that a limit on its rows gives."""
    if max_characters is None:
        return render(None)
    if rows * _SHORTEST_ROW <= max_characters and len(whole := render(None)) <= max_characters:
        return whole
    best, lowest, highest = render(0), 0, max_characters // _SHORTEST_ROW
    while highest - lowest > lowest // 16:
        limit = (lowest + highest + 1) // 2
        if len(text := render(limit)) <= max_characters:
            best, lowest = text, limit
        else:
            highest = limit - 1
    return best[:max_characters]


def _rows(limit: int | None) -> int | None:
    """How many of one workload's moves to show, so that it cannot push out the others."""
    return None if limit is None else max(limit // 4, 1)


def _within(riskiest: Iterable[_Workload], limit: int) -> list[_Workload]:
    shown, rows = [], 0
    for workload in riskiest:
        rows += len(workload.moves[: _rows(limit)])
        if rows > limit:
            break
        shown.append(workload)
    return shown


def _workloads(moves: Iterable[Move]) -> list[_Workload]:
    """The riskiest first."""
    found: dict[tuple[str, str], _Workload] = {}
    for move in moves:
        key = (move.namespace, move.workload)
        found.setdefault(key, _Workload(*key)).moves.append(move)
    return sorted(found.values(), key=lambda one: (one.mildness, one.namespace, one.name))


def _totals(plan: Plan, workloads: Sequence[_Workload]) -> dict[str, Any]:
    at_risk = Counter(risk for move in plan.moves for risk in wording.risks_of(move))
    mended = {
        (wording.problem(mend.rule), move.namespace, move.workload)
        for move in plan.moves
        for mend in move.mends
        if mend.rule not in ("DrainNodes", "ConsolidateNodes")  # told by node
    }
    return {
        "plan": plan,
        "verdict": verdict(plan),
        "remaining": ties.remaining(plan),
        "better": [gain for gain in plan.gains if gain.after < gain.before],
        "worse": [gain for gain in plan.gains if gain.after > gain.before],
        "saving": savings.saving_of(plan),
        "is_likely": any(
            move.certainty == "likely" or (move.landing and move.landing.nodes > 1)
            for move in plan.moves
        ),
        "steered": any(move.steering for move in plan.moves),
        "settle": _settle(plan) if at_risk["load-balancer"] else "",
        "all_workloads": len(workloads),
        "waves": len({move.wave for move in plan.moves}),
        "surges": sum(move.action == "surge" for move in plan.moves),
        "risks": [
            (risk, at_risk[risk], [one.label for one in workloads if risk in one.risks])
            for risk in RISKS
            if at_risk[risk]
        ],
        "problems": Counter(problem for problem, _, _ in sorted(mended)).most_common(),
        "namespaces": Counter(sorted(move.namespace for move in plan.moves)).most_common(),
        "victims": sorted(
            (move for move in plan.moves if move.makes_room_for),
            key=lambda move: (move.priority, move.key),
        ),
        "left": blocked.by_reason(plan.blocked),
        "reasons": Counter(one.reason for one in plan.blocked),
    }


def _settle(plan: Plan) -> str:
    surge = from_document(plan.policy, "the plan's policy").settings.surge
    if seconds := surge.settle_for({"load-balancer"}):
        return f", so the old pod stays for {format_duration(seconds)} after the new one is Ready"
    return ", and `surge.settle` is 0s, so the old pod goes at once"


@cache
def template(path: str) -> jinja2.Template:
    """A Markdown template, by its path in the package."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("resettle", "."),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        text=escape, prose=prose, code=code, of=counted, number="{:,}".format
    )
    environment.filters["monthly"] = savings.monthly
    for words in (
        *(wording.moment, wording.problem, wording.listed, wording.place, wording.landing),
        *(wording.risks_of, wording.figure, wording.sentence, wording.not_emptied),
        *(wording.failure, wording.by_why, wording.scope),
    ):
        environment.filters[words.__name__] = words
    environment.globals.update(RISKS=RISKS, REASONS=wording.REASONS)
    environment.globals.update(subject=wording.subject, advice_file=wording.advice_file)
    return environment.get_template(path)
