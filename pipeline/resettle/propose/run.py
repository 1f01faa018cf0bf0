"""Proposing a plan, and fetching the records for the next one."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from resettle.errors import InputError, ResettleError
from resettle.files import whole_folder
from resettle.planfile.document import Move, Plan
from resettle.planfile.verify import Reviewed
from resettle.policy.model import Settings
from resettle.propose import layout, shares
from resettle.propose.dashboard import Dashboard
from resettle.propose.git import LostRace
from resettle.propose.proposal import Outcome, Proposal
from resettle.propose.records_branch import RecordsBranch
from resettle.propose.repository import Remote, Repository
from resettle.propose.vetoes import Pulls, lift, oldest_in_force, record_vetoes, vetoes_named
from resettle.records.holds import Hold

_ATTEMPTS = 5
_COPY_MARK = ".resettle-records"


@dataclass(frozen=True)
class Options:
    split: bool = False
    dashboard: bool = True
    lift: Sequence[str] = ()  # the workloads whose vetoes are to end


def propose(
    reviewed: Reviewed, remote: Remote, options: Options, now: datetime
) -> Iterator[Outcome]:
    """Bring each of the cluster's slots up to date. After a lost race, all is read again."""
    cluster, settings = reviewed.plan.cluster.name, reviewed.policy.settings
    if options.split and not settings.namespace_groups:
        raise InputError("--split needs resettle.namespaceGroups in the plan's policy")
    if options.lift:
        repository, _ = _survey(remote, cluster, settings, now)
        lift(vetoes_named(options.lift, repository.records.holds(settings, now)), repository, now)
        remote.note(f"lifted the veto of {', '.join(options.lift)}; the next plan is free of it")
    done: dict[str, Outcome] = {}
    for attempts_left in reversed(range(_ATTEMPTS)):
        try:
            for outcome in _propose(reviewed, remote, options, now, done):
                done[outcome.slot] = outcome
                yield outcome
            return
        except LostRace:
            if not attempts_left:
                raise


def fetch_records(
    remote: Remote, cluster: str, settings: Settings, target: Path, now: datetime
) -> int:
    """Record any new vetoes, copy the records to `target`, and return the cluster's count."""
    with whole_folder(target, "copy of the records", _is_copy) as scratch:
        records = _survey(remote, cluster, settings, now)[0].records
        shutil.copytree(records.folder, scratch, dirs_exist_ok=True)
        scratch.chmod(0o755)
        (scratch / _COPY_MARK).touch()
    return len(records.entries)


def _is_copy(folder: Path) -> bool:
    return (folder / _COPY_MARK).exists()


def _survey(
    remote: Remote, cluster: str, settings: Settings, now: datetime
) -> tuple[Repository, Pulls]:
    """Vetoes are recorded first of all, since what follows may replace their evidence."""
    repository = Repository(remote, cluster)
    pulls = repository.pull_requests(oldest_in_force(settings, now))
    records = repository.records
    record_vetoes(repository, pulls, now)
    if remote.forge:
        with _as_a_warning(remote):
            ticked = Dashboard(remote.forge, records, cluster).ticked(records.holds(settings, now))
            lift(ticked, repository, now)
    return repository, pulls


@contextmanager
def _as_a_warning(remote: Remote) -> Iterator[None]:
    """Proposals do without the dashboard."""
    try:
        yield
    except ResettleError as error:
        remote.warn(
            f"the dashboard issue is not kept up: {error}. It needs issues to be enabled, and a "
            "token that may write them; `propose --no-dashboard` does without it"
        )


def _propose(
    reviewed: Reviewed, remote: Remote, options: Options, now: datetime, done: dict[str, Outcome]
) -> Iterator[Outcome]:
    cluster, settings = reviewed.plan.cluster.name, reviewed.policy.settings
    repository, pulls = _survey(remote, cluster, settings, now)
    records = repository.records
    holds = records.holds(settings, now)
    plan = shares.after_review(reviewed)
    plan = shares.without_held(plan, [*holds, *_moved_since(plan, records)])
    if dropped := len(reviewed.plan.moves) - len(plan.moves):
        remote.warn(f"left out {dropped} of the plan's evictions, for vetoes or recent moves")
    if dropped := len(reviewed.plan.cordons) - len(plan.cordons):
        remote.warn(f"left out {dropped} of the plan's cordons, for vetoes or recent moves")

    by_group = shares.split(plan, settings.namespace_groups if options.split else {})
    by_slot = {layout.slot_of(cluster, group): share for group, share in by_group.items()}
    proposals = [
        Proposal(repository, slot, [pull for on, pull in pulls if on == slot], now)
        for slot in sorted({*by_slot, *repository.proposed, *repository.merged})
    ]
    promised = {one.slot: one.promised() for one in proposals} if proposals[1:] else {}
    for proposal in proposals:
        if proposal.slot in done:
            continue
        elsewhere = [
            hold
            for slot, moves in promised.items()
            if slot != proposal.slot
            for hold in _hold(moves, f"it is part of the proposal {slot}", plan)
        ]
        share = by_slot.get(proposal.slot) or shares.nothing_of(plan)
        outcome = proposal.offer(shares.without_held(share, elsewhere), plan)
        if proposal.slot in by_slot or outcome.action != "nothing":
            yield outcome
    if remote.forge and options.dashboard:
        with _as_a_warning(remote):
            if issue := Dashboard(remote.forge, records, cluster).update(
                plan, holds, done.values()
            ):
                remote.note(f"The dashboard is {issue.url}")


def _moved_since(plan: Plan, records: RecordsBranch) -> list[Hold]:
    """An apply that ran after the snapshot has made the plan stale for what it moved."""
    moved = {
        (entry.namespace, entry.workload)
        for receipt in records.receipts
        for entry in receipt.evictions
        if entry.evicted_at and entry.evicted_at >= plan.taken_at
    }
    stale = (move for move in plan.moves if (move.namespace, move.workload) in moved)
    return _hold(stale, "it was moved after the snapshot was taken", plan)


def _hold(moves: Iterable[Move], message: str, plan: Plan) -> list[Hold]:
    return [
        Hold(move.namespace, move.workload, None, "cooldown", message, plan.expires_at)
        for move in moves
    ]
