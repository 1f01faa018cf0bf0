"""An until-empty drain: whose turn it is, which of their pods go next, and when to stop waiting.

The plan's own moves are only a forecast. Every move that is made comes from planning again.
"""

import socket
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from resettle.apply.executors.cordon import Cordons, closed_at
from resettle.apply.journal import Journal, now
from resettle.apply.lister import Lister
from resettle.apply.objects import Object
from resettle.apply.options import Options
from resettle.apply.progress import CHURN, Progress, remaining_pod
from resettle.apply.stop import Stop
from resettle.plan.recheck import replan
from resettle.planfile.document import Move
from resettle.planfile.verify import Reviewed
from resettle.records.documents import CordonEntry
from resettle.refusal import Refusal
from resettle.snapshot.folder import Snapshot

_LONGEST_PAUSE = 15.0
_NODES_NAMED = 5
_OWN_POD = Refusal("applier", "it runs this apply; the next run will be on another node")
_FOR_A_LATER_RUN = (_OWN_POD.reason, CHURN)
_CAME_BACK = Refusal(
    "came-back",
    "it is the replacement of an evicted pod, and landed on this cordoned node",
    "take the toleration of node.kubernetes.io/unschedulable off its workload",
)


@dataclass
class Drain:
    _reviewed: Reviewed
    _options: Options
    _journal: Journal
    _lister: Lister
    _cordons: Cordons
    _progress: Progress
    _check_alive: Callable[[], None]
    planned: Sequence[Move] = ()  # all waves of the last plan
    _set_aside: set[str] = field(default_factory=set)  # nodes that had no pod that could leave
    _idle_since: float | None = None

    def nodes_in_use(self) -> list[str]:
        """Those that were begun come first, so that a later run finishes them before others."""
        begun = self._progress.begun()
        nodes = [c.node for c in self._cordons.in_force() if self._lister.pods_using(c.node)]
        return sorted(
            nodes, key=lambda node: (node not in self._progress.active, node not in begun)
        )

    def next_wave(self, snapshot: Snapshot) -> list[Move]:
        """Empty if no pod can leave any node now."""
        in_use, width = self.nodes_in_use(), self._width()
        wave: list[Move] = []
        while not wave and (nodes := [n for n in in_use if n not in self._set_aside][:width]):
            wave = self._plan(snapshot, nodes)
            self._set_aside |= set(nodes) - {move.node for move in self.planned}
        if not wave:  # what has happened since a node was set aside may have freed its pods
            wave = self._plan(snapshot, in_use)
            nodes = [node for node in in_use if any(move.node == node for move in wave)][:width]
            wave = [move for move in wave if move.node in nodes]
            self._set_aside -= set(nodes)
        self._progress.active = set(nodes) - self._set_aside
        self._idle_since = None if wave else self._idle_since or time.monotonic()
        for move in wave:
            self._journal.add(move)
        return wave

    def pause(self) -> float | None:
        """The seconds until it is worth planning again, or None if this run has done its part."""
        waited = time.monotonic() - (self._idle_since or 0)
        remaining = (pod for entry in self._journal.cordons.values() for pod in entry.remaining)
        may_pass = any(pod.is_temporary and pod.reason not in _FOR_A_LATER_RUN for pod in remaining)
        left = self._options.drain_seconds - waited
        return min(0.5 + waited / 4, _LONGEST_PAUSE, left) if may_pass and left > 0 else None

    def finish(self) -> None:
        """Say what keeps each pod that has not moved. Raises Stop if a later run has work."""
        for move in self._journal.open_moves():
            pod = self._lister.pod(move.uid)
            if pod and pod.is_finished:
                self._journal.finish(move, "skipped", "mended", "the pod has finished")
            elif why := pod and self._progress.why_remaining(pod):
                self._journal.mark_waiting(move, why.reason, why.message, is_in_doubt=False)
        entries = self._journal.cordons.values()
        if left := [entry for entry in entries if entry.state not in (None, "empty")]:
            raise Stop("deferred", "nodes-left", f"{_name(left)}; run apply again to go on")

    def _width(self) -> int:
        """One node at a time, until one has shown that its pods can live elsewhere."""
        drain, entries = self._reviewed.plan.drain, self._journal.cordons
        begun = (entries[node] for node in self._progress.begun() if node in entries)
        if not (drain and any(e.state == "empty" or e.reason == "gone" for e in begun)):
            return 1
        return min(drain.nodes_at_a_time, self._options.nodes_at_a_time or drain.nodes_at_a_time)

    def _waits_for_jobs(self) -> bool:
        """Where others had cordoned all the nodes, the wait begins with the first run."""
        journal = self._journal
        since = closed_at(self._lister.nodes.values(), journal.plan_mark)
        waited = now() - (since or journal.receipt.started_at)
        return waited.total_seconds() < self._reviewed.policy.settings.drain.job_seconds

    def _plan(self, snapshot: Snapshot, nodes: Sequence[str]) -> list[Move]:
        """Returns the first wave. A primary's replicas go before it, from any approved node."""
        self._check_alive()
        reviewed, entries = self._reviewed, self._journal.receipt.evictions
        replacements = {entry.replacement_uid for entry in entries}
        cordons = self._cordons.in_force()
        pods = [pod for cordon in cordons for pod in self._lister.pods_using(cordon.node)]
        spared = {p.metadata.uid: why for p in pods if (why := _why_spared(p, replacements))}
        tried = {e.uid for e in entries if e.outcome in ("evicted", "failed", "skipped")}
        result = replan(
            snapshot,
            reviewed,
            cordons,
            nodes,
            waits_for_jobs=self._waits_for_jobs(),
            left_alone=tried | spared.keys(),
        )
        # Whatever the planner says, only a pod on one of those nodes goes, and none that is vetoed.
        allowed = {(pod.metadata.uid, pod.spec.node_name) for pod in pods}
        barred = tried | spared.keys() | {move.uid for move in reviewed.vetoed}
        self.planned = [
            move
            for move in result.moves
            if (move.uid, move.node) in allowed and move.uid not in barred
        ]
        for node in nodes:
            own = [
                remaining_pod(pod, why, why is _OWN_POD)
                for pod in self._lister.pods_using(node)
                if (why := spared.get(pod.metadata.uid))
            ]
            self._progress.explain(node, (*result.remaining.get(node, ()), *own))
        # An unanswered request may yet take effect, so it is settled before any other is sent.
        in_doubt = {entry.uid for entry in entries if entry.outcome == "requested"}
        first = [move for move in self.planned if move.wave == self.planned[0].wave]
        return [move for move in self.planned if move.uid in in_doubt] or first


def _why_spared(pod: Object, replacements: set[str | None]) -> Refusal | None:
    if pod.metadata.uid in replacements:
        return _CAME_BACK
    return _OWN_POD if pod.metadata.name == socket.gethostname() else None


def _name(left: Sequence[CordonEntry]) -> str:
    named = ", ".join(f"{entry.node} is {entry.state}" for entry in left[:_NODES_NAMED])
    more = len(left) - _NODES_NAMED
    return f"{named}, and {more} more nodes are not empty" if more > 0 else named
