"""Proposing a plan, and fetching the records for the next one."""

import shutil
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from resettle.errors import InputError
from resettle.files import whole_folder
from resettle.planfile.document import Move, Plan
from resettle.planfile.verify import Reviewed
from resettle.policy.model import Settings
from resettle.propose import drains, layout, shares, unattended
from resettle.propose.dashboard import Dashboard, as_a_warning
from resettle.propose.git import LostRace
from resettle.propose.proposal import Outcome, Proposal
from resettle.propose.records_branch import RecordsBranch
from resettle.propose.repository import Pulls, Remote, Repository
from resettle.propose.vetoes import lift, oldest_in_force, record_vetoes, vetoes_named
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
    has_groups = settings.namespace_groups or settings.namespace_group_label
    if options.split and not (has_groups or reviewed.plan.drain):
        raise InputError(
            "--split needs resettle.namespaceGroups or namespaceGroupLabel in the plan's policy"
        )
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
        with as_a_warning(remote.warn):
            ticked = Dashboard(remote.forge, records, cluster).ticked(records.holds(settings, now))
            lift(ticked, repository, now)
    return repository, pulls


def _propose(
    reviewed: Reviewed, remote: Remote, options: Options, now: datetime, done: dict[str, Outcome]
) -> Iterator[Outcome]:
    cluster, settings = reviewed.plan.cluster.name, reviewed.policy.settings
    repository, pulls = _survey(remote, cluster, settings, now)
    records = repository.records
    holds = records.holds(settings, now)
    plan = reviewed.left
    if plan.until_empty:  # cooldowns are there against churn, and its applier plans again
        plan = shares.without_held(plan, [hold for hold in holds if hold.reason == "vetoed"])
    else:
        plan = shares.without_held(plan, [*holds, *_moved_since(plan, records)])
    if dropped := len(reviewed.plan.moves) - len(plan.moves):
        remote.warn(f"left out {dropped} of the plan's evictions, for vetoes or recent moves")
    if dropped := len(reviewed.plan.cordons) - len(plan.cordons):
        remote.warn(f"left out {dropped} of the plan's cordons, for vetoes or recent moves")

    slots = _Slots(repository, pulls, now)
    if plan.drain:
        slot = layout.drain_slot(cluster, plan.drain.selectors)
        # What other proposals have promised gives way to the moves from the drained nodes.
        nodes = {cordon.node for cordon in plan.cordons}
        own = {move.workload_key for move in plan.moves if move.node in nodes}
        held = [one for one in slots.held(slot, plan) if (one.namespace, one.workload) not in own]
        if slot not in done:
            yield slots[slot].offer(shares.without_held(plan, held), plan)
    else:
        yield from _offer_shares(plan, settings, slots, options.split, done)

    if remote.forge and options.dashboard:
        with as_a_warning(remote.warn):
            if plan.drain:
                repository.refresh()
                pulls = repository.pull_requests(now)
            dashboard = Dashboard(remote.forge, repository.records, cluster)
            current = drains.current(repository, pulls, now)
            if plan.drain:  # its blocked findings are not the cluster's
                issue = dashboard.show_drains(current)
            else:
                issue = dashboard.update(plan, holds, done.values(), current)
            if issue:
                remote.note(f"The dashboard is {issue.url}")


class _Slots(dict[str, Proposal]):
    """The proposals of scheduled runs, and any other once it is asked for."""

    def __init__(self, repository: Repository, pulls: Pulls, now: datetime) -> None:
        self.repository, self.pulls, self.now = repository, pulls, now
        in_use = {*repository.proposed, *repository.merged}
        self.scheduled = {slot for slot in in_use if not layout.is_drain(slot)}
        self._promised: dict[str, tuple[Move, ...]] = {}

    def __missing__(self, slot: str) -> Proposal:
        pulls = [pull for on, pull in self.pulls if on == slot]
        return self.setdefault(slot, Proposal(self.repository, slot, pulls, self.now))

    def held(self, slot: str, plan: Plan) -> list[Hold]:
        """The workloads that `slot` must leave to the others, as these were before this run."""
        others = sorted(self.scheduled - {slot})
        for other in others:
            if other not in self._promised:
                self._promised[other] = self[other].promised()
        return [
            hold
            for other in others
            for hold in _hold(self._promised[other], f"it is part of the proposal {other}", plan)
        ]


def _offer_shares(
    plan: Plan, settings: Settings, slots: _Slots, split: bool, done: Container[str]
) -> Iterator[Outcome]:
    """Divide a scheduled plan: what crosses a drain is left out, and safe moves go apart."""
    repository, now = slots.repository, slots.now
    for drain in drains.current(repository, slots.pulls, now):
        if drain.is_active:
            plan = shares.left_to_drain(plan, drain.slot, drain.nodes, drain.workloads)

    by_slot, rest = {}, plan
    if settings.auto_merge:
        auto = layout.auto_slot(repository.cluster)
        free = shares.without_held(plan, slots.held(auto, plan))
        safe = unattended.safe_moves(free, settings, repository.records, now)
        by_slot[auto] = shares.part(free, safe)
        taken = {move.key for move in safe}
        rest = shares.part(plan, [one for one in plan.moves if one.key not in taken], is_main=True)
    by_group = shares.split(rest, settings.namespace_groups) if split else {None: rest}
    by_slot |= {layout.slot_of(repository.cluster, group): one for group, one in by_group.items()}

    offers = {
        slot: shares.without_held(by_slot.get(slot) or shares.part(plan), slots.held(slot, plan))
        for slot in sorted({*by_slot, *slots.scheduled})
    }
    for slot, share in offers.items():
        if slot not in done:
            outcome = slots[slot].offer(share, plan)
            if slot in by_slot or outcome.action != "nothing":
                yield outcome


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
