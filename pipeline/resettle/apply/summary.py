"""What apply prints at the end."""

from collections import Counter
from collections.abc import Iterable, Sequence

from resettle.apply.dry_run import Preview
from resettle.output import print_rows, printable
from resettle.planfile.document import Cordon
from resettle.records.documents import Entry, Receipt

_WORDS = {"pending": "not tried", "requested": "requested but unconfirmed"}


def print_receipt(receipt: Receipt) -> None:
    _print_nodes([(c.node, c.purpose, c.outcome, c.reason or "") for c in receipt.cordons])
    rows = [
        (each.key, _outcome(each), each.reason or "", each.node or "", each.actual_node or "")
        for each in receipt.evictions
    ]
    if rows:
        print_rows(("pod", "outcome", "reason", "from", "to"), rows)
    pods = [_WORDS.get(entry.outcome, _outcome(entry)) for entry in receipt.evictions]
    tally = _tallies(pods, [each.outcome for each in receipt.cordons])
    cause = f" ({receipt.message})" if receipt.status == "deferred" else ""
    print(printable(f"{receipt.status.capitalize()}{cause}: {tally}."))


def print_previews(previews: Sequence[Preview]) -> None:
    nodes, pods = [], []
    for subject, outcome, reason, node in previews:
        if isinstance(subject, Cordon):
            nodes.append((subject.node, subject.purpose, outcome, reason))
        else:
            pods.append((subject.key, outcome, reason, subject.node or "", node or ""))
    _print_nodes(nodes)
    if pods:
        print_rows(("pod", "outcome", "reason", "from", "expected on"), pods)
    print(f"Dry run: {_tallies([row[1] for row in pods], [row[2] for row in nodes])}.")


def _print_nodes(rows: Sequence[tuple[str, ...]]) -> None:
    if rows:
        print_rows(("node", "purpose", "outcome", "reason"), rows)


def _outcome(entry: Entry) -> str:
    return "surged" if (entry.action, entry.outcome) == ("surge", "evicted") else entry.outcome


def _tallies(pods: Sequence[str], nodes: Sequence[str]) -> str:
    return _tally(pods) + (f"; nodes: {_tally(nodes)}" if nodes else "")


def _tally(outcomes: Iterable[str]) -> str:
    counts = Counter(outcomes).most_common()
    return ", ".join(f"{count} {outcome}" for outcome, count in counts) or "nothing to evict"
