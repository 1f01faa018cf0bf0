"""What resettle writes in commits and pull requests, and the marks that it reads back."""

import hashlib
import re

from resettle.names import safe_name
from resettle.planfile.document import Plan
from resettle.planfile.report import render_report, verdict
from resettle.planfile.wording import risks_of
from resettle.propose.forges.base import LABEL_PREFIX
from resettle.propose.layout import folder_of, is_auto

# GitHub takes 65,536 characters, and the others more. The rest is room for marks and notices.
BODY_CHARACTERS = 64_000
_WITHDRAWN = "<!-- resettle: withdrawn -->"
_AUTO_NOTICE = (
    "**The policy's `resettle.autoMerge` lets these moves go without an approval** once the checks "
    "pass. To stop them, close this pull request.\n\n"
)
_DRAIN_NOTICE = (
    "After the merge, one comment here follows each node. To call the drain off, revert this pull "
    "request.\n\n"
)


def title(plan: Plan, slot: str) -> str:
    if plan.drain is None:
        return f"{verdict(plan)} in {slot}"
    selectors = re.sub(r"[^\w./=!,()-]+", " ", ", ".join(plan.drain.selectors), flags=re.ASCII)
    selectors = selectors if len(selectors) <= 80 else f"{selectors[:80]}…"
    return f"{verdict(plan)} in {safe_name(plan.cluster.name)}: {selectors}"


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
    notice = _AUTO_NOTICE if is_auto(slot) else _DRAIN_NOTICE if plan.until_empty else ""
    return f"{report}\n{notice}{_lists(plan)}\n{_describes(commit)}"


def labels(plan: Plan, slot: str) -> list[str]:
    words = {risk for move in plan.moves for risk in risks_of(move)}
    words |= {cordon.purpose for cordon in plan.cordons}
    if is_auto(slot):
        words.add("auto-merge")
    return sorted(LABEL_PREFIX + word for word in words)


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


def _lists(plan: Plan) -> str:
    uids = " ".join(sorted([*(one.uid for one in plan.moves), *(one.uid for one in plan.cordons)]))
    return f"<!-- resettle: lists {hashlib.sha256(uids.encode()).hexdigest()[:16]} -->"


def _describes(commit: str) -> str:
    return f"<!-- resettle: describes {commit} -->"
