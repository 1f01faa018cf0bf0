"""Cordon: close the plan's nodes before any pod moves, and open again what cannot be emptied."""

from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from typing import Literal

from resettle.apply.journal import Journal, now
from resettle.apply.lister import Lister
from resettle.apply.objects import PLAN, Object
from resettle.apply.patcher import FIELD_MANAGER, NODES, PODS, Patch, Patcher, is_refusal
from resettle.kube.client import ApiError
from resettle.planfile.document import Cordon, Move
from resettle.planfile.verify import Reviewed
from resettle.refusal import Refusal

# A label: `drain`, or `emptying` and then `emptied`. Only an `emptying` node is ever opened again.
MARK, EMPTYING = "resettle.io/cordoned", "emptying"
_CORDONED_AT = "resettle.io/cordoned-at"
_OPT_OUTS = ("karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/scale-down-disabled")


@dataclass
class Cordons:
    _reviewed: Reviewed
    _patcher: Patcher
    _lister: Lister
    _journal: Journal

    def start(self, cordon: Cordon, may_send: Callable[[], bool]) -> bool:
        """Blocks. Returns whether the cordon has an outcome; if not, `may_send` held it back."""
        journal, was_held_back = self._journal, False
        if refusal := why_in_use(self._reviewed, cordon, self._lister, self._open_moves()):
            journal.mark_cordon(cordon.node, "skipped", refusal.reason, refusal.message)
            return True
        mark = "drain" if cordon.purpose == "drain" else EMPTYING

        def change(node: Object) -> Patch | None:
            nonlocal was_held_back
            meta = node.metadata
            is_done = MARK in meta.labels and meta.annotations.get(PLAN) == journal.plan_mark
            if is_done or (node.spec.unschedulable and not _may_lift(node)):
                return None
            if was_held_back := not may_send():
                return None
            notes = {PLAN: journal.plan_mark, _CORDONED_AT: now().isoformat()}
            marks = {"labels": {MARK: mark}, "annotations": notes}
            return {"metadata": marks, "spec": {"unschedulable": True}}

        try:
            node = self._patcher.patch(NODES, cordon.node, cordon.uid, change)
        except ApiError as error:
            if not is_refusal(error):
                raise
            refusal = Refusal("refused", str(error))
            if "cannot patch resource" in str(error):
                message = "the applier may not patch nodes; deploy/cordon.yaml grants that"
                refusal = Refusal("no-cordon-role", message)
            journal.mark_cordon(cordon.node, "skipped", refusal.reason, refusal.message)
            return True
        if node is None:
            journal.mark_cordon(cordon.node, "skipped", "gone", "the node has gone")
        elif was_held_back:
            return False
        elif not node.spec.unschedulable:
            message = "someone has uncordoned it since an earlier run"
            journal.mark_cordon(cordon.node, "skipped", "not-cordoned", message)
        elif node.metadata.annotations.get(PLAN) != journal.plan_mark:
            message = "it was cordoned before, and will be left so"
            journal.mark_cordon(cordon.node, "cordoned", "already-cordoned", message)
        else:
            is_emptied = node.metadata.labels.get(MARK) == "emptied"
            journal.mark_cordon(cordon.node, "emptied" if is_emptied else "cordoned")
        return True

    def made(self) -> list[Cordon]:
        entries, closed = self._journal.cordons, ("cordoned", "emptied")
        return [each for each in self._reviewed.cordons if entries[each.node].outcome in closed]

    def in_force(self) -> list[Cordon]:
        """Those that the watch has delivered, and that nobody has lifted since."""
        nodes = self._lister.nodes
        return [c for c in self.made() if c.uid in nodes and nodes[c.uid].spec.unschedulable]

    def refusals(self, moves: Iterable[Move]) -> dict[str, Refusal]:
        """By node: why no pod may leave it."""
        nodes, in_force, found = {move.node for move in moves}, self.in_force(), {}
        leaving = self._open_moves()
        for cordon in (each for each in self._reviewed.cordons if each.node in nodes):
            entry = self._journal.cordons[cordon.node]
            if entry.outcome == "skipped":
                reason = "not-cordoned" if entry.reason in ("gone", "refused") else entry.reason
                message = f"{cordon.node} is not cordoned: {entry.message}"
                found[cordon.node] = Refusal(reason or "", message)
            elif cordon not in in_force:
                found[cordon.node] = Refusal("not-cordoned", f"{cordon.node} has been uncordoned")
            elif refusal := why_in_use(self._reviewed, cordon, self._lister, leaving):
                found[cordon.node] = refusal
        return found

    def _open_moves(self) -> set[str]:
        return {move.uid for move in self._reviewed.approved if self._journal[move].is_open}


def why_in_use(
    reviewed: Reviewed, cordon: Cordon, lister: Lister, leaving: Container[str]
) -> Refusal | None:
    """A node is consolidated whole or not at all, and not once it has opted out."""
    if cordon.purpose != "consolidate" or cordon.uid not in lister.nodes:
        return None
    notes = lister.nodes[cordon.uid].metadata.annotations
    for key in _OPT_OUTS:
        is_heeded = key not in reviewed.policy.settings.ignored_opt_outs
        if is_heeded and notes.get(key, "").lower() == "true":
            return Refusal("node-stays", f"{cordon.node} is marked {key}")
    pods = filter(_occupies, lister.pods_on(cordon.node))
    names = [
        f"{p.metadata.namespace}/{p.metadata.name}" for p in pods if p.metadata.uid not in leaving
    ]
    return (
        Refusal("node-stays", f"{cordon.node} cannot be emptied of {min(names)}") if names else None
    )


def settle(
    patcher: Patcher, node: Object, is_needed: bool
) -> Literal["emptied", "lifted", "cordoned"] | None:
    """End the emptying of a node. `cordoned`: by someone else now. None: the node has gone."""
    name = node.metadata.name
    is_empty = not any(map(_occupies, patcher.find(PODS, fieldSelector=f"spec.nodeName={name}")))

    def change(now: Object) -> Patch | None:
        if now.metadata.labels.get(MARK) != EMPTYING:
            return None
        if is_empty and not is_needed and _may_lift(now):
            return {"metadata": {"labels": {MARK: "emptied"}}}
        marks = {"labels": {MARK: None}, "annotations": {PLAN: None, _CORDONED_AT: None}}
        return {"metadata": marks} | ({"spec": {"unschedulable": None}} if _may_lift(now) else {})

    if not (after := patcher.patch(NODES, name, node.metadata.uid, change)):
        return None
    if not after.spec.unschedulable:
        return "lifted"
    return "emptied" if after.metadata.labels.get(MARK) == "emptied" else "cordoned"


def _may_lift(node: Object) -> bool:
    """Not if someone has uncordoned the node and cordoned it again, leaving our mark on it."""
    is_marked = node.spec.unschedulable and node.metadata.labels.get(MARK) == EMPTYING
    return is_marked and node.cordoned_by <= {FIELD_MANAGER}


def _occupies(pod: Object) -> bool:
    is_daemon = pod.owner is not None and pod.owner.kind == "DaemonSet"
    is_static = "kubernetes.io/config.mirror" in pod.metadata.annotations
    return pod.is_live and not (is_daemon or is_static)
