"""How far each cordoned node has come, and which pods keep it in use, for the receipt."""

from collections.abc import Callable, Collection, Iterable
from datetime import timedelta

import msgspec

from resettle.apply.executors.cordon import Cordons
from resettle.apply.journal import Journal, now
from resettle.apply.lister import Lister
from resettle.apply.objects import Object
from resettle.apply.options import Options
from resettle.plan.recheck import kept_volumes_in
from resettle.planfile.document import Cordon, Plan, Remaining
from resettle.records.documents import Entry, NodeState, RemainingPod
from resettle.refusal import Refusal
from resettle.snapshot.folder import Snapshot

CHURN = "changed"  # the cluster did not hold still for long enough
_RETRY = "mend that and run apply again, or move the pod by hand"
_TERMINATING = Refusal("terminating", "it is terminating")
_OVERDUE = Refusal(
    "terminating", "it is stuck terminating", "look at its finalizers and at the node's kubelet"
)
_UNPLANNED = Refusal("unplanned", "the plan has no move for it", "plan the drain again")


class Progress:
    def __init__(
        self,
        plan: Plan,
        options: Options,
        journal: Journal,
        lister: Lister,
        cordons: Cordons,
        snapshot: Callable[[], Snapshot],
    ) -> None:
        self._snapshot = snapshot
        self._volumes: dict[str, tuple[RemainingPod, ...]] = {}  # of the nodes that no pod uses
        self._journal, self._lister, self._cordons = journal, lister, cordons
        self._patience = timedelta(seconds=options.ready_seconds)
        self._until_empty = plan.until_empty
        self._in_force: list[Cordon] = []
        self.active: Collection[str] = () if plan.until_empty else journal.cordons.keys()
        self._explained: dict[str, dict[tuple[str, str], RemainingPod]] = {}  # by node
        for cordon in plan.cordons:
            earlier = journal.cordons[cordon.node].remaining
            self.explain(cordon.node, earlier if plan.until_empty else cordon.remaining)

    def explain(self, node: str, pods: Iterable[Remaining | RemainingPod]) -> None:
        """The planner's last word on the pods that cannot leave the node."""
        self._explained[node] = {(each.namespace, each.pod): each for each in _recorded(pods)}

    def begun(self) -> set[str | None]:
        """The nodes that have lost a pod to this plan."""
        return {entry.node for entry in self._journal.receipt.evictions if entry.evicted_at}

    def update(self) -> None:
        begun, before, self._in_force = self.begun(), self._in_force, self._cordons.in_force()
        for lost in (cordon for cordon in before if cordon not in self._in_force):
            self._cordons.note_lost(lost, has_gone=lost.uid not in self._lister.nodes)
        self._look_for_volumes()
        for node in (cordon.node for cordon in self._in_force):
            pods = sorted(self._lister.pods_using(node), key=lambda pod: pod.key)
            remaining = tuple(filter(None, (self.why_remaining(pod) for pod in pods)))
            state: NodeState = "emptying" if node in begun or node in self.active else "waiting"
            if not pods:
                remaining = self._volumes[node]
                state = "stuck" if remaining else "empty"
            elif len(remaining) == len(pods) and not all(map(self._will_leave, remaining)):
                state = "stuck"
            self._journal.mark_state(node, state, remaining)

    def _look_for_volumes(self) -> None:
        """Once a node's last pod has gone, after which it gains no volume."""
        unused = [each.node for each in self._in_force if not self._lister.pods_using(each.node)]
        if self._volumes.keys() != set(unused):
            kept = kept_volumes_in(self._snapshot()) if unused else {}
            self._volumes = {node: _recorded(kept.get(node, ())) for node in unused}

    def _will_leave(self, pod: RemainingPod) -> bool:
        """Only an until-empty drain comes back for a pod that could not move at first."""
        return pod.is_temporary and (self._until_empty or pod.reason == _TERMINATING.reason)

    def why_remaining(self, pod: Object) -> RemainingPod | None:
        """None for a pod that is on its way, or waits for its turn."""
        meta, entry = pod.metadata, self._journal.entry(pod.metadata.uid)
        explained = self._explained[pod.spec.node_name].get(pod.key)
        if meta.deletion_timestamp:
            if entry and entry.outcome in ("requested", "evicted"):
                return None
            is_overdue = now() > meta.deletion_timestamp + self._patience
            refusal = _OVERDUE if is_overdue else _TERMINATING
        elif entry and entry.outcome in ("skipped", "failed"):
            remedy = "run apply again" if entry.reason == CHURN else _RETRY
            refusal = Refusal(entry.reason or "", entry.message or "", remedy)
        elif explained:
            return explained
        elif entry and entry.outcome == "vetoed":
            refusal = Refusal("vetoed", "its manifest was deleted", "move the pod by hand")
        elif entry or self._until_empty:
            return None
        else:
            refusal = _UNPLANNED
        is_temporary = refusal is _TERMINATING or refusal.reason == CHURN
        return remaining_pod(pod, refusal, is_temporary, entry or explained)


def _recorded(pods: Iterable[Remaining | RemainingPod]) -> tuple[RemainingPod, ...]:
    return msgspec.convert(msgspec.to_builtins(list(pods)), tuple[RemainingPod, ...])


def remaining_pod(
    pod: Object, refusal: Refusal, is_temporary: bool, known: Entry | RemainingPod | None = None
) -> RemainingPod:
    controller = f"{pod.owner.kind}/{pod.owner.name}" if pod.owner else f"Pod/{pod.metadata.name}"
    return RemainingPod(
        namespace=pod.metadata.namespace,
        pod=pod.metadata.name,
        workload=known.workload if known else controller,
        reason=refusal.reason,
        message=refusal.message,
        remedy=refusal.remedy,
        is_temporary=is_temporary,
    )
