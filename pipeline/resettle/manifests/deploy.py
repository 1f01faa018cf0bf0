"""Playing a deploy out on the model, and then each workload's next rollout."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

from msgspec.structs import replace

from resettle.manifests.controllers import CONTROLLERS, Controller, Deployment
from resettle.manifests.findings import Check, Finding
from resettle.manifests.overlay import Revision, overlay
from resettle.manifests.sandbox import Sandbox
from resettle.manifests.tables import with_rows
from resettle.manifests.workloads import SHORT_LIVED, Workload
from resettle.model.changes import moved
from resettle.refusal import Reason, Refusal
from resettle.sql.database import Database

_IMMUTABLE = Refusal(
    Reason.NO_PLACE,
    "its selector differs from the one in the cluster, and cannot be changed",
    "keep the selector, or delete the workload first",
)
_NOT_READY = Refusal(Reason.ROLLOUT, "it waits for a pod that is not Ready today", "mend that pod")


class Deploy:
    def __init__(self, database: Database, workloads: Sequence[Workload]) -> None:
        self.workloads = workloads
        self.database, self.batches = overlay(database, workloads)

    @cached_property
    def sandbox(self) -> Sandbox:
        claims = {pod.uid: pod.claims for pods in self.batches.values() for pod in pods}
        for each in self.workloads:
            if each.running and each.running.template:
                claims |= dict.fromkeys(each.running.pods, each.running.template.claims)
        return Sandbox(self.database, claims)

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
        return with_rows(database, {"pods": made, "owners": owners})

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
            if not stuck and workload.owner.update_strategy:
                yield from self._next_rollout(workload, controller)
        for workload in playable:
            if workload.owner.kind in SHORT_LIVED and not workload.owner.is_paused:
                yield from self._one_run(workload)

    def _pods(self, workload: Workload, revision: Revision) -> list[int]:
        return [self.sandbox.ids[pod.uid] for pod in self.batches.get((workload.key, revision), ())]

    def _running(self, workload: Workload) -> list[int]:
        return [self.sandbox.ids[uid] for uid in workload.running.pods] if workload.running else []

    def _refusal(self, workload: Workload) -> Finding | None:
        """What stands in the way of all its pods, or of knowing where they would go."""
        owner, running = workload.owner, workload.running
        before = running.owner.selector if running and owner.kind not in SHORT_LIVED else None
        pods = self._pods(workload, Revision.NEXT) or self._pods(workload, Revision.THIS)
        is_reselected = before and before != owner.selector
        found = (
            _IMMUTABLE if is_reselected else self.sandbox.refusals.get(pods[0]) if pods else None
        )
        if found is None:
            return self._missing_claim(workload) if pods else None
        is_unknown = found.reason == Reason.UNKNOWN
        check = Check.FIT if is_unknown else Check.ADMISSION
        start = "where its pods would go is not known" if is_unknown else "it would be refused"
        # The cluster may refuse its pods already. With a new template, that stops a deploy.
        subject = workload.rolls_out, found.message
        words = f"{start}: {found.message}", found.remedy
        return Finding(workload.key, check, *words, workload.manifest, is_unknown, subject=subject)

    def _missing_claim(self, workload: Workload) -> Finding | None:
        for claim in workload.template.claims if self._claims is not None else ():
            if (workload.key.namespace, claim) not in (self._claims or ()):
                message = f"its pods would not start: the claim {claim} does not exist"
                remedy = "add the claim to the manifests, or mend its name"
                return Finding(
                    workload.key, Check.FIT, message, remedy, workload.manifest, subject=claim
                )
        return None

    def _controller(self, workload: Workload) -> Controller:
        pods = self._running(workload)
        pods += [pod for pod in self._pods(workload, Revision.OLD) if not self.sandbox.make(pod)]
        old, current = (pods, []) if workload.rolls_out else ([], pods)
        kind = CONTROLLERS.get(workload.owner.kind, Deployment)
        return kind(self.sandbox, workload.owner, old, current, self._pods(workload, Revision.THIS))

    def _play(self, controllers: Sequence[Controller]) -> None:
        if controllers:  # else the model need not be built
            self.sandbox.settle()
        while sum(each.step() for each in controllers):
            self.sandbox.settle()

    def _next_rollout(self, workload: Workload, before: Controller) -> list[Finding]:
        """Where pods are replaced by hand, or in stages, it is done one pod after another."""
        is_by_hand = workload.owner.update_strategy == "OnDelete"
        strategy = "RollingUpdate" if is_by_hand else workload.owner.update_strategy
        owner = replace(workload.owner, partition=0, update_strategy=strategy)
        with self.sandbox.what_if():
            unmade = self._pods(workload, Revision.NEXT)
            controller = type(before)(self.sandbox, owner, before.pods, [], unmade)
            self._play([controller])
            stuck = self._stuck(workload, controller, is_next=True)
        return [stuck] if stuck else []

    def _one_run(self, workload: Workload) -> list[Finding]:
        """A Job finishes as long as one of its pods fits."""
        with self.sandbox.what_if():
            owner = replace(workload.owner, replicas=1)
            unmade = self._pods(workload, Revision.THIS)
            controller = Deployment(self.sandbox, owner, self._running(workload), [], unmade)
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
            return None
        why = sandbox.why_waiting(waiting[0]) if waiting else controller.refusal or _NOT_READY
        message, remedy = why.message, why.remedy
        missing, of_all = controller.wanted - running, f"of {controller.wanted}"
        if controller.old or is_next:
            check = Check.NEXT_ROLLOUT if is_next else Check.ROLLOUT
            which = "its next" if is_next else "this"
            start = f"{which} rollout stops for good, with {running} {of_all} new pods running"
            if controller.old and why is not _NOT_READY:
                message += f", and {controller.limit}"
            if controller.old and controller.way_out and is_next:
                remedy += f"; or {controller.way_out}"
        else:
            check = Check.FIT if waiting or why is _NOT_READY else Check.ADMISSION
            pods_named = "its pod" if controller.wanted == 1 else f"{missing} {of_all} pods"
            start = f"{pods_named} would {'not start' if waiting else 'not be made'}"
        words = f"{start}: {message}", remedy
        is_unknown, pods = why.reason == Reason.UNKNOWN, 1 if is_next else missing
        return Finding(workload.key, check, *words, workload.manifest, is_unknown, pods=pods)

    def _preemptions(self, workload: Workload) -> Iterator[Finding]:
        own = {pod for revision in Revision for pod in self._pods(workload, revision)}
        victims = [each for each in self.sandbox.victims(own) if each.key != workload.key]
        stranded = Counter(each.key for each in victims if not each.is_replaced)
        for key, count in sorted(Counter(each.key for each in victims).items()):
            names = sorted(each.name for each in victims if each.key == key)
            listed = ", ".join(names[:3]) + (f" and {count - 3} more" if count > 3 else "")
            lost = stranded[key]
            fate = f"{lost} would get no other node" if lost else "the replacements would get nodes"
            yield Finding(
                workload.key,
                Check.PREEMPTION,
                f"it would preempt {listed} of {'/'.join(key)}, and {fate}",
                "add nodes, lower its requests, or give it a class with preemptionPolicy: Never",
                workload.manifest,
                subject=key,
                pods=count,
            )
