"""Running each merged plan that is not yet finished, and recording what became of it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from resettle import signals
from resettle.errors import InputError, ResettleError
from resettle.files import whole_folder
from resettle.planfile.folder import PLAN_FILE, manifest_path
from resettle.planfile.verify import CLOCK_SLACK
from resettle.policy.model import Policy
from resettle.propose import admission, comments, drains, layout, texts, unattended
from resettle.propose.dashboard import Dashboard, as_a_warning
from resettle.propose.forges.base import PullRequest, Review
from resettle.propose.proposal import redescribe
from resettle.propose.records_branch import latest_receipt
from resettle.propose.repository import MergedPlan, Pulls, Remote, Repository
from resettle.records.documents import FORMAT_VERSION, Receipt
from resettle.records.folder import RECEIPT_FILE, STOP_FILE, read_receipt, write_receipt

WATCH_SECONDS = 20.0


@dataclass(frozen=True)
class Job:
    work: Path  # each plan is copied to a folder here, where its receipt outlasts a failed push
    apply: Callable[[Path], None]
    call_off: Callable[[Path], None]
    clock: Callable[[], datetime]
    policy: Policy | None = None
    needs_approval: bool = False


@dataclass(frozen=True)
class Result:
    slot: str
    message: str
    error: ResettleError | None = None


def apply_merged(remote: Remote, cluster: str, job: Job) -> Iterator[Result]:
    """Call off the reverted drains, and apply each plan of origin's base branch that needs it."""
    repository = Repository(remote, cluster)
    for merged in list(drains.reverted(repository)):
        yield _Run(repository, merged, job).call_off()
    for slot in _in_order(repository):
        if merged_now := repository.merged_plan(slot):
            yield (result := _Run(repository, merged_now, job).finish())
            # A refusal concerns one plan. A halt concerns the cluster.
            if result.error and not isinstance(result.error, InputError):
                return
        elif slot in repository.merged:
            error = InputError(f"{layout.folder_of(slot)}: holds no readable plan; delete it")
            yield Result(slot, "refused", error)


def record_merged(remote: Remote, cluster: str, job: Job) -> Iterator[Result]:
    """Apply nothing, and record the receipts that a killed job has left in its folder."""
    repository = Repository(remote, cluster)
    for slot in _in_order(repository):
        merged = repository.merged_plan(slot)
        if merged and (result := _Run(repository, merged, job).record_left()):
            yield result


def preview_merged(remote: Remote, cluster: str, job: Job) -> Iterator[tuple[str, Path | None]]:
    """Copies of the plans that a real run would take up, and None for a drain to be called off."""
    repository = Repository(remote, cluster)
    yield from ((merged.slot, None) for merged in drains.reverted(repository))
    for slot in _in_order(repository):
        merged = repository.merged_plan(slot)
        if merged is None:
            raise InputError(f"{layout.folder_of(slot)}: holds no readable plan; delete it")
        if not merged.is_finished and job.clock() < merged.plan.expires_at:
            yield slot, _Run(repository, merged, job).admitted()


def _in_order(repository: Repository) -> list[str]:
    """The oldest first, but drains last, since one may take hours."""

    def order(slot: str) -> tuple[bool, float]:
        found = repository.plan_at(repository.base_commit, slot)
        return layout.is_drain(slot), found[0].taken_at.timestamp() if found else 0

    return sorted(sorted(repository.merged), key=order)


class _Run:
    def __init__(self, repository: Repository, merged: MergedPlan, job: Job) -> None:
        self._repository, self._merged, self._job = repository, merged, job
        self._slot, self._folder = merged.slot, job.work / merged.slot
        self._is_drain = layout.is_drain(merged.slot)
        self._shown: object = None

    def finish(self) -> Result:
        clock, expires_at = self._job.clock, self._merged.plan.expires_at
        last = self._recorded()
        if last and last.is_final:
            # The run that recorded it may have lost the forge before it could comment.
            if last.pull_request and clock() < expires_at:
                self._report(last)
            return Result(self._slot, f"already {comments.headline(last).lower()}")

        # The forge is asked first, so that an outage stops the run before any eviction.
        _ = self._review
        receipt, error = self._attempt()
        if error and clock() >= expires_at and not (receipt and receipt.is_final):
            receipt = self._expired(receipt, clock())
        if receipt and receipt.status == "expired":
            error = None
        last = self._record(receipt)
        if self._pull and texts.is_marked(self._pull.body):
            self._describe_vetoes(self._pull)
        if isinstance(error, InputError):
            cause = str(error).replace(str(self._folder), layout.folder_of(self._slot))
            self._comment(comments.refusal(cause))
            return Result(self._slot, "refused", InputError(cause))
        return Result(self._slot, comments.summary(last) if last else "not applied", error)

    def call_off(self) -> Result:
        error = None
        try:
            self._check_out(self._folder)
            self._job.call_off(self._folder)
        except ResettleError as failure:
            error = failure
        last = self._record(self._local())
        return Result(self._slot, comments.summary(last) if last else "not called off", error)

    def record_left(self) -> Result | None:
        receipt = self._local()
        last = self._record(receipt) if receipt else None
        return Result(self._slot, comments.summary(last)) if last else None

    def admitted(self) -> Path:
        """A copy of the plan, if it came to the base branch in a way that lets it be applied."""
        repository, merged, job = self._repository, self._merged, self._job
        admission.require_own_slot(self._slot, merged.plan)
        if layout.is_auto(self._slot):
            admission.admit_unattended(repository, merged, self._pull, job.policy, job.clock())
        elif job.needs_approval:
            admission.require_approval(repository, merged, self._pull, self._review.approvals)
        elif self._pull is None:
            admission.refuse_smuggled(repository, merged, self._pulls)
        self._check_out(self._folder)
        if layout.is_auto(self._slot) and job.policy:
            # A veto that came after the merge still holds.
            vetoed = unattended.vetoed_workloads(
                repository.records, job.policy.settings, job.clock()
            )
            for move in merged.plan.moves:
                if move.workload_key in vetoed:
                    (self._folder / manifest_path(move)).unlink(missing_ok=True)
        return self._folder

    def _attempt(self) -> tuple[Receipt | None, ResettleError | None]:
        try:
            folder = self.admitted()
        except InputError as refusal:
            return self._recorded(), refusal
        error, earlier = None, self._local()
        if not (earlier and earlier.is_final):
            try:
                with (
                    _repeating(self._watch, self._repository.warn)
                    if self._is_drain
                    else nullcontext()
                ):
                    self._job.apply(folder)
                if self._is_drain and drains.is_reverted(self._repository, self._merged):
                    self._call_off_unfinished(folder)
            except ResettleError as failure:
                error = failure
        return self._local(), error

    def _call_off_unfinished(self, folder: Path) -> None:
        if not ((receipt := self._local()) and receipt.is_final):
            self._job.call_off(folder)

    def _check_out(self, folder: Path) -> None:
        """Copy the plan out of git, with the latest of its receipts for apply to resume from."""
        merged = self._merged
        latest = latest_receipt([self._local(), merged.receipt], merged.digest)
        with whole_folder(folder, "plan", lambda path: (path / PLAN_FILE).exists()) as copy:
            self._repository.git.extract(f"{merged.commit}:{layout.folder_of(self._slot)}", copy)
            (copy / RECEIPT_FILE).unlink(missing_ok=True)
            if latest:
                write_receipt(latest, copy)

    def _local(self) -> Receipt | None:
        return latest_receipt([read_receipt(self._folder)], self._merged.digest)

    def _recorded(self) -> Receipt | None:
        return latest_receipt(self._repository.records.entries, self._merged.digest)

    @signals.postponed()
    def _record(self, receipt: Receipt | None) -> Receipt | None:
        """Push the receipt if it is news, and report the plan's latest, which is returned."""
        self._repository.refresh()  # another job may have applied the plan while this one waited
        if receipt and receipt.status == "running" and receipt != self._merged.receipt:
            receipt = replace(receipt, status="interrupted", finished_at=self._job.clock())
        if receipt and _is_news(receipt, self._recorded()):
            self._repository.records.add([self._credited(receipt)], "a receipt")
        if last := self._recorded():
            self._report(last)
        return last

    def _credited(self, receipt: Receipt) -> Receipt:
        git, pull, folder = self._repository.git, self._pull, layout.folder_of(self._slot)
        return replace(
            receipt,
            slot=self._slot,
            commit=(pull and pull.merge_commit) or git.last_change(self._merged.commit, folder)[0],
            pull_request=pull.url if pull else None,
            approvers=self._review.approvers,
        )

    def _report(self, receipt: Receipt) -> None:
        repository, now = self._repository, self._job.clock()
        self._comment(comments.outcome(receipt), in_place=self._is_drain)
        if self._is_drain and repository.forge:
            with as_a_warning(repository.warn):
                current = drains.current(repository, repository.pull_requests(now), now, receipt)
                dashboard = Dashboard(repository.forge, repository.records, repository.cluster)
                dashboard.show_drains(current, is_applier=True)

    def _comment(self, text: str, in_place: bool = False) -> None:
        if self._repository.forge and self._pull:
            comments.post(self._repository.forge, self._pull.number, text, in_place)

    def _expired(self, receipt: Receipt | None, now: datetime) -> Receipt:
        """The last receipt of a plan that apply refused for another reason than its age."""
        receipt = receipt or Receipt(
            format_version=FORMAT_VERSION,
            cluster=self._repository.cluster,
            plan_digest=self._merged.digest,
            status="expired",
            started_at=now,
        )
        message = "The plan expired before it could be applied."
        return replace(
            receipt, status="expired", reason="expired", message=message, finished_at=now
        )

    def _watch(self) -> None:
        """While a drain runs, show how it gets on, and stop it if its folder changes."""
        repository, folder = self._repository, layout.folder_of(self._slot)
        repository.refresh()
        tree = repository.git.object_at(repository.base_commit, folder)
        if tree != repository.git.object_at(self._merged.commit, folder):
            (self._folder / STOP_FILE).touch()
        elif (receipt := self._local()) and receipt.status == "running":
            receipt, last = self._credited(receipt), self._recorded()
            # Once, so that other jobs know of this run, even if it is killed.
            if not (last and last.status == "running"):
                repository.records.add(
                    [replace(receipt, finished_at=self._job.clock())], "a receipt"
                )
            if _gist(receipt) != self._shown:
                self._report(receipt)
                self._shown = _gist(receipt)

    @cached_property
    def _pulls(self) -> Pulls:
        return self._repository.pull_requests(self._merged.plan.taken_at - CLOCK_SLACK)

    @cached_property
    def _pull(self) -> PullRequest | None:
        """The one that merged this very plan. One pushed straight to the base has none."""
        repository = self._repository
        plan_id = repository.plan_id(self._merged.commit, self._slot)
        for slot, pull in reversed(self._pulls):
            if slot == self._slot and pull.state == "merged":
                repository.git.fetch([pull.head])
                if repository.plan_id(pull.head, slot) == plan_id:
                    return pull
        return None

    @cached_property
    def _review(self) -> Review:
        forge = self._repository.forge
        return forge.review(self._pull.number) if forge and self._pull else Review(False, ())

    def _describe_vetoes(self, pull: PullRequest) -> None:
        """It may have been merged before `propose` saw them."""
        stored = self._repository.stored_plan(pull.head, self._slot)
        if stored and (stored.vetoed or stored.vetoed_cordons):
            redescribe(self._repository, self._slot, pull, pull.head, stored.left)


@contextmanager
def _repeating(task: Callable[[], None], warn: Callable[[str], None]) -> Iterator[None]:
    """Call `task` now and then, on another thread, until the block ends."""
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(WATCH_SECONDS):
            try:
                task()
            except ResettleError as error:
                warn(str(error))

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def _is_news(receipt: Receipt, last: Receipt | None) -> bool:
    """Of two jobs that apply a plan at once, the second finds nothing left, and says nothing."""
    if last is None:
        return True
    known = {entry.uid for entry in last.evictions if entry.evicted_at}
    if any(entry.evicted_at and entry.uid not in known for entry in receipt.evictions):
        return True
    is_ahead = latest_receipt([receipt, last], receipt.plan_digest or "") is receipt
    return is_ahead and not last.is_final and _gist(receipt) != _gist(last)


def _gist(receipt: Receipt | None) -> object:
    """What a run must change for its receipt to be kept. An hourly deferral changes nothing."""
    return receipt and (
        receipt.status,
        receipt.reason,
        [e.outcome for e in receipt.evictions],
        [(e.outcome, e.state, [(p.pod, p.reason) for p in e.remaining]) for e in receipt.cordons],
    )
