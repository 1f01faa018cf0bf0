"""Calling a drain off. The word stands on the nodes, so that every applier heeds it."""

from dataclasses import dataclass, field

from resettle.apply.executors.cordon import lifting
from resettle.apply.journal import Journal, Say, now, plan_mark
from resettle.apply.objects import CALLED_OFF_PLANS, EMPTY, PLAN, Object
from resettle.apply.patcher import NODES, Patch, Patcher
from resettle.apply.stop import halt
from resettle.errors import ResettleError
from resettle.planfile.verify import Reviewed
from resettle.records.documents import CALLED_OFF

_REMEMBERED_PLANS = 20


@dataclass
class CallOff:
    """Needs no Lease, which an applier that is at work on the drain would hold."""

    _reviewed: Reviewed
    _patcher: Patcher
    _warn: Say
    _opened: set[str] = field(default_factory=set)
    _closed: set[str] = field(default_factory=set)  # by someone else
    _is_marked: bool = False

    def lift_cordons(self) -> None:
        """Halts if one of the plan's own stays, or if no applier could learn of it."""
        drained = {c.uid for c in self._reviewed.plan.cordons if c.purpose == "drain"}
        nodes = [node for node in self._patcher.find(NODES) if node.metadata.uid in drained]
        if stuck := [node.metadata.name for node in nodes if not self._lift(node)]:
            raise halt("undo-failed", f"cannot lift the cordon of {', '.join(stuck)}")
        if nodes and not self._is_marked and now() < self._reviewed.plan.expires_at:
            message = "no node could be marked, so the drain is not called off; uncordon its nodes"
            raise halt("undo-failed", message)

    def record(self, journal: Journal) -> None:
        for node, entry in journal.cordons.items():
            was_closed = entry.outcome in ("cordoned", "lifted") or entry.reason == "not-cordoned"
            if entry.purpose != "drain" or entry.outcome == "vetoed":
                continue
            if node in self._closed:
                message = "its cordon is not this plan's, so it stays"
                journal.mark_cordon(node, "skipped", CALLED_OFF, message)
            elif node in self._opened or was_closed:
                journal.mark_cordon(node, "lifted", CALLED_OFF, "the drain has been called off")
            else:
                journal.mark_cordon(node, "skipped", CALLED_OFF, "the drain has been called off")

    def _lift(self, node: Object) -> bool:
        meta = node.metadata
        is_ours = meta.annotations.get(PLAN) == plan_mark(self._reviewed)
        try:
            node = self._patcher.patch(NODES, meta.name, meta.uid, self._change) or node
        except ResettleError as error:
            self._warn(f"node {meta.name}: {error}")
            if is_ours:
                return False
        self._is_marked |= plan_mark(self._reviewed) in node.called_off_plans
        if node.spec.unschedulable:
            self._closed.add(meta.name)
        elif is_ours:
            self._opened.add(meta.name)
        return True

    def _change(self, node: Object) -> Patch | None:
        mark = plan_mark(self._reviewed)
        patch: Patch = {"metadata": {"labels": {}, "annotations": {}}}
        if node.metadata.annotations.get(PLAN) == mark:
            patch = lifting(node)
        elif mark in node.called_off_plans:
            return None
        plans = list(dict.fromkeys((*node.called_off_plans, mark)))[-_REMEMBERED_PLANS:]
        patch["metadata"]["annotations"][CALLED_OFF_PLANS] = " ".join(plans)
        patch["metadata"]["labels"][EMPTY] = None
        return patch
