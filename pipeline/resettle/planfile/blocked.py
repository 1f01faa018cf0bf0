"""The findings that a plan leaves, as list items for people."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from resettle.markdown import escape, prose
from resettle.planfile.document import Blocked
from resettle.planfile.wording import REASONS, moment, problem, subject


@dataclass
class Alike:
    """Blocked findings of one workload and rule, with one cause and one remedy."""

    first: Blocked
    count: int = 0

    def item(self, since: datetime | None = None) -> str:
        """Not a table's row, whose cells would be too narrow for these sentences."""
        one = self.first
        more = f" ({self.count - 1:,} more like it)" if self.count > 1 else ""
        rejected = sorted(one.filters.items(), key=lambda item: (-item[1], item[0]))
        filters = ", ".join(f"{nodes:,} by {escape(name)}" for name, nodes in rejected)
        return (
            f"- {subject(one.namespace, one.workload or one.pod or one.node)}. "
            f"**{problem(one.rule)}:** {escape(one.finding)}{more}\n"
            f"  - Blocked{f' since {moment(since)}' if since else ''}: {prose(one.message)}"
            f"{f' (nodes rejected: {filters})' if filters else ''}\n"
            f"  - To unblock it: {prose(one.remedy)}"
        )


def by_reason(findings: Iterable[Blocked]) -> dict[str, list[Alike]]:
    found: dict[str, dict[tuple[str, ...], Alike]] = {reason: {} for reason in REASONS}
    for one in findings:
        name = one.workload or one.pod or one.node or one.finding
        key = (one.namespace or "", name, one.rule, one.message, one.remedy)
        found[one.reason].setdefault(key, Alike(one)).count += 1
    return {
        reason: [alike[key] for key in sorted(alike)] for reason, alike in found.items() if alike
    }
