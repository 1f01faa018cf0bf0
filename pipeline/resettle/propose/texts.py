"""What resettle writes in commits, pull requests and comments, and the marks that it reads back."""

import hashlib

from resettle.markdown import code, escape
from resettle.planfile.document import Plan
from resettle.planfile.report import render_report, verdict
from resettle.planfile.wording import counted
from resettle.propose.layout import RECORDS_BRANCH, folder_of
from resettle.records.documents import CordonEntry, Entry, Receipt
from resettle.records.folder import record_path
from resettle.records.summary import pod_outcome, tally

# GitHub takes 65,536 characters, and the others more. The rest is room for marks and notices.
BODY_CHARACTERS = 64_000
_COMMENT_ROWS = 50
_WITHDRAWN = "<!-- resettle: withdrawn -->"


def title(plan: Plan, slot: str) -> str:
    return f"{verdict(plan)} in {slot}"


def slot_trailer(slot: str) -> str:
    return f"Resettle-Proposal: {slot}"


def tree_trailer(tree: str) -> str:
    return f"Resettle-Tree: {tree}"


def proposal_message(plan: Plan, slot: str, tree: str) -> str:
    return (
        f"{title(plan, slot)}\n\n{folder_of(slot)}/README.md gives the reasons.\n\n"
        f"{slot_trailer(slot)}\n{tree_trailer(tree)}\n"
    )


def body(plan: Plan, slot: str, commit: str, whole_url: str) -> str:
    report = render_report(plan, BODY_CHARACTERS, folder=folder_of(slot), whole_url=whole_url)
    return f"{report}\n{_lists(plan)}\n{_describes(commit)}"


def is_current(body: str, plan: Plan, commit: str) -> bool:
    """Whether the body is of this commit, and of just what vetoes have left of its plan."""
    return describes(body, commit) and _lists(plan) in body


def describes(body: str, commit: str) -> bool:
    return _describes(commit) in body and not is_withdrawn(body)


def is_marked(body: str) -> bool:
    return "<!-- resettle: " in body


def withdrawn_body(body: str, why: str) -> str:
    """The mark tells this closing from a person's, which is a veto."""
    notice = f"> **Closed by resettle:** {why}. This vetoes nothing."
    return f"{_WITHDRAWN}\n\n{notice}\n\n{body[: BODY_CHARACTERS + 200]}"


def is_withdrawn(body: str) -> bool:
    return _WITHDRAWN in body


def summary(receipt: Receipt) -> str:
    """Such as "Applied: 2 evicted, 1 vetoed"."""
    word = "Interrupted" if receipt.status == "running" else receipt.status.capitalize()
    return f"{word}: {tally(receipt)}" if receipt.evictions or receipt.cordons else word


def outcome_comment(receipt: Receipt) -> str:
    lines = [f"**{summary(receipt)}.** {escape(receipt.message or '')[:2000]}".strip(), ""]
    if not receipt.is_final:
        lines += ["A later run takes up what is left, until the plan expires.", ""]
    entries = sorted(
        receipt.evictions, key=lambda e: (e.outcome != "failed", e.outcome == "evicted")
    )
    if entries:
        lines += ["| Pod | Outcome | Landed on | Why |", "|---|---|---|---|"]
        lines += [*map(_row, entries[:_COMMENT_ROWS]), ""]
    if left_out := len(entries[_COMMENT_ROWS:]):
        lines += [f"…and {counted(left_out, 'more pod')}.", ""]
    if unusual := [entry for entry in receipt.cordons if entry.message][:_COMMENT_ROWS]:
        lines += [*map(_cordon_line, unusual), ""]
    lines.append(f"The receipt is `{record_path(receipt).as_posix()}` on `{RECORDS_BRANCH}`.")
    return "\n".join(lines)


def refusal_comment(cause: str) -> str:
    return f"**Not applied.** {escape(cause[:2000])}"


def comment_mark(comment: str) -> str:
    """Goes under a comment, so that it is posted once however often the job runs."""
    return f"<!-- resettle: comment {hashlib.sha256(comment.encode()).hexdigest()[:16]} -->"


def _lists(plan: Plan) -> str:
    uids = " ".join(sorted([*(one.uid for one in plan.moves), *(one.uid for one in plan.cordons)]))
    return f"<!-- resettle: lists {hashlib.sha256(uids.encode()).hexdigest()[:16]} -->"


def _describes(commit: str) -> str:
    return f"<!-- resettle: describes {commit} -->"


def _cordon_line(entry: CordonEntry) -> str:
    return f"- Node {code(entry.node)}, {entry.outcome}: {escape((entry.message or '')[:200])}"


def _row(entry: Entry) -> str:
    node = code(entry.actual_node) if entry.actual_node else ""
    why = escape((entry.message or entry.reason or "")[:200])
    return f"| {' | '.join((code(entry.key), pod_outcome(entry), node, why))} |"
