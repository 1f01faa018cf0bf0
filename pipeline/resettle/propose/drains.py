"""The drains that a repository holds: proposed, under way, lately finished, or reverted."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import takewhile

from resettle.planfile.document import Plan
from resettle.propose import layout, shares
from resettle.propose.repository import MergedPlan, Pulls, Repository
from resettle.records.documents import Receipt

_SHOWN_FOR = timedelta(days=7)  # after a drain has ended


@dataclass(frozen=True)
class Drain:
    slot: str
    plan: Plan  # as reviewers have left it
    is_merged: bool
    is_expired: bool
    url: str | None = None
    receipt: Receipt | None = None

    @property
    def is_active(self) -> bool:
        return not (self.is_expired or (self.receipt and self.receipt.is_final))

    @property
    def nodes(self) -> set[str]:
        return {cordon.node for cordon in self.plan.cordons}

    @property
    def workloads(self) -> set[shares.Workload]:
        """Those that it has yet to move."""
        if self.receipt is None:
            return {move.workload_key for move in self.plan.moves}
        remaining = [pod for node in self.receipt.cordons for pod in node.remaining]
        untried = [entry for entry in self.receipt.evictions if entry.is_open]
        return {(one.namespace, one.workload) for one in remaining} | {
            (one.namespace, one.workload) for one in untried
        }


def current(
    repository: Repository, pulls: Pulls, now: datetime, latest: Receipt | None = None
) -> list[Drain]:
    """Those that are in review or unfinished, and those that have lately ended.

    `latest` is a receipt that may be newer than the records.
    """
    found = []
    for slot in filter(layout.is_drain, repository.merged):
        merged = repository.merged_plan(slot)
        if merged and (stored := repository.stored_plan(merged.commit, slot)):
            receipt, expires_at = merged.receipt, merged.plan.expires_at
            if latest and latest.plan_digest == merged.digest:
                receipt = latest
            ended_at = receipt.finished_at if receipt and receipt.is_final else None
            if now - (ended_at or expires_at) < _SHOWN_FOR:
                url, plan = receipt.pull_request if receipt else None, stored.left
                found.append(Drain(slot, plan, True, expires_at <= now, url, receipt))
    urls = {slot: pull.url for slot, pull in pulls if pull.state == "open"}
    for slot, tip in repository.proposed.items():
        is_open = slot in urls if repository.forge else repository.is_unmerged(slot)
        if layout.is_drain(slot) and is_open and (stored := repository.stored_plan(tip, slot)):
            is_expired = stored.plan.expires_at <= now
            found.append(Drain(slot, stored.left, False, is_expired, urls.get(slot)))
    return found


def reverted(repository: Repository) -> Iterator[MergedPlan]:
    """The unfinished drains that have been taken off the base branch, as they last were.

    To delete the folder of a finished drain is only to tidy up, and lifts no cordon.
    """
    by_slot: dict[str, dict[str | None, str]] = {}
    for receipt in sorted(repository.records.receipts, key=lambda one: one.started_at):
        slot = receipt.slot or ""
        if layout.is_drain(slot) and receipt.commit:
            by_slot.setdefault(slot, {}).setdefault(receipt.plan_digest, receipt.commit)
    finished = {one.plan_digest for one in repository.records.receipts if one.is_final}
    for slot, commits in by_slot.items():
        # A drain that a later one took over ends with that one.
        for digest in takewhile(lambda one: one not in finished, reversed(commits)):
            repository.git.fetch([commits[digest]])
            merged = repository.merged_plan(slot, commits[digest])
            if merged and is_reverted(repository, merged):
                yield merged


def is_reverted(repository: Repository, merged: MergedPlan) -> bool:
    """A revert deletes the folder, or brings back the earlier drain of the same selectors."""
    if merged.slot not in repository.merged:
        return True
    found = repository.plan_at(repository.base_commit, merged.slot)
    return found is not None and found[0].taken_at < merged.plan.taken_at
