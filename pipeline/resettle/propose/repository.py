"""What origin and its forge hold for one cluster, read at one moment."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path

from resettle.errors import InputError
from resettle.planfile.document import Plan
from resettle.planfile.folder import PLAN_FILE, parse_plan
from resettle.planfile.verify import Review, plan_digest, review
from resettle.propose import layout, texts
from resettle.propose.forges.base import Forge, PullRequest
from resettle.propose.git import Git
from resettle.propose.records_branch import RecordsBranch, latest_receipt
from resettle.records.documents import Receipt
from resettle.records.folder import RECEIPT_FILE, parse_record

Pulls = Sequence[tuple[str, PullRequest]]  # each with its slot


@dataclass(frozen=True)
class Remote:
    """How to reach origin, and a scratch folder for what is read from it."""

    git: Git
    forge: Forge | None
    base: str | None  # None: origin's default branch
    scratch: Path
    warn: Callable[[str], None]
    note: Callable[[str], None]


@dataclass(frozen=True)
class StoredPlan(Review):
    """A plan as resettle proposed it, and what reviewers have left of it."""

    digest: str

    @property
    def has_work(self) -> bool:
        return bool(self.approved or self.cordons)


@dataclass(frozen=True)
class MergedPlan:
    """A plan on the base branch, and the latest word of what became of it."""

    slot: str
    commit: str
    plan: Plan
    digest: str
    receipt: Receipt | None

    @property
    def is_finished(self) -> bool:
        return bool(self.receipt and self.receipt.is_final)


class Repository:
    def __init__(self, remote: Remote, cluster: str) -> None:
        self.git, self.forge, self.scratch = remote.git, remote.forge, remote.scratch
        self.warn = remote.warn
        self.cluster = cluster
        self._base = remote.base
        self._plans: dict[str, tuple[Plan, str] | None] = {}
        self.refresh()

    def refresh(self) -> None:
        default, self.heads = self.git.remote_heads()
        base = self._base or default
        if base is None or base not in self.heads:
            missing = f"no branch {base}" if base else "no default branch"
            raise InputError(
                f"{self.git.folder}: origin has {missing}; push a first commit, or give --base"
            )
        self.base, self.base_commit = base, self.heads[base]
        self.proposed = {
            slot: commit
            for branch, commit in sorted(self.heads.items())
            if (slot := layout.slot_on(branch, self.cluster))
        }
        self.git.fetch([self.base_commit, *self.proposed.values()])
        folders = self.git.folders(self.base_commit, layout.PLANS)
        self.merged = [name for name in folders if layout.is_slot(name, self.cluster)]
        vars(self).pop("records", None)

    def pull_requests(self, since: datetime) -> Pulls:
        """The cluster's open and recent pull requests, with their slots, oldest first."""
        if self.forge is None:
            return []
        ours = [
            (slot, pull, self.forge.head_ref.format(pull.number))
            for pull in self.forge.pull_requests(since)
            if pull.base == self.base and (slot := layout.slot_on(pull.branch, self.cluster))
        ]
        # For one that has ended, Gitea's API gives the branch's commit of today.
        last = self.git.remote_refs([ref for _, pull, ref in ours if pull.state != "open"])
        return [(slot, replace(pull, head=last.get(ref, pull.head))) for slot, pull, ref in ours]

    @cached_property
    def records(self) -> RecordsBranch:
        commit = self.heads.get(layout.RECORDS_BRANCH)
        return RecordsBranch(self.git, commit, self.cluster, self.scratch)

    def merged_plan(self, slot: str, commit: str | None = None) -> MergedPlan | None:
        """The slot's plan on the base branch, now or at an earlier `commit`.

        A receipt may also lie beside it, if someone applied it by hand and committed that. On the
        auto-merge path nobody has reviewed such a file.
        """
        commit = commit or self.base_commit
        found = self.plan_at(commit, slot)
        if found is None:
            return None
        path = f"{layout.folder_of(slot)}/{RECEIPT_FILE}"
        blob = None if layout.is_auto(slot) else self.git.object_at(commit, path)
        beside = [parse_record(self.git.read(blob), path)] if blob else []
        receipt = latest_receipt([*self.records.entries, *beside], found[1])
        return MergedPlan(slot, commit, *found, receipt)

    def is_unmerged(self, slot: str) -> bool:
        """Whether the slot has a branch, whose plan is not the one on the base branch."""
        tip = self.proposed.get(slot)
        if tip is None or self.git.is_ancestor(tip, self.base_commit):
            return False
        plan_id = self.plan_id(tip, slot)
        return not plan_id or plan_id != self.plan_id(self.base_commit, slot)

    def is_untouched(self, commit: str) -> bool:
        """Whether resettle made this commit. An amended one no longer has the tree it names."""
        tree = self.git.object_at(commit) or ""
        return texts.tree_trailer(tree) in self.git.message(commit).splitlines()

    def plan_id(self, commit: str, slot: str) -> str | None:
        return self.git.object_at(commit, f"{layout.folder_of(slot)}/{PLAN_FILE}")

    def plan_at(self, commit: str, slot: str) -> tuple[Plan, str] | None:
        """The slot's plan and its digest, if `commit` holds a readable one."""
        blob = self.plan_id(commit, slot)
        if blob and blob not in self._plans:
            content = self.git.read(blob)
            source = f"{commit[:12]}:{layout.folder_of(slot)}/{PLAN_FILE}"
            try:
                self._plans[blob] = parse_plan(content, source), plan_digest(content)
            except InputError as error:
                self.warn(str(error))
                self._plans[blob] = None
        return self._plans[blob] if blob else None

    def stored_plan(self, commit: str, slot: str) -> StoredPlan | None:
        """Reviewers may have edited or deleted plan.yaml too, so resettle's own commit is read."""
        found = self.plan_at(commit, slot)
        own = self.git.last_with_line(commit, texts.slot_trailer(slot))
        original = self.plan_at(own, slot) if own else None
        if original and (found is None or found[0].taken_at == original[0].taken_at):
            found = original
        if found is None:
            return None
        plan, digest = found
        files = self.git.files(commit, layout.folder_of(slot))
        return StoredPlan(
            **vars(review(plan, lambda path: path.as_posix() in files)), digest=digest
        )
