"""Running each merged plan that is not yet applied, and recording what became of it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace

from resettle.errors import InputError, ResettleError
from resettle.files import whole_folder
from resettle.planfile.folder import PLAN_FILE
from resettle.planfile.verify import CLOCK_SLACK
from resettle.propose import layout, shares, texts
from resettle.propose.forges.base import PullRequest
from resettle.propose.proposal import redescribe
from resettle.propose.records_branch import latest_receipt
from resettle.propose.repository import MergedPlan, Remote, Repository
from resettle.records.documents import FORMAT_VERSION, Receipt
from resettle.records.folder import read_receipt, write_receipt


@dataclass(frozen=True)
class Result:
    slot: str
    message: str
    error: ResettleError | None = None


def apply_merged(
    remote: Remote,
    cluster: str,
    work: Path,
    apply: Callable[[Path], None],
    clock: Callable[[], datetime],
) -> Iterator[Result]:
    """Call `apply` on each plan of origin's base branch that needs it, oldest first.

    Each is copied to a folder under `work`, where its receipt outlasts a failure to push it.
    """
    repository = Repository(remote, cluster)
    merged = []
    for slot in repository.merged:
        if found := repository.merged_plan(slot):
            merged.append(found)
        else:
            error = InputError(f"{layout.folder_of(slot)}: holds no readable plan; delete it")
            yield Result(slot, "refused", error)
    for one in sorted(merged, key=lambda one: (one.plan.taken_at, one.slot)):
        result = _Run(repository, one, work / one.slot).finish(apply, clock)
        yield result
        # A refusal concerns one plan. A halt concerns the cluster.
        if result.error and not isinstance(result.error, InputError):
            return


class _Run:
    def __init__(self, repository: Repository, merged: MergedPlan, folder: Path):
        self._repository, self._receipt, self._folder = repository, merged.receipt, folder
        self._slot, self._plan, self._digest = merged.slot, merged.plan, merged.digest

    def finish(self, apply: Callable[[Path], None], clock: Callable[[], datetime]) -> Result:
        last = latest_receipt(self._repository.records.entries, self._digest)
        if last and last.is_final:
            # The run that recorded it may have lost the forge before it could comment.
            if last.pull_request and clock() < self._plan.expires_at:
                self._comment(self._pull_request(), texts.outcome_comment(last))
            return Result(self._slot, f"already {last.status}")

        # The forge is asked first, so that an outage stops the run before any eviction.
        pull = self._pull_request()
        forge = self._repository.forge
        approvers = forge.review(pull.number).approvers if forge and pull else ()
        receipt, error = self._attempt(apply, last)
        if error and clock() >= self._plan.expires_at and not (receipt and receipt.is_final):
            receipt = self._expired(receipt, clock())
        if receipt and receipt.status == "expired":
            error = None

        is_news = receipt is not None and _gist(receipt) != _gist(last)
        if receipt and is_news:
            last = replace(
                receipt,
                commit=(pull and pull.merge_commit) or self._last_commit(),
                pull_request=pull.url if pull else None,
                approvers=approvers,
            )
            self._repository.records.add([last], "a receipt")
        if last:
            self._comment(pull, texts.outcome_comment(last))
        if pull and texts.is_marked(pull.body):
            self._describe_vetoes(pull)
        if isinstance(error, InputError):
            cause = str(error).replace(str(self._folder), layout.folder_of(self._slot))
            self._comment(pull, texts.refusal_comment(cause))
            return Result(self._slot, "refused", InputError(cause))
        return Result(self._slot, texts.summary(last) if last else "not applied", error)

    def _attempt(
        self, apply: Callable[[Path], None], recorded: Receipt | None
    ) -> tuple[Receipt | None, ResettleError | None]:
        try:
            earlier = self._check_out()
        except InputError as refusal:
            return recorded, refusal
        error = None
        if not (earlier and earlier.is_final):
            try:
                apply(self._folder)
            except ResettleError as failure:
                error = failure
        return latest_receipt([read_receipt(self._folder)], self._digest), error

    def _check_out(self) -> Receipt | None:
        """Copy the plan out of git, with the latest of its receipts for apply to resume from."""
        repository = self._repository
        latest = latest_receipt([read_receipt(self._folder), self._receipt], self._digest)
        with whole_folder(self._folder, "plan", lambda path: (path / PLAN_FILE).exists()) as copy:
            tree = f"{repository.base_commit}:{layout.folder_of(self._slot)}"
            repository.git.extract(tree, copy)
            if latest:
                write_receipt(latest, copy)
        return latest

    def _expired(self, receipt: Receipt | None, now: datetime) -> Receipt:
        """The last receipt of a plan that apply refused for another reason than its age."""
        receipt = receipt or Receipt(
            format_version=FORMAT_VERSION,
            cluster=self._repository.cluster,
            plan_digest=self._digest,
            status="expired",
            started_at=now,
        )
        message = "The plan expired before it could be applied."
        return replace(
            receipt, status="expired", reason="expired", message=message, finished_at=now
        )

    def _pull_request(self) -> PullRequest | None:
        """The one that merged this very plan. One pushed straight to the base has none."""
        repository = self._repository
        plan_id = repository.plan_id(repository.base_commit, self._slot)
        pulls = repository.pull_requests(self._plan.taken_at - CLOCK_SLACK)
        for slot, pull in reversed(pulls):
            if slot == self._slot and pull.state == "merged":
                repository.git.fetch([pull.head])
                if repository.plan_id(pull.head, slot) == plan_id:
                    return pull
        return None

    def _describe_vetoes(self, pull: PullRequest) -> None:
        """It may have been merged before `propose` saw them."""
        stored = self._repository.stored_plan(pull.head, self._slot)
        if stored and (stored.vetoed or stored.vetoed_cordons):
            redescribe(self._repository, self._slot, pull, pull.head, shares.after_review(stored))

    def _last_commit(self) -> str:
        repository = self._repository
        return repository.git.last_change(repository.base_commit, layout.folder_of(self._slot))

    def _comment(self, pull: PullRequest | None, comment: str) -> None:
        forge, mark = self._repository.forge, texts.comment_mark(comment)
        if forge and pull and not any(mark in earlier for earlier in forge.comments(pull.number)):
            forge.comment(pull.number, f"{comment}\n\n{mark}")


def _gist(receipt: Receipt | None) -> object:
    """What a run must change for its receipt to be kept. An hourly deferral changes nothing."""
    return receipt and (
        receipt.status,
        receipt.reason,
        [e.outcome for e in receipt.evictions],
        [e.outcome for e in receipt.cordons],
    )
