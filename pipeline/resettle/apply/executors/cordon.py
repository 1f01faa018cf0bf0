"""Cordon: close the plan's nodes before any pod moves, and open again what cannot be emptied."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from resettle.apply.journal import Journal, now
from resettle.apply.lister import Lister
from resettle.apply.objects import EMPTY, PLAN, Object
from resettle.apply.patcher import (
    FIELD_MANAGER,
    NODES,
    PODS,
    Patch,
    Patcher,
    is_refusal,
    lacks_role,
)
from resettle.apply.stop import called_off
from resettle.kube.client import ApiError
from resettle.planfile.document import Cordon, Move
from resettle.planfile.verify import Reviewed
from resettle.refusal import Refusal

# A label: `drain`, or `emptying` and then `emptied`. An `emptying` node is opened again if it
# cannot be emptied, and one of a `drain` if that is called off.
MARK, EMPTYING = "resettle.io/cordoned", "emptying"
_CORDONED_AT = "resettle.io/cordoned-at"
_OPENED = "not-cordoned"
UNCORDONED = "it has been uncordoned, by hand or by an autoscaler that gave up removing it"
BY_AUTOSCALER = Refusal(
    "autoscaler-uncordoned",
    "Cluster Autoscaler lifted its cordon as it gave up removing it; the next run cordons it again",
)
_CLOSED_BEFORE = "it was cordoned before, and will be left so"


@dataclass
class Cordons:
    _reviewed: Reviewed
    _patcher: Patcher
    _lister: Lister
    _journal: Journal

    def start(self, cordon: Cordon, may_send: Callable[[], bool]) -> bool:
        """Blocks. Returns whether the cordon has an outcome; if not, `may_send` held it back."""
        journal, was_held_back = self._journal, False
        mark = "drain" if cordon.purpose == "drain" else EMPTYING
        entry = journal.cordons[cordon.node]  # as the last run left it
        was_closed = mark == "drain" and (entry.outcome == "cordoned" or entry.reason == _OPENED)

        def change(node: Object) -> Patch | None:
            nonlocal was_held_back
            if journal.plan_mark in node.called_off_plans:
                raise called_off()
            is_marked = node.metadata.annotations.get(PLAN) == journal.plan_mark
            is_done = was_closed or (is_marked and entry.reason != BY_AUTOSCALER.reason)
            # A drain that is planned again takes the cordons over, so that it can be called off.
            is_taken_over = is_cordoned_by_us(node) and node.metadata.labels[MARK] in (
                EMPTYING,
                mark,
            )
            if is_done or (node.spec.unschedulable and not is_taken_over):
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
            node = self._lister.nodes.get(cordon.uid)
            if node and node.spec.unschedulable and node.metadata.labels.get(MARK) == "drain":
                journal.mark_cordon(cordon.node, "cordoned", "already-cordoned", _CLOSED_BEFORE)
                return True
            refusal = Refusal("refused", str(error))
            if lacks_role(error):
                message = "the applier may not patch nodes; deploy/cordon.yaml grants that"
                refusal = Refusal("no-cordon-role", message)
            journal.mark_cordon(cordon.node, "skipped", refusal.reason, refusal.message)
            return True
        if node and was_held_back:
            return False
        if not (node and node.spec.unschedulable):
            self.note_lost(cordon, has_gone=node is None)
        elif node.metadata.annotations.get(PLAN) != journal.plan_mark:
            journal.mark_cordon(cordon.node, "cordoned", "already-cordoned", _CLOSED_BEFORE)
        else:
            is_emptied = node.metadata.labels.get(MARK) == "emptied"
            journal.mark_cordon(cordon.node, "emptied" if is_emptied else "cordoned")
        return True

    def note_lost(self, cordon: Cordon, has_gone: bool) -> None:
        """An empty node that has been deleted is what the plan was for, and stays on record."""
        if not has_gone and cordon.uid in self._lister.opened_by_autoscaler:
            self._journal.mark_cordon(cordon.node, "skipped", *BY_AUTOSCALER[:2])
        elif not has_gone:
            node = self._lister.nodes.get(cordon.uid)
            is_called_off = node and self._journal.plan_mark in node.called_off_plans
            message = "the drain has been called off" if is_called_off else UNCORDONED
            self._journal.mark_cordon(cordon.node, "skipped", _OPENED, message)
        elif self._journal.cordons[cordon.node].state != "empty":
            self._journal.mark_cordon(cordon.node, "skipped", "gone", "the node has gone")

    def are_delivered(self) -> bool:
        """Whether the watch has caught up with the cordons."""
        return self.in_force() == self._made()

    def _made(self) -> list[Cordon]:
        made = self._journal.closed(self._reviewed.cordons)
        return [cordon for cordon in made if cordon.uid in self._lister.nodes]

    def in_force(self) -> list[Cordon]:
        """Those that the watch has delivered, and that nobody has lifted since."""
        return [each for each in self._made() if self._lister.nodes[each.uid].spec.unschedulable]

    def refusals(self, moves: Iterable[Move]) -> dict[str, Refusal]:
        """By node: why no pod may leave it."""
        nodes, in_force, found = {move.node for move in moves}, self.in_force(), {}
        for cordon in (each for each in self._reviewed.cordons if each.node in nodes):
            entry = self._journal.cordons[cordon.node]
            if entry.outcome == "skipped":
                reason = "not-cordoned" if entry.reason in ("gone", "refused") else entry.reason
                message = f"{cordon.node} is not cordoned: {entry.message}"
                found[cordon.node] = Refusal(reason or "", message)
            elif cordon not in in_force:
                found[cordon.node] = Refusal("not-cordoned", f"{cordon.node} has been uncordoned")
        return found


def closed_at(nodes: Iterable[Object], plan_mark: str) -> datetime | None:
    """When the plan cordoned the last of them, if it cordoned any."""
    times = []
    for notes in (node.metadata.annotations for node in nodes):
        with suppress(KeyError, ValueError):
            if notes[PLAN] == plan_mark:
                times.append(datetime.fromisoformat(notes[_CORDONED_AT]).astimezone(UTC))
    return max(times, default=None)


def settle(
    patcher: Patcher, node: Object, is_needed: bool
) -> Literal["emptied", "lifted", "cordoned"] | None:
    """End the emptying of a node. `cordoned`: by someone else now. None: the node has gone."""
    name = node.metadata.name
    pods = patcher.find(PODS, fieldSelector=f"spec.nodeName={name}")
    is_empty = not any(pod.keeps_node_in_use and not pod.is_leaving for pod in pods)

    def change(now: Object) -> Patch | None:
        if now.metadata.labels.get(MARK) != EMPTYING:
            return None
        if is_empty and not is_needed and is_cordoned_by_us(now):
            return {"metadata": {"labels": {MARK: "emptied"}}}
        return lifting(now)

    if not (after := patcher.patch(NODES, name, node.metadata.uid, change)):
        return None
    if not after.spec.unschedulable:
        return "lifted"
    return "emptied" if after.metadata.labels.get(MARK) == "emptied" else "cordoned"


def lifting(node: Object) -> Patch:
    """Takes our marks off a node, and the cordon too if that is ours."""
    marks = {"labels": {MARK: None, EMPTY: None}, "annotations": {PLAN: None, _CORDONED_AT: None}}
    return {"metadata": marks} | (
        {"spec": {"unschedulable": None}} if is_cordoned_by_us(node) else {}
    )


def is_cordoned_by_us(node: Object) -> bool:
    """Not if someone has uncordoned the node and cordoned it again, leaving our mark on it."""
    is_marked = node.spec.unschedulable and MARK in node.metadata.labels
    return is_marked and node.cordoned_by <= {FIELD_MANAGER}
