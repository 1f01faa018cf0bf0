"""Printing a verdict on manifests: for a terminal, as Markdown, and as GitHub annotations."""

import os
from collections import Counter
from collections.abc import Iterator

from resettle.manifests.findings import COLUMNS, Finding
from resettle.manifests.judge import Verdict
from resettle.manifests.reading import ACCEPT, STANDARD_INPUT, counted
from resettle.manifests.recognition import WORKLOADS
from resettle.manifests.workloads import SHORT_LIVED, Workload
from resettle.markdown import code, escape
from resettle.output import print_rows, print_text, printable

_LEVELS = {"failed": "error", "unknown": "warning", "accepted": "notice"}
_MOST_ANNOTATIONS = 10  # of each level in one step; GitHub drops the rest without a word


def print_verdict(verdict: Verdict, passed_over: Counter[str], style: str) -> None:
    if style == "json":
        print_rows(COLUMNS, (each.row for each in verdict.findings), style)
        return
    print_text(_summary(verdict), style)
    if verdict.workloads:
        print()
        rows = [("/".join(w.key), _change(w), _result(w, verdict)) for w in verdict.workloads]
        print_rows(("workload", "change", "findings"), rows, style)
    for each in verdict.findings:
        print()
        _print_finding(each, style)
    if verdict.has_failed:
        print()
        print_text(
            f'To accept a finding, annotate its workload: {ACCEPT}CHECK: "the reason".', style
        )
    if passed_over:
        print()
        print_text(f"Passed over: {counted(passed_over)}.", style)


def _print_finding(finding: Finding, style: str) -> None:
    place = f"{finding.file}:{finding.line}" if finding.file else ""
    if style == "markdown":
        words = escape(printable(f"{finding.message}. {_way_on(finding)}"))
        where = f" at {code(printable(place))}" if place else ""
        print(f"- {code('/'.join(finding.key))}{where}, **{finding.check}**: {words}")
    else:
        print_text(f"{place and f'{place}: '}{_title(finding)}: {finding.message}.", style)
        print_text(_way_on(finding), style, indent="  ")


def annotations(verdict: Verdict) -> Iterator[str]:
    """Workflow commands, which GitHub shows beside the lines of a pull request."""
    for status, level in _LEVELS.items():
        own = [each for each in verdict.findings if each.status == status]
        shown = own if len(own) <= _MOST_ANNOTATIONS else own[: _MOST_ANNOTATIONS - 1]
        yield from map(_annotation, shown)
        if rest := own[len(shown) :]:
            names = _escaped(", ".join(map(_title, rest)), "%")
            yield f"::{level} title={len(rest)} more findings::The report has them in full: {names}"


def _annotation(finding: Finding) -> str:
    properties = {"title": _title(finding)}
    if finding.file not in (None, STANDARD_INPUT):
        file = os.path.relpath(str(finding.file)).replace(os.sep, "/")
        properties = {"file": file, "line": str(finding.line)} | properties
    listed = ",".join(f"{key}={_escaped(text, '%:,')}" for key, text in properties.items())
    message = f"{finding.message[0].upper()}{finding.message[1:]}. {_way_on(finding)}"
    return f"::{_LEVELS[finding.status]} {listed}::{_escaped(message, '%')}"


def _escaped(text: str, special: str) -> str:
    return printable(text).translate({ord(each): f"%{ord(each):02X}" for each in special})


def _title(finding: Finding) -> str:
    return f"{'/'.join(finding.key)} ({finding.check})"


def _way_on(finding: Finding) -> str:
    if finding.reason:
        return f"Accepted: {finding.reason.rstrip('.')}."
    return f"{'Not judged. To judge it' if finding.is_unknown else 'To mend'}: {finding.remedy}."


def _summary(verdict: Verdict) -> str:
    counts = Counter(each.status for each in verdict.findings)
    refused = {e.key for e in verdict.findings if e.manifest and e.manifest.title == e.key.workload}
    keys = {key for key in refused if key.workload.partition("/")[0] in WORKLOADS}
    keys |= {each.key for each in verdict.workloads}
    parts = [f"Workloads: {len(keys)}.", f"Findings: {counts['failed'] or 'none'}."]
    others = {
        "Accepted": counts["accepted"],
        "Not judged": counts["unknown"],
        "Left out, as the snapshot has them too": verdict.old_findings,
    }
    return " ".join(parts + [f"{words}: {count}." for words, count in others.items() if count])


def _change(workload: Workload) -> str:
    count, running = workload.owner.replicas, workload.running
    if running is None or workload.owner.kind in SHORT_LIVED:
        start = "applied again" if running else "new"
        return start if count is None else f"{start}, {count} replica{'s' * (count != 1)}"
    parts = ["rolls out" if workload.rolls_out else "new template"] if workload.is_changed else []
    if count != running.owner.replicas and count is not None:
        parts.append(f"from {running.owner.replicas} to {count} replicas")
    return ", ".join(parts) or "none seen"


def _result(workload: Workload, verdict: Verdict) -> str:
    own = [each for each in verdict.findings if each.key == workload.key]
    words = (f"{e.check}" if e.status == "failed" else f"{e.check} ({e.status})" for e in own)
    return ", ".join(dict.fromkeys(words)) or "none"
