"""What the applier says in a merged pull request."""

import hashlib

from resettle.markdown import escape
from resettle.planfile.report import fitted, template
from resettle.propose.forges.api import ApiError
from resettle.propose.forges.base import Forge
from resettle.propose.layout import RECORDS_BRANCH
from resettle.propose.texts import BODY_CHARACTERS
from resettle.records.documents import CALLED_OFF, CordonEntry, Receipt
from resettle.records.folder import record_path
from resettle.records.summary import node_outcome, pod_outcome, tally

_MOST_PODS = 50
_STATES = ("stuck", "emptying", "waiting", "empty")
_HEADLINES = {CALLED_OFF: "Called off", "nodes-left": "Unfinished", "running": "Under way"}


def headline(receipt: Receipt) -> str:
    return _HEADLINES.get(receipt.reason or receipt.status) or receipt.status.capitalize()


def summary(receipt: Receipt) -> str:
    """Such as "Applied: 2 evicted, 1 vetoed"."""
    word = headline(receipt)
    return f"{word}: {tally(receipt)}" if receipt.evictions or receipt.cordons else word


def node_rows(receipt: Receipt) -> list[tuple[str, CordonEntry]]:
    """Each node with its state, those that need a person first."""
    rows = [(node_outcome(entry), entry) for entry in receipt.cordons]
    return sorted(rows, key=lambda row: (*(row[0] != state for state in _STATES), row[1].node))


def outcome(receipt: Receipt) -> str:
    entries = sorted(
        receipt.evictions,
        key=lambda e: (e.outcome != "failed", not e.is_unlisted, e.outcome == "evicted"),
    )

    def render(limit: int | None) -> str:
        return template("propose/templates/outcome.md.j2").render(
            receipt=receipt,
            summary=summary(receipt),
            nodes=node_rows(receipt),
            pods=[(pod_outcome(entry), entry) for entry in entries],
            limit=limit,
            most_pods=_MOST_PODS if limit is None else min(limit, _MOST_PODS),
            path=record_path(receipt).as_posix(),
            branch=RECORDS_BRANCH,
        )

    return fitted(render, len(receipt.cordons), BODY_CHARACTERS).strip()


def refusal(cause: str) -> str:
    return f"**Not applied.** {escape(cause[:2000])}"


def post(forge: Forge, number: int, text: str, in_place: bool = False) -> None:
    """Say it once, however often the job runs: in a new comment, or `in_place` of the last word."""
    key = "progress" if in_place else hashlib.sha256(text.encode()).hexdigest()[:16]
    mark = f"\n\n<!-- resettle: comment {key} -->"
    for earlier in sorted(forge.comments(number), key=lambda comment: comment.id):
        if earlier.body.rstrip().endswith(mark):
            try:
                if in_place and earlier.body.rstrip() != text + mark:
                    forge.edit_comment(number, earlier.id, text + mark)
                return
            except ApiError as error:
                if error.status != 403:  # that it is another user's
                    raise
    forge.comment(number, text + mark)
