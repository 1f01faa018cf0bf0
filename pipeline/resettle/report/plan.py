"""What the page shows of a plan: only what its vetoes have left of it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from resettle.errors import InputError
from resettle.output import plain
from resettle.planfile import savings, ties, wording
from resettle.planfile.document import Move
from resettle.planfile.folder import read_plan
from resettle.planfile.verify import review
from resettle.sql.database import Database

_PODS = """
    SELECT uid, pod_facts.namespace, workload, pod_facts.name, pod_facts.node_name, holds_room,
        is_live AND NOT is_daemon AND NOT is_static AND NOT is_own AND NOT is_placeholder
            AS keeps_node,
        100 * pods.cpu_millicores::DOUBLE AS cpu, 100 * pods.memory_bytes::DOUBLE AS memory
    FROM pod_facts JOIN pods USING (uid)
"""
_SIZES = """
    SELECT node_name, (allocatable_cpu_millicores, allocatable_memory_bytes) FROM node_utilization
"""
_STAYING = ("namespace", "pod", "workload", "message", "remedy")
_NOT_MOVED = "the plan does not move it"


class _Pod(NamedTuple):
    uid: str
    namespace: str
    workload: str
    name: str
    node_name: str | None
    holds_room: bool
    keeps_node: bool
    cpu: float  # a hundred times its request, so that dividing by a node's size gives a percentage
    memory: float


class PlanFolder:
    def __init__(self, folder: Path) -> None:
        self.folder, self.plan = folder, read_plan(folder)
        self._left = review(self.plan, lambda path: (folder / path).exists()).left

    def mismatch(self) -> InputError:
        return InputError(
            f"{self.folder}: was made from another snapshot, of {self.plan.cluster.name!r} at "
            f"{plain(self.plan.taken_at)}; report on that one, or plan again"
        )

    def shown(
        self, database: Database, namespaces: Collection[str] | None
    ) -> dict[str, Any] | None:
        """None for a snapshot that the plan was not made from."""
        plan, left = self.plan, self._left
        if database.snapshot.info.cluster != plan.cluster.name:
            return None
        pods = {pod.uid: pod for pod in database.rows(_Pod, _PODS)}
        if not self._is_made_from(database, pods):
            return None

        def is_shown(namespace: str | None) -> bool:
            return namespaces is None or namespace in namespaces

        packed, saving = left.consolidation, savings.saving_of(left)
        approved = {move.uid for move in left.moves}
        lost = [move for move in plan.moves if move.uid not in approved]
        return {
            "expires": plain(plan.expires_at),
            "outage": plan.outage,
            "namespaces": [name if is_shown(name) else None for name in plan.namespaces] or None,
            "findings": sum(plan.findings.values()),
            "until_empty": plan.until_empty,
            "is_whole": not lost and len(left.cordons) == len(plan.cordons),
            "is_void": left.is_empty,
            "gains": msgspec.to_builtins(left.gains),
            # These sentences may name the workloads of any namespace.
            "risks": left.risks if namespaces is None else [None] * len(left.risks),
            "flags": [(flag, *words) for flag, words in wording.RISKS.items()],
            "vetoed": list(Counter(m.namespace for m in lost if is_shown(m.namespace)).items()),
            "kept": msgspec.to_builtins(packed.kept if packed and namespaces is None else ()),
            "survives": packed.survives if packed else (),
            "vetoed_cordons": len(plan.cordons) - len(left.cordons),
            "cordons": list(self._cordons(pods.values(), namespaces)),
            "saving": savings.monthly(saving.hourly) if saving.is_priced else None,
            "unpriced": len(saving.unpriced),
            "changes": list(self._changes(pods, database.mapping(_SIZES)).items()),
            "moves": [_move(move) for move in left.moves if is_shown(move.namespace)],
            "blocked": [
                {name: getattr(each, name) for name in ("workload", "pod", "node", "finding")}
                | {"namespace": each.namespace or "", "reason": wording.REASONS[each.reason]}
                | {"message": each.message, "remedy": each.remedy}
                for each in left.blocked
                if is_shown(each.namespace)
            ],
        }

    def _is_made_from(self, database: Database, pods: dict[str, _Pod]) -> bool:
        """A store keeps no digest, so the snapshot must also be as the plan describes it."""
        plan, snapshot = self.plan, database.snapshot
        if snapshot.digest and plan.snapshot_digest and snapshot.digest != plan.snapshot_digest:
            return False
        nodes = database.mapping("SELECT name, uid FROM nodes")
        return (
            int(snapshot.info.taken_at.timestamp()) == int(plan.taken_at.timestamp())
            and len(nodes) == plan.baseline.nodes
            and all(nodes.get(cordon.node) == cordon.uid for cordon in plan.cordons)
            and all(m.uid in pods and pods[m.uid].node_name == m.node for m in plan.moves)
        )

    def _cordons(
        self, pods: Collection[_Pod], namespaces: Collection[str] | None
    ) -> Iterator[dict[str, object]]:
        """Each with the pods that keep its node in use. It is emptied only if there are none."""
        left, remaining = self._left, ties.remaining(self._left)
        staying = defaultdict[str | None, dict[tuple[str, str], tuple[str, ...]]](dict)
        moving = {move.uid for move in left.moves}
        for pod in pods:  # for a cordon that `may_keep_others`
            if pod.keeps_node and pod.uid not in moving:
                staying[pod.node_name][pod.namespace, pod.name] = pod.workload, _NOT_MOVED, ""
        for cordon in left.cordons:
            reasons = staying[cordon.node]
            for each in remaining.get(cordon.node, ()):
                reasons[each.namespace, each.pod] = each.workload, each.message, each.remedy
            yield {
                "node": cordon.node,
                "purpose": cordon.purpose,
                "staying": len(reasons),
                "volumes": sum(each.noun == "volume" for each in cordon.remaining),
                "pods": [
                    dict(zip(_STAYING, (namespace, pod, *words), strict=True))
                    for (namespace, pod), words in sorted(reasons.items())
                    if namespaces is None or namespace in namespaces
                ],
            }

    def _changes(
        self, pods: dict[str, _Pod], sizes: dict[str, tuple[int | None, int | None]]
    ) -> dict[str, dict[str, float]]:
        """What each node gains: pods, and percent of its CPU and memory."""
        changes = defaultdict[str, dict[str, float]](lambda: {"pods": 0, "cpu": 0, "memory": 0})
        for move in self._left.moves:
            pod = pods[move.uid]
            for node, sign in ((move.node, -pod.holds_room), (move.predicted_node, 1)):
                if node and node in sizes:
                    cpu, memory = sizes[node]
                    changes[node]["pods"] += sign
                    changes[node]["cpu"] += sign * pod.cpu / cpu if cpu else 0
                    changes[node]["memory"] += sign * pod.memory / memory if memory else 0
        return changes


def _move(move: Move) -> dict[str, object]:
    return {
        **{name: getattr(move, name) for name in ("namespace", "workload", "pod", "action")},
        "from": move.node,
        "to": move.predicted_node,
        "wave": move.wave,
        "is_certain": move.certainty == "certain",
        "why": move.mends[0].message,
        "flags": wording.risks_of(move),
    }
