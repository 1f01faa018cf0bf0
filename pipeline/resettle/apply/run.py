"""One run of apply, from the checks to the closed receipt."""

import time
from collections.abc import Callable, Container
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from resettle.apply import brake
from resettle.apply.call_off import CallOff
from resettle.apply.empty_label import EmptyLabels
from resettle.apply.events import Events
from resettle.apply.eviction import Sender
from resettle.apply.expectations import Expectations
from resettle.apply.identity import require_same_cluster, user_name
from resettle.apply.informer import Informer
from resettle.apply.journal import Journal, Say, now
from resettle.apply.lease import Leases
from resettle.apply.metrics import MetricsFile
from resettle.apply.options import Options
from resettle.apply.patcher import Patcher
from resettle.apply.pulse import Checks, Pulse
from resettle.apply.rounds import Rounds
from resettle.apply.stop import Signals, Stop, called_off, halt
from resettle.apply.sweep import Swept, find_leftovers, sweep
from resettle.errors import InputError, ResettleError
from resettle.kube.client import Client, connect
from resettle.planfile.verify import Reviewed, require_unexpired
from resettle.planfile.wording import counted
from resettle.records.documents import CALLED_OFF, Receipt
from resettle.records.folder import STOP_FILE


@dataclass(frozen=True)
class Applier:
    """How to reach a cluster and to speak of it, whatever the plan."""

    kubeconfig: Path | None
    context: str | None
    options: Options
    note: Say
    warn: Say

    def connect(self) -> closing[Client]:
        return closing(connect(self.kubeconfig, self.context))

    def patcher(self, client: Client) -> Patcher:
        return Patcher(client, self.options.api_seconds)

    def clean_up(self) -> None:
        """Sweep where there is no plan to apply. The Lease is taken only if there is work."""
        signals = Signals(self.options.grace_seconds)
        try:
            with self.connect() as client:
                if find_leftovers(Patcher(client, patience=0)):
                    with signals.catching(client), Leases(client, self.options, signals, self.note):
                        self.sweep(client)
                EmptyLabels(Patcher(client, patience=0), self.warn).correct_all()
        except ResettleError as error:
            if not signals.received:
                self.warn(f"cannot look for what an earlier apply left: {error}")
        signals.check()

    def sweep(
        self, client: Client, spared_nodes: Container[str] = (), needless_nodes: Container[str] = ()
    ) -> Swept:
        patcher = self.patcher(client)
        return sweep(patcher, self.options, self.note, self.warn, spared_nodes, needless_nodes)


@dataclass
class Run:
    applier: Applier
    reviewed: Reviewed
    folder: Path
    _journal: Journal | None = None
    _rounds: Rounds | None = None

    def apply(
        self,
        metrics: MetricsFile | None,
        report: Callable[[Receipt], None],
        calls_off: bool = False,
    ) -> None:
        """Whatever the end, a receipt that was written goes to `report` and the metrics file."""
        started = time.monotonic()
        try:
            (self._call_off if calls_off else self._apply)()
        except Stop as stop:
            if stop.exit_code:
                raise
        finally:
            if self._journal:
                receipt = self._journal.receipt
                with suppress(BrokenPipeError):  # which must not replace the run's own exit code
                    report(receipt)
                if metrics:
                    metrics.add(self.reviewed.plan, receipt, time.monotonic() - started)

    def _apply(self) -> None:
        applier, reviewed = self.applier, self.reviewed
        self._start_or_close(self._check_expiry)
        with applier.connect() as client:
            require_same_cluster(client, reviewed.plan.cluster, self.folder)
            user = user_name(client)
            if not (reviewed.approved or reviewed.cordons):
                applier.clean_up()
                return self._open(user).close(None)
            self._start_or_close(self._check_time)
            signals = Signals(applier.options.grace_seconds)
            with (
                signals.catching(client),
                Leases(client, applier.options, signals, applier.note) as lease,
            ):
                journal = self._open(user)  # only now: the last holder may have written to it
                journal.holds_lease = lambda: lease.is_held
                try:
                    if journal.earlier and journal.earlier.reason == CALLED_OFF:
                        raise called_off()
                    journal.save()
                    self._move_and_sweep(client, journal, lease, signals)
                except ResettleError as error:
                    journal.close(error if isinstance(error, Stop) else halt("error", str(error)))
                    if error.exit_code:
                        raise
                else:
                    journal.close(None)
            signals.check()  # another plan may follow this one

    def _call_off(self) -> None:
        applier, plan = self.applier, self.reviewed.plan
        if not any(cordon.purpose == "drain" for cordon in plan.cordons):
            raise InputError(f"{self.folder}: drains no node, so there is nothing to call off")
        with applier.connect() as client:
            require_same_cluster(client, plan.cluster, self.folder)
            call_off = CallOff(self.reviewed, applier.patcher(client), applier.warn)
            call_off.lift_cordons()
            applier.clean_up()
            journal = self._open(user_name(client))
        call_off.record(journal)
        journal.close(called_off())

    def _move_and_sweep(
        self, client: Client, journal: Journal, lease: Leases, signals: Signals
    ) -> None:
        applier = self.applier
        # The plan's own nodes stay closed, or pods would land on them in between.
        applier.sweep(client, {cordon.uid for cordon in self.reviewed.cordons})
        labels = EmptyLabels(applier.patcher(client), applier.warn)
        labels.correct_all(undecided={cordon.node for cordon in self.reviewed.cordons})
        try:
            self._move(client, journal, lease, signals, labels)
        except Exception as cause:
            if isinstance(cause, Stop) and cause.reason == CALLED_OFF:
                call_off = CallOff(self.reviewed, applier.patcher(client), applier.warn)
                call_off.lift_cordons()  # whoever began that may not have got through
                call_off.record(journal)
            try:
                self._sweep_own(client, journal, lease, labels)
            except ResettleError as error:
                applier.warn(f"the next apply will clean up: {error}")
            raise
        self._sweep_own(client, journal, lease, labels)

    def _sweep_own(
        self, client: Client, journal: Journal, lease: Leases, labels: EmptyLabels
    ) -> None:
        if not (self.reviewed.plan.does_more_than_evict or self.reviewed.policy.settings.steer):
            return
        lease.await_renewal()
        moved = (entry for entry in journal.receipt.evictions if entry.evicted_at)
        needed = {e.node for e in moved if e.node and e.outcome == "failed" and not e.actual_node}
        # A replacement that is on its way could land on a node that was opened. The next run,
        # which follows it, would then find that node in use.
        is_cut_short = any(each.is_under_way for each in journal.receipt.evictions)
        spared = {cordon.uid for cordon in self.reviewed.cordons if is_cut_short}
        why_kept = self._rounds.why_kept if self._rounds else {}
        needless = {node for node, why in why_kept.items() if not why} - needed
        swept = self.applier.sweep(client, spared, needless)
        for node in swept.nodes.keys() & journal.cordons.keys():
            why = why_kept.get(node) if journal.cordons[node].state == "empty" else None
            journal.mark_cordon(node, swept.nodes[node], *(why[:2] if why else ()))
        labels.correct_all(journal.closed(self.reviewed.cordons))
        if trouble := swept.troubles.get(journal.plan_mark):
            raise halt("undo-failed", f"{trouble}; run apply again")

    def _move(
        self, client: Client, journal: Journal, lease: Leases, signals: Signals, labels: EmptyLabels
    ) -> None:
        stop_file = self.folder / STOP_FILE

        def check_alive() -> None:
            signals.check()
            lease.check()
            if stop_file.exists():
                raise Stop("deferred", "plan-changed", "the plan has changed on the base branch")

        def may_send() -> bool:
            return lease.is_held and not (signals.received or stop_file.exists())

        reviewed, options, warn = self.reviewed, self.applier.options, self.applier.warn
        checks, patcher = Checks(check_alive, self._check_time), self.applier.patcher(client)
        if reviewed.plan.until_empty:
            journal.note(
                f"emptying {counted(len(reviewed.cordons), 'approved node')} of {client.server}"
            )
        else:
            moves = counted(len(reviewed.approved), "approved eviction")
            journal.note(f"applying {moves} to {client.server}")
        journal.warn_of(journal.open_moves())
        with (
            Events(client, journal.plan_mark, warn) as events,
            Informer(client, reviewed, options.api_seconds, warn) as informer,
            Sender(client, reviewed.plan, options, may_send) as sender,
        ):
            expected = Expectations(reviewed, options, journal, informer.lister, events)
            try:
                parts = journal, informer, sender, patcher, expected, checks
                self._rounds = Rounds(Pulse(reviewed, options, *parts), labels)
                self._rounds.run()
            except Stop as stop:
                if stop.reason == "nodes-left":  # which a missing role explains
                    journal.check_roles()
                raise
        journal.check_roles()

    def _open(self, user: str | None = None) -> Journal:
        self._journal = Journal(
            self.reviewed, self.folder, user, self.applier.note, self.applier.warn
        )
        return self._journal

    def _start_or_close(self, check: Callable[[], None]) -> None:
        try:
            check()
        except Stop as stop:
            self.applier.clean_up()
            journal = self._open()
            if journal.earlier and journal.earlier.is_final:  # applied in time, it stays so
                journal.receipt = journal.earlier
            else:
                journal.close(stop)
            raise

    def _check_expiry(self) -> None:
        try:
            require_unexpired(self.reviewed.plan, self.folder, now())
        except InputError as error:
            raise Stop("expired", "expired", str(error)) from error

    def _check_time(self) -> None:
        self._check_expiry()
        brake.check_window(self.reviewed.policy.settings, now())
