"""Printing findings."""

from collections import defaultdict

from resettle.check.findings import Finding, identity
from resettle.output import print_rows

_JSON_COLUMNS = (
    "namespace",
    "workload",
    "pod",
    "node_name",
    "rule",
    "kind",
    "is_hard",
    "action",
    "profile",
    "message",
)


def print_findings(findings: list[Finding], style: str) -> None:
    """As JSON, one array. For people, the findings and then a summary per namespace."""
    first: dict[object, Finding] = {}
    for finding in findings:
        first.setdefault(identity(finding), finding)
    distinct = list(first.values())
    if style == "json":
        rows = [[getattr(finding, name) for name in _JSON_COLUMNS] for finding in distinct]
        print_rows(_JSON_COLUMNS, rows, style)
    elif not distinct:
        print("No findings.")
    else:
        rows = [
            [f.namespace or "", f.workload or "", f.pod or "", f.kind, f.message] for f in distinct
        ]
        print_rows(("namespace", "workload", "pod", "kind", "finding"), rows, style)
        print()
        print_rows(
            ("namespace", "findings", "hard", "workloads", "kinds"), _summary(distinct), style
        )


def _summary(findings: list[Finding]) -> list[tuple[str, int, int, int, str]]:
    grouped: dict[str, list[Finding]] = defaultdict(list)
    for finding in findings:
        grouped[finding.namespace or "(nodes)"].append(finding)
    return [
        (
            namespace,
            len(own),
            sum(finding.is_hard for finding in own),
            len({finding.workload for finding in own} - {None}),
            ", ".join(sorted({finding.kind for finding in own})),
        )
        for namespace, own in grouped.items()
    ]
