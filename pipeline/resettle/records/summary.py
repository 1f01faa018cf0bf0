"""A receipt in one line, the same for the terminal and the pull request."""

from collections import Counter
from collections.abc import Sequence

from resettle.records.documents import CordonEntry, Entry, Receipt

_WORDS = {"pending": "not tried", "requested": "requested but unconfirmed"}


def tally(receipt: Receipt) -> str:
    """Such as `3 surged, 1 evicted; nodes: 1 empty, 1 stuck`."""
    pods = [_WORDS.get(entry.outcome, pod_outcome(entry)) for entry in receipt.evictions]
    return tally_outcomes(pods, list(map(node_outcome, receipt.cordons)))


def pod_outcome(entry: Entry) -> str:
    return "surged" if (entry.action, entry.outcome) == ("surge", "evicted") else entry.outcome


def node_outcome(entry: CordonEntry) -> str:
    return entry.state or entry.outcome


def tally_outcomes(pods: Sequence[str], nodes: Sequence[str]) -> str:
    return _count(pods) + (f"; nodes: {_count(nodes)}" if nodes else "")


def _count(outcomes: Sequence[str]) -> str:
    counts = Counter(outcomes).most_common()
    return ", ".join(f"{count} {outcome}" for outcome, count in counts) or "nothing to evict"
