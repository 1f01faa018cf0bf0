"""What apply prints at the end."""

from collections.abc import Sequence

from resettle.apply.dry_run import UNLISTED, Preview
from resettle.output import print_rows, printable
from resettle.planfile.document import Cordon, Remaining
from resettle.records.documents import CALLED_OFF, Receipt
from resettle.records.summary import node_outcome, pod_outcome, tally, tally_outcomes


def print_receipt(receipt: Receipt) -> None:
    _print_nodes([(c.node, c.purpose, node_outcome(c), c.reason or "") for c in receipt.cordons])
    rows = [
        (
            _name(each.key, each.is_unlisted),
            pod_outcome(each),
            each.reason or "",
            each.node or "",
            each.actual_node or "",
        )
        for each in receipt.evictions
    ]
    if rows:
        print_rows(("pod", "outcome", "reason", "from", "to"), rows)
    for entry in receipt.cordons:
        for pod in entry.remaining:
            remedy = f"; {pod.remedy}" if pod.remedy else ""
            print(
                printable(
                    f"{pod.namespace}/{pod.pod} keeps {entry.node} in use: {pod.message}{remedy}"
                )
            )
    is_no_error = receipt.status == "deferred" or receipt.reason == CALLED_OFF
    cause = f" ({receipt.message})" if is_no_error else ""
    print(printable(f"{receipt.status.capitalize()}{cause}: {tally(receipt)}."))


def print_previews(previews: Sequence[Preview]) -> None:
    nodes, pods = [], []
    for subject, outcome, reason, node in previews:
        if isinstance(subject, Cordon):
            nodes.append((subject.node, subject.purpose, outcome, reason))
        elif isinstance(subject, Remaining):
            pods.append((f"{subject.namespace}/{subject.pod}", outcome, reason, node or "", ""))
        else:
            pods.append((subject.key, outcome, reason, subject.node or "", node or ""))
    _print_nodes(nodes)
    if pods:
        print_rows(("pod", "outcome", "reason", "from", "expected on"), pods)
    print(f"Dry run: {tally_outcomes([row[1] for row in pods], [row[2] for row in nodes])}.")


def _name(key: str, is_unlisted: bool) -> str:
    return f"{key} ({UNLISTED})" if is_unlisted else key


def _print_nodes(rows: Sequence[tuple[str, ...]]) -> None:
    if rows:
        print_rows(("node", "purpose", "outcome", "reason"), rows)
