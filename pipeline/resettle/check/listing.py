"""Printing findings."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import TypeVar

from resettle.check.findings import Finding, identity
from resettle.output import cell_text, print_rows, print_text
from resettle.sql.database import Database

_Key = TypeVar("_Key", bound=Hashable)
_JSON_COLUMNS = (
    *("namespace", "workload", "pod", "node_name", "rule"),
    *("kind", "is_hard", "action", "profile", "message"),
)
_SHORT_KINDS = {
    "pod-anti-affinity": "anti-affinity",
    "preferred-pod-anti-affinity": "soft anti-affinity",
    "topology-spread": "spread",
}
_GATHERED = "SELECT (namespace, workload), (scope, domain) FROM single_points_of_failure"


class Listing:
    """Of one cluster or a fleet. People see each as it is added, and programs get one document."""

    def __init__(self, style: str, details: bool, is_fleet: bool) -> None:
        self._style, self._details = style, details or style == "markdown"
        self._keys = ("cluster", "taken_at") if is_fleet else ()
        self._rows: list[list[object]] = []
        self._is_first = True
        self._metrics = None
        if style == "prometheus":
            from resettle.check.metrics import Metrics

            self._metrics = Metrics()

    def add(
        self, database: Database, findings: list[Finding], namespaces: Collection[str] | None
    ) -> None:
        info = database.snapshot.info
        distinct = [same[0] for same in _grouped(findings, identity).values()]
        if self._metrics:
            self._metrics.add(database, distinct, namespaces)
        elif self._style == "json":
            key = [getattr(info, name) for name in self._keys]
            self._rows += [key + [getattr(f, name) for name in _JSON_COLUMNS] for f in distinct]
        else:
            if self._keys:
                gap, mark = "\n" * (not self._is_first), "## " * (self._style == "markdown")
                print(gap + mark, end="")
                print_text(f"Cluster {info.cluster}, as of {cell_text(info.taken_at)}", self._style)
                print()
            _print_findings(database, distinct, self._style, self._details)
        self._is_first = False

    def finish(self) -> None:
        if self._metrics:
            print(self._metrics.text(), end="")
        elif self._style == "json":
            print_rows((*self._keys, *_JSON_COLUMNS), self._rows, "json")


def _print_findings(database: Database, distinct: list[Finding], style: str, details: bool) -> None:
    """A line for each workload, and with `details` each finding."""
    if not distinct:
        print("No findings.")
        return
    print_rows(("workload", "all on", "hard", "findings"), _by_workload(database, distinct), style)
    print()
    if not details:
        hard = sum(finding.is_hard for finding in distinct)
        print_text(
            f"Findings: {len(distinct)}, of hard rules: {hard}. --details lists each.", style
        )
        return
    rows = [[f.namespace or "", f.workload or "", f.pod or "", f.kind, f.message] for f in distinct]
    print_rows(("namespace", "workload", "pod", "kind", "finding"), rows, style)
    print()
    print_rows(("namespace", "findings", "hard", "workloads", "kinds"), _summary(distinct), style)


def _grouped(
    findings: Iterable[Finding], key: Callable[[Finding], _Key]
) -> dict[_Key, list[Finding]]:
    groups = defaultdict(list)
    for finding in findings:
        groups[key(finding)].append(finding)
    return groups


def _subject(finding: Finding) -> str:
    """Most workloads are Deployments, so that goes unsaid."""
    if not finding.workload:
        return f"node {finding.node_name}" if finding.node_name else "the cluster"
    kind, _, name = finding.workload.partition("/")
    return f"{finding.namespace}/{name}" + ("" if kind == "Deployment" else f" ({kind})")


def _by_workload(database: Database, findings: list[Finding]) -> list[tuple[str, str, int, str]]:
    """First those on one node, then those in one zone, and then those that break hard rules."""
    gathered, ranked = database.mapping(_GATHERED), []
    for subject, own in _grouped(findings, _subject).items():
        scope, domain = gathered.get((own[0].namespace, own[0].workload), ("", ""))
        hard = sum(finding.is_hard for finding in own)
        kinds = Counter(f.kind for f in sorted(own, key=lambda finding: not finding.is_hard))
        words = [f"{count} {_SHORT_KINDS.get(kind, kind)}" for kind, count in kinds.items()]
        rank = scope != "node", not scope, -hard, own[0].namespace != "kube-system", -len(own)
        ranked.append((rank, (subject, domain, hard, ", ".join(words))))
    return [row for _, row in sorted(ranked)]


def _summary(findings: list[Finding]) -> list[tuple[str, int, int, int, str]]:
    return [
        (
            namespace,
            len(own),
            sum(finding.is_hard for finding in own),
            len({finding.workload for finding in own} - {None}),
            ", ".join(sorted({finding.kind for finding in own})),
        )
        for namespace, own in _grouped(findings, lambda f: f.namespace or "(nodes)").items()
    ]
