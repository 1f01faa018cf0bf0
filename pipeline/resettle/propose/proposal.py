"""One slot's branch and pull request, and what a new plan does to them."""

import re
import tempfile
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from resettle.errors import ResettleError
from resettle.planfile.document import Move, Plan
from resettle.planfile.folder import PLAN_FILE, write_plan
from resettle.planfile.limits import loosened
from resettle.policy.load import from_document
from resettle.propose import layout, texts
from resettle.propose.forges.api import ApiError
from resettle.propose.forges.base import LABEL_PREFIX, Forge, PullRequest
from resettle.propose.git import GitError, Update
from resettle.propose.repository import Repository, StoredPlan

# A finding that is blocked for one of these is still there, and may be mendable by the merge.
_PASSING = ("budget", "rollout", "outage", "cap", "vetoed", "cooldown")
_WORKFLOW_REFUSAL = re.compile(r"refusing to allow .* to create or update .*workflow")  # GitHub's


@dataclass(frozen=True)
class Outcome:
    slot: str
    action: str  # opened, updated, pushed, unchanged, in-review, waiting, closed or nothing
    message: str
    url: str | None = None
    is_auto_merged: bool = False  # the forge merges it once its checks pass
    is_merged: bool = False

    def __str__(self) -> str:
        return f"{self.slot}: {self.action}: {self.message}" + (f": {self.url}" if self.url else "")


class Proposal:
    def __init__(
        self, repository: Repository, slot: str, pulls: list[PullRequest], now: datetime
    ) -> None:
        self.slot = slot
        self._repository, self._git, self._forge = repository, repository.git, repository.forge
        self._now = now
        self._branch, self._folder = layout.branch_of(slot), layout.folder_of(slot)
        self._tip = repository.proposed.get(slot)
        self._pull = next((pull for pull in pulls if pull.state == "open"), None)
        self._ended_heads = {pull.head for pull in pulls if pull.state != "open"}
        self._merged = repository.merged_plan(slot)
        self._waiting = self._read_waiting()
        self._current = self._read_current()

    def promised(self) -> tuple[Move, ...]:
        """The evictions that are merged or in review here, which no other slot may repeat."""
        if self._waiting:
            return self._waiting.approved
        if self._current and self._current.plan.expires_at > self._now and self._in_review():
            return self._current.approved
        return ()

    def offer(self, share: Plan, whole: Plan) -> Outcome:
        """Bring the slot up to date with `share`, its part of the plan `whole`."""
        if self._waiting and not self._takes_over(share):
            is_begun = self._merged and self._merged.receipt
            return self._outcome(
                "waiting", f"a merged plan is yet to be {'finished' if is_begun else 'applied'}"
            )
        if self._merged and _is_behind(share, self._merged.plan):
            return self._outcome("unchanged", "this plan or a later one has been merged")
        in_review = self._in_review()
        current, why = self._current, "nothing in it is left to do"
        if current and current.plan.expires_at <= self._now:
            why = "its plan has expired"
        elif current and in_review and _is_outruled(current.plan, whole):
            why = "the policy has become stricter"
        elif current and in_review and _is_other_drain(current.plan, share):
            why = "the drain was started again, with other nodes or options"
        elif current and in_review and _has_work_left(current, whole):
            self._publish(current.left, in_review=True)
            return self._outcome("in-review", "new findings wait for the next pull request")
        elif current and not in_review and self._stands_for(current.plan, share):
            self._publish(current.plan)
            return self._offered_again(current.plan)
        had_proposal = bool(current or self._pull)
        # An approval must not outlive the evictions that it was given for.
        if in_review or share.is_empty:
            self._withdraw(why)
        if not share.is_empty:
            self._replace(self._commit(share), is_withdrawn=in_review)
            action = "updated" if self._pull else "opened" if self._forge else "pushed"
            self._publish(share)
            return self._offered(action, texts.title(share, self.slot))
        if had_proposal:
            self._move_branch(None)
            return self._outcome("closed", why)
        return self._outcome("nothing", "no eviction to propose")

    def _takes_over(self, share: Plan) -> bool:
        """Whether a new drain can do what the unfinished one cannot: other nodes, or stuck pods."""
        receipt = self._merged and self._merged.receipt
        if not (share.drain and receipt):
            return False
        stuck = {
            (pod.namespace, pod.workload)
            for node in receipt.cordons
            if node.state == "stuck"
            for pod in node.remaining
            if not pod.is_temporary
        }
        is_wider = not {one.node for one in share.cordons} <= {one.node for one in receipt.cordons}
        return is_wider or any(move.workload_key in stuck for move in share.moves)

    def _read_waiting(self) -> StoredPlan | None:
        merged = self._merged
        if merged is None or merged.is_finished or merged.plan.expires_at <= self._now:
            return None
        stored = self._repository.stored_plan(self._repository.base_commit, self.slot)
        return stored if stored and stored.has_work else None

    def _read_current(self) -> StoredPlan | None:
        """What the branch proposes, unless that has been merged or closed."""
        tip = self._tip
        if tip is None or not self._repository.is_unmerged(self.slot):
            return None
        if self._pull is None and tip in self._ended_heads:
            return None
        stored = self._repository.stored_plan(tip, self.slot)
        if stored is None:
            raise ResettleError(
                f"the branch {self._branch} on origin holds no readable plan, so it is left "
                "alone; rename or delete it"
            )
        return stored

    def _in_review(self) -> bool:
        if self._current and self._tip and not self._repository.is_untouched(self._tip):
            return True
        return bool(self._forge and self._pull and self._forge.review(self._pull.number).begun)

    def _stands_for(self, proposed: Plan, share: Plan) -> bool:
        """Whether the branch needs no new commit. It does if it would conflict with the base."""
        beneath = self._git.object_at(f"{self._tip}^", self._folder)
        if beneath != self._git.object_at(self._repository.base_commit, self._folder):
            return False
        is_same = _actions(proposed) == _actions(share) and proposed.policy == share.policy
        is_same = is_same and proposed.drain == share.drain
        return is_same or proposed.taken_at > share.taken_at

    def _commit(self, share: Plan) -> str:
        folder = Path(tempfile.mkdtemp(dir=self._repository.scratch), "plan")
        write_plan(share, folder)
        files = {
            f"{self._folder}/{file.relative_to(folder).as_posix()}": file
            for file in folder.rglob("*")
            if file.is_file()
        }
        base = self._repository.base_commit
        tree = self._git.tree_with(base, files, without=self._folder)
        return self._git.commit(tree, base, texts.proposal_message(share, self.slot, tree))

    def _withdraw(self, why: str) -> None:
        if self._forge and self._pull:
            self._forge.close(self._pull.number, texts.withdrawn_body(self._pull.body, why))
            self._ended_heads.add(self._pull.head)

    def _replace(self, commit: str, is_withdrawn: bool) -> None:
        if is_withdrawn:
            self._pull = None
        try:
            self._move_branch(commit)
        except GitError as error:
            if not (self._tip and _WORKFLOW_REFUSAL.search(str(error))):
                raise
            # A new branch differs from the base in no workflow. Deleting the old one would close
            # its pull request as a person does, which is a veto, so that is withdrawn first.
            self._withdraw("a workflow has changed, and the token may not move a branch past that")
            self._pull = None
            self._move_branch(None)
            self._move_branch(commit)

    def _move_branch(self, commit: str | None) -> None:
        """A person's commits that no pull request keeps are set aside on a branch of their own."""
        tip = self._tip
        updates = [Update(self._branch, tip, commit)]
        if tip and not (
            tip in self._ended_heads
            or self._repository.is_untouched(tip)
            or self._git.is_ancestor(tip, self._repository.base_commit)
        ):
            aside = f"resettle-replaced/{self.slot}-{tip[:12]}"
            updates.append(Update(aside, self._repository.heads.get(aside), tip))
        if tip != commit:
            self._git.push(*updates)
        self._tip = commit

    def _publish(self, plan: Plan, in_review: bool = False) -> None:
        """See that the branch has a pull request; an outage may have cut an earlier run short."""
        forge, pull, tip = self._forge, self._pull, self._tip
        if forge is None or tip is None:
            return
        if pull:
            if not in_review or texts.is_marked(pull.body):  # else a person wrote it
                redescribe(self._repository, self.slot, pull, tip, plan)
            return
        own = _own_commit(self._repository, self.slot, tip)
        title, body = _description(forge, self.slot, own, plan)
        try:
            self._pull = forge.open(self._branch, self._repository.base, title, body)
        except ApiError as error:
            # It may exist already: from a request whose answer was lost, or from another run.
            rivals = forge.open_ones() if error.status in (409, 422) else ()
            self._pull = next((one for one in rivals if one.branch == self._branch), None)
            if self._pull is None:
                raise
        _label(self._repository, self.slot, self._pull, plan)

    def _outcome(self, action: str, message: str) -> Outcome:
        return Outcome(self.slot, action, message, self._pull.url if self._pull else None)

    def _offered_again(self, plan: Plan) -> Outcome:
        """A forge may refuse to merge a branch that is behind its base, and none brings it up to
        date. Where no person will either, its commit is made again on the base as it is now.
        """
        outcome = self._offered("unchanged", "these evictions, or later ones, are proposed")
        repository, tip = self._repository, self._tip
        is_waiting = self._pull and layout.is_auto(self.slot) and not outcome.is_merged
        if not (is_waiting and tip) or self._git.is_ancestor(repository.base_commit, tip):
            return outcome
        self._replace(self._commit(plan), is_withdrawn=False)
        self._publish(plan)
        return self._offered("updated", f"{repository.base} has moved on")

    def _offered(self, action: str, message: str) -> Outcome:
        """On the auto-merge path, have the forge merge it. Failing that, a person still can."""
        forge, pull = self._forge, self._pull
        if not (forge and pull and self._tip and layout.is_auto(self.slot)):
            return self._outcome(action, message)
        try:
            is_merged = forge.auto_merge(pull.number, self._tip, is_new=action != "unchanged")
        except ApiError as error:
            self._repository.warn(
                f"{pull.url} is not set to merge by itself: {error}. The next run tries again"
            )
            return self._outcome(action, message)
        message += "; it is merged" if is_merged else "; it merges once checks pass"
        return Outcome(self.slot, action, message, pull.url, True, is_merged)


def redescribe(repository: Repository, slot: str, pull: PullRequest, tip: str, plan: Plan) -> None:
    """Have the title, the body and the labels say what is left of the plan."""
    own = _own_commit(repository, slot, tip)
    if repository.forge and not texts.is_current(pull.body, plan, own):
        repository.forge.describe(pull.number, *_description(repository.forge, slot, own, plan))
    _label(repository, slot, pull, plan)


def _label(repository: Repository, slot: str, pull: PullRequest, plan: Plan) -> None:
    """People's own labels stay."""
    wanted = [one for one in pull.labels if not one.startswith(LABEL_PREFIX)]
    wanted += texts.labels(plan, slot)
    if repository.forge and set(wanted) != set(pull.labels):
        try:
            repository.forge.set_labels(pull.number, wanted)
        except ApiError as error:
            repository.warn(f"{pull.url} lacks the labels for its risks: {error}")


def _own_commit(repository: Repository, slot: str, tip: str) -> str:
    return repository.git.last_with_line(tip, texts.slot_trailer(slot)) or tip


def _description(forge: Forge, slot: str, commit: str, plan: Plan) -> tuple[str, str]:
    whole_url = forge.file_url(commit, f"{layout.folder_of(slot)}/README.md")
    return texts.title(plan, slot), texts.body(plan, slot, commit, whole_url)


def _actions(plan: Plan) -> set[tuple[str, str, str]]:
    moves = {(move.action, move.key, move.uid) for move in plan.moves}
    return moves | {(cordon.purpose, cordon.node, cordon.uid) for cordon in plan.cordons}


def _is_outruled(proposed: Plan, fresh: Plan) -> bool:
    """Whether `verify --policy` would refuse the proposal, under a later plan's policy."""
    if proposed.policy == fresh.policy or proposed.taken_at > fresh.taken_at:
        return False
    used, kept = (from_document(plan.policy, PLAN_FILE) for plan in (proposed, fresh))
    return any(loosened(used, kept))


def _is_other_drain(proposed: Plan, fresh: Plan) -> bool:
    if fresh.drain is None or proposed.taken_at > fresh.taken_at:
        return False
    is_wider = not {one.uid for one in fresh.cordons} <= {one.uid for one in proposed.cordons}
    return is_wider or proposed.drain != fresh.drain


def _is_behind(share: Plan, merged: Plan) -> bool:
    if share.taken_at == merged.taken_at:
        return not share.is_empty and _actions(share) <= _actions(merged)
    return share.taken_at < merged.taken_at


def _has_work_left(current: StoredPlan, whole: Plan) -> bool:
    """By workload and rule, since a fresh plan may choose a sibling of the pod in review."""
    if current.has_work and current.plan.taken_at > whole.taken_at:
        return True
    if {one.uid for one in current.cordons} & {one.uid for one in whole.cordons}:
        return True
    live: set[tuple[str | None, str | None, str]] = {
        (one.namespace, one.workload, one.rule) for one in whole.blocked if one.reason in _PASSING
    }
    live.update((m.namespace, m.workload, mend.rule) for m in whole.moves for mend in m.mends)
    return any(
        (move.namespace, move.workload, mend.rule) in live
        for move in current.approved
        for mend in move.mends
    )
