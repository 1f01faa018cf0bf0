"""Playing a deploy out on the model, and then each workload's next rollout."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

from msgspec.structs import replace

from resettle.manifests.controllers import CONTROLLERS, Controller, Deployment
from resettle.manifests.findings import Check, Finding
from resettle.manifests.overlay import Revision, overlay
from resettle.manifests.sandbox import Sandbox
from resettle.manifests.tables import with_rows
from resettle.manifests.workloads import SHORT_LIVED, Workload
from resettle.model.changes import moved
from resettle.model.pending import ROOM
from resettle.refusal import Reason, Refusal
from resettle.sql.database import Database

PEAK = "peak"  # the subject of a finding at the most replicas that an autoscaler allows
_NOT_READY = Refusal(Reason.ROLLOUT, "it waits for a pod that is not Ready today", "mend that pod")


class Deploy:
    def __init__(self, database: Database, workloads: Sequence[Workload], grows: bool) -> None:
        """With `grows`, node groups add nodes for the pods that fit nowhere."""
        self.workloads, self.grows = workloads, grows
        self._overlay = overlay(database, workloads)
        self.database, self.batches = self._overlay.database, self._overlay.batches

    @cached_property
    def sandbox(self) -> Sandbox:
        running = [uid for each in self.workloads if each.running for uid in each.running.pods]
        return Sandbox(self._overlay, running, self.grows)

    @cached_property
    def _claims(self) -> set[tuple[str, str]] | None:
        is_captured = "PersistentVolumeClaim" in self.database.snapshot.info.kinds
        names = self.database.values("SELECT (namespace, name) FROM claims")
        return set(names) if is_captured else None

    def settled(self) -> Database:
        """The cluster as the deploy has left it."""
        sandbox = self.sandbox
        added = {sandbox.ids[pod.uid]: pod for pods in self.batches.values() for pod in pods}
        targets = {sandbox.uid(p): sandbox.node_name(p) for p in sandbox.rows if p not in added}
        gone = [sandbox.uid(pod) for pod in {*added, *sandbox.deleted, *sandbox.refused}]
        made = [
            replace(
                pod,
                node_name=(node := sandbox.node_name(pod_id)),
                phase="Running" if node else "Pending",
                is_ready=sandbox.is_ready(pod_id),
            )
            for pod_id, pod in added.items()
            if sandbox.exists(pod_id)
        ]
        owners = [each.owner for each in self.workloads if each.owner.kind not in SHORT_LIVED]
        database = self.database.over(moved(self.database, targets, gone))
        tables: dict[str, list[Any]] = {
            "pods": made,
            "owners": owners,
            "nodes": sandbox.added_nodes(),
        }
        return with_rows(database, {**tables, **sandbox.disks.bound_rows()})

    def together(self) -> list[Finding]:
        """All the workloads at once, as one `kubectl apply` has it."""
        return list(self._judge(self.workloads))

    def each_alone(self) -> Iterator[Finding]:
        for workload in self.workloads:
            with self.sandbox.what_if():
                yield from self._judge([workload])

    def _judge(self, workloads: Sequence[Workload]) -> Iterator[Finding]:
        playable = []
        for workload in workloads:
            if finding := self._refusal(workload):
                yield finding
            else:
                playable.append(workload)
        lasting = [each for each in playable if each.owner.kind not in SHORT_LIVED]
        controllers = {each.key: self._controller(each) for each in lasting}
        self._play(list(controllers.values()))
        for workload in lasting:
            controller = controllers[workload.key]
            stuck = self._stuck(workload, controller, is_next=False)
            yield from filter(None, (stuck, *self._preemptions(workload)))
            if not stuck and workload.most > workload.count:
                yield from self._peak(workload, controller)
            # What is short of pods today may yet be made to roll out, by a change that is not seen.
            is_short = bool(stuck and workload.running and not workload.is_changed)
            if workload.has_rollouts and (not stuck or is_short):
                yield from self._next_rollout(workload, controller, is_short=is_short)
        for workload in playable:
            if workload.owner.kind in SHORT_LIVED and not workload.owner.is_paused:
                yield from self._one_run(workload)

    def _pods(self, workload: Workload, revision: Revision) -> list[int]:
        return [self.sandbox.ids[pod.uid] for pod in self.batches.get((workload.key, revision), ())]

    def _running(self, workload: Workload) -> list[int]:
        return [self.sandbox.ids[uid] for uid in workload.running.pods] if workload.running else []

    def _refusal(self, workload: Workload) -> Finding | None:
        """What stands in the way of all its pods, or of knowing where they would go."""
        pods = self._pods(workload, Revision.NEXT) or self._pods(workload, Revision.THIS)
        if workload.owner.kind == "DaemonSet":
            pods = list(islice(filter(self.sandbox.suits, pods), 1))
        found = (workload.refusal or self.sandbox.refusals.get(pods[0])) if pods else None
        if found is None:
            return self._missing_claim(workload) if pods else None
        is_unknown = found.reason == Reason.UNKNOWN
        check = Check.FIT if is_unknown else Check.ADMISSION
        start = "where its pods would go is not known" if is_unknown else "it would be refused"
        # The cluster may refuse its pods already. That stops any deploy that starts a rollout.
        subject = workload.may_roll_out, found.message
        words = f"{start}: {found.message}", found.remedy
        return Finding(workload.key, check, *words, workload.manifest, is_unknown, subject=subject)

    def _missing_claim(self, workload: Workload) -> Finding | None:
        for claim in workload.template.claims if self._claims is not None else ():
            if (workload.key.namespace, claim) not in (self._claims or ()):
                message = f"its pods would not start: the claim {claim} does not exist"
                remedy = "have the claim created, or mend its name"
                subject = workload.may_roll_out, claim
                return Finding(
                    workload.key, Check.FIT, message, remedy, workload.manifest, subject=subject
                )
        return None

    def _controller(self, workload: Workload) -> Controller:
        missing = self._pods(workload, Revision.OLD)
        for pod in missing:  # one that is refused still counts among the old ReplicaSet's replicas
            self.sandbox.make(pod)
        pods = self._running(workload) + missing
        old, current = (pods, []) if workload.rolls_out else ([], pods)
        kind = CONTROLLERS.get(workload.owner.kind, Deployment)
        unmade, stranded = self._pods(workload, Revision.THIS), self.sandbox.stranded[workload.key]
        return kind(self.sandbox, workload.owner, old, current, unmade, stranded)

    def _play(self, controllers: Sequence[Controller]) -> None:
        if controllers:  # else the model need not be built
            self.sandbox.settle()
        while sum(each.step() for each in controllers):
            self.sandbox.settle()

    def _peak(self, workload: Workload, before: Controller) -> list[Finding]:
        assert workload.scale is not None
        owner = replace(workload.owner, replicas=workload.most)
        with self.sandbox.what_if():
            pods = before.pods, before.unmade, before.stranded
            controller = type(before)(self.sandbox, owner, [], *pods)
            self._play([controller])
            stuck = self._stuck(workload, controller, is_next=False)
        if stuck is None:
            return []
        message = f"at the maximum of {workload.scale.scaler}, {stuck.message}"
        return [dataclasses.replace(stuck, message=message, subject=PEAK)]

    def _next_rollout(
        self, workload: Workload, before: Controller, *, is_short: bool
    ) -> list[Finding]:
        """Where pods are replaced by hand, or in stages, it is done one pod after another."""
        is_by_hand = workload.owner.update_strategy == "OnDelete"
        strategy = "RollingUpdate" if is_by_hand else workload.owner.update_strategy
        owner = replace(workload.owner, partition=0, update_strategy=strategy)
        with self.sandbox.what_if():
            unmade = self._pods(workload, Revision.NEXT)
            controller = type(before)(self.sandbox, owner, before.pods, [], unmade, before.stranded)
            self._play([controller])
            stuck = self._stuck(workload, controller, is_next=True)
        return [stuck] if stuck and (controller.old or not is_short) else []

    def _one_run(self, workload: Workload) -> list[Finding]:
        """A Job finishes as long as one of its pods fits."""
        with self.sandbox.what_if():
            owner = replace(workload.owner, replicas=1)
            unmade = self._pods(workload, Revision.THIS)
            controller = Deployment(self.sandbox, owner, self._running(workload), [], unmade, [])
            self._play([controller])
            stuck = self._stuck(workload, controller, is_next=False)
            return [*filter(None, [stuck]), *self._preemptions(workload)]

    def _stuck(
        self, workload: Workload, controller: Controller, *, is_next: bool
    ) -> Finding | None:
        sandbox = self.sandbox
        waiting = [pod for pod in controller.current if sandbox.is_waiting(pod)]
        running = len(controller.current) - len(waiting)
        if not controller.old and running >= controller.wanted:
            return self._in_doubt(workload, controller, is_next=is_next)
        why = controller.obstacle or (
            sandbox.why_waiting(waiting[0]) if waiting else controller.refusal or _NOT_READY
        )
        is_refused = why is controller.refusal
        message, missing = why.message, controller.wanted - running
        of_all = f"of {controller.wanted}"
        if controller.old or is_next or (controller.obstacle and workload.rolls_out):
            check = Check.NEXT_ROLLOUT if is_next else Check.ROLLOUT
            which = "its next" if is_next else "this"
            start = f"{which} rollout stops for good, with {running} {of_all} new pods running"
            if controller.old and why is not _NOT_READY:
                message += f", and {controller.limit}"
        else:
            check = Check.ADMISSION if is_refused else Check.FIT
            pods_named = "its pod" if controller.wanted == 1 else f"{missing} {of_all} pods"
            start = f"{pods_named} would {'not start' if waiting else 'not be made'}"
        return Finding(
            workload.key,
            check,
            f"{start}: {message}",
            why.remedy,
            workload.manifest,
            is_unknown=why.reason == Reason.UNKNOWN,
            pods=1 if is_next else missing,
            cause=why._replace(pod=waiting[0]) if waiting and why.pod is None else why,
        )

    def _in_doubt(
        self, workload: Workload, controller: Controller, *, is_next: bool
    ) -> Finding | None:
        if (doubt := self.sandbox.doubt(controller.current)) is None:
            return None
        check, who = (Check.NEXT_ROLLOUT, "its next rollout") if is_next else (Check.FIT, "it")
        message = f"{who} needs a new node, which may not come: {doubt.message}"
        return Finding(workload.key, check, message, doubt.remedy, workload.manifest, True)

    def _preemptions(self, workload: Workload) -> Iterator[Finding]:
        own = {pod for revision in Revision for pod in self._pods(workload, revision)}
        victims = [each for each in self.sandbox.victims(own) if each.key != workload.key]
        stranded = Counter(each.key for each in victims if not each.is_replaced)
        for key, count in sorted(Counter(each.key for each in victims).items()):
            names = sorted(each.name for each in victims if each.key == key)
            listed = ", ".join(names[:3]) + (f" and {count - 3} more" if count > 3 else "")
            lost = stranded[key]
            fate = f"{lost} would get no other node" if lost else "the replacements would get nodes"
            message = f"it would preempt {listed} of {'/'.join(key)}, and {fate}"
            yield Finding(
                workload.key,
                Check.PREEMPTION,
                message,
                "add nodes",
                workload.manifest,
                subject=key,
                pods=count,
                cause=Refusal(ROOM, message),
            )
