"""Whether the live cluster can still do without the nodes that a plan closes."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial

import numpy as np

from resettle.model import changes
from resettle.model.arrays import NOWHERE, Mask
from resettle.model.scheduler import Scheduler
from resettle.model.survival import Failures, Survival
from resettle.plan.headroom import Headroom
from resettle.plan.live import live_database, packers_of
from resettle.plan.losses import MOST_NAMED
from resettle.plan.narrowing import Objection, narrow
from resettle.plan.packing import ABOUT_TO_BE_TAKEN
from resettle.plan.refusals import NOT_TRIED
from resettle.plan.scope import Scope
from resettle.plan.state import PlanState
from resettle.planfile.document import Cordon, Move
from resettle.planfile.wording import listed
from resettle.policy.model import Policy
from resettle.policy.rules import Consolidate
from resettle.policy.scheduler.model import SchedulerConfig
from resettle.refusal import Reason, Refusal
from resettle.snapshot.folder import Snapshot
from resettle.sql.database import Database
from resettle.sql.policy_tables import strategies_of

_PODS = "SELECT uid, pod_id FROM pod_facts WHERE is_live AND uid IN (SELECT unnest(?::VARCHAR[]))"
_NOT_YET_EMPTIED = """
    SELECT uid FROM nodes WHERE labels['resettle.io/cordoned'] IS DISTINCT FROM 'emptied'
"""
_OPEN = "SELECT node_name FROM node_facts WHERE is_ready AND NOT is_unschedulable"
_GROWING = "SELECT name FROM node_groups WHERE can_grow"
_SHUT_OUT = f"""
    SELECT DISTINCT namespace || '/' || workload
    FROM pod_facts JOIN spec_facts ON spec_facts.spec_id = replacement_spec_id
    ANTI JOIN (FROM eligible_nodes SEMI JOIN ({_OPEN}) USING (node_name)) AS usable
        USING (eligibility_id)
    WHERE NOT is_finished AND NOT is_terminating AND owner_uid IN (SELECT unnest(?::VARCHAR[]))
    ORDER BY ALL
"""


def shuts_out(
    snapshot: Snapshot,
    policy: Policy,
    scheduler: SchedulerConfig,
    cordons: Sequence[Cordon],
    moves: Sequence[Move],
) -> str | None:
    """Why a drain must not close its nodes: none of the others that it counted on is open."""
    if all(cordon.purpose != "drain" for cordon in cordons):
        return None
    database = live_database(snapshot, policy, scheduler, cordons)
    placed = [move for move in moves if move.replacement == "scheduled"]
    why, may_wait = None, policy.settings.surge.wait_for_node_seconds
    if may_wait:  # then only the groups that the plan named can be found wanting
        growing = set(database.values(_GROWING))
        placed = [move for move in placed if move.node_group and move.node_group not in growing]
    if not (may_wait or database.values(_OPEN)):
        why = "no other node is open"
    elif workloads := database.values(_SHUT_OUT, [move.owner_uid for move in placed]):
        why = f"no other open node suits {listed(workloads, MOST_NAMED)}"
        why += f", and {placed[0].node_group} can add none" if may_wait else ""
    database.connection.close()
    return why


def needed_nodes(
    snapshot: Snapshot,
    policy: Policy,
    scheduler: SchedulerConfig,
    cordons: Sequence[Cordon],
    moves: Sequence[Move],
    staying: Collection[str],
) -> dict[str, Refusal]:
    """By name, the nodes to be consolidated that a plan made now would keep.

    The cluster with those nodes open stands for today's. `moves` are those yet to be made,
    and `staying` the nodes that are known to be kept.
    """
    packers = packers_of(policy)
    closed = live_database(
        snapshot, policy, scheduler, [c for c in cordons if c.purpose == "drain"]
    )
    undecided = set(closed.values(_NOT_YET_EMPTIED))
    asked: dict[int, list[str]] = defaultdict(list)
    for each in cordons:
        if each.purpose == "consolidate" and each.uid in undecided and each.profile in packers:
            asked[packers[each.profile]] += [each.node] * (each.node not in staying)
    names = {name for own in asked.values() for name in own}
    database = closed.over(changes.opened(closed, {*names, *staying}))
    closed.connection.close()
    moves = [move for move in moves if move.node not in staying]
    trial = _Trial(database, moves, names) if names else None
    for index, (_, strategy) in enumerate(strategies_of(policy)):
        if trial and isinstance(strategy.rule, Consolidate):
            trial.ask(strategy.rule, asked[index])
    database.connection.close()
    return {trial.nodes.names[node]: why for node, why in trial.needed.items()} if trial else {}


class _Trial:
    """Asks what `Packing` does, of the landings that the plan foretold."""

    def __init__(self, database: Database, moves: Sequence[Move], names: set[str]) -> None:
        self._state = PlanState(database, [], Scope())
        self.nodes, self._after = (
            self._state.cluster.nodes,
            Failures(database, self._state.scheduler),
        )
        ids = database.mapping(_PODS, [move.uid for move in moves])
        self._moves = {ids[move.uid]: move for move in moves if move.uid in ids}
        self._mends = [pod for pod, move in self._moves.items() if move.node not in names]
        self._land(self._state.scheduler, self._mends)
        self._survival = Survival(self._after, ())
        self._spared: list[int] = []
        self._last = NOT_TRIED
        self.needed = dict.fromkeys(self._awaited(self.nodes.named(names)), ABOUT_TO_BE_TAKEN)

    def _awaited(self, asked: Mask) -> list[int]:
        """Those of these nodes that a Pending pod needs, for want of any other."""
        cluster, queue = self._state.cluster, self._state.scheduler.queue
        for row in queue.rows:
            if (node := cluster.ledger.bound_node[row]) != NOWHERE and asked[node]:
                cluster.ledger.delete(row)
        self.nodes.change(cordoned=asked)
        queue.assume_all()
        self.nodes.change(cordoned=~self.nodes.all)
        nodes: list[int] = cluster.ledger.bound_node[queue.assume_all()].tolist()
        return nodes

    def ask(self, rule: Consolidate, names: list[str]) -> None:
        """What one profile is to survive binds those after it too."""
        if rule.survive:
            today = Failures(self._after.database)
            today.scheduler.queue.assume_all()
            self._land(today.scheduler, self._mends)
            self._survival = Survival(today, dict.fromkeys([*self._survival.labels, *rule.survive]))
        headroom = Headroom(self._state, rule.headroom_percent)
        slack, taken = headroom.slack(), []
        for node in self._spared:
            slack.take(node)
        for node in map(self.nodes.ids.__getitem__, names):
            if refusal := self.needed.get(node) or slack.refusal(node):
                self.needed[node] = refusal
            else:
                slack.take(node)
                taken.append(node)
        barred = narrow(taken, partial(self._spare, headroom))
        self.needed |= {n: barred.get(n, self._last) for n in taken if n not in self._spared}

    def _spare(self, headroom: Headroom, nodes: list[int]) -> Objection | None:
        """Add them, if they can go beside those that are spared already."""
        cluster, closed = self._state.cluster, self.nodes.mask(np.array(self._spared + nodes))
        with cluster.what_if():
            cluster.nodes.change(cordoned=closed)
            leaving = [pod for pod in self._moves if closed[cluster.pods.node[pod]]]
            homeless = {
                cluster.pods.node.item(pod): Refusal(
                    Reason.NO_PLACE, f"no other node would take {cluster.pods.key(pod)}"
                )
                for pod in self._land(self._state.scheduler, leaving)
            }
            objection = Objection.to_all(homeless)
            if not objection and (refusal := headroom.refusal(closed)):
                objection = Objection(refusal)
            objection = objection or Objection.of_failures(self._survival, self._after, closed)
        if objection:
            self._last = objection.refusal
        else:
            self._spared += nodes
        return objection

    def _land(self, scheduler: Scheduler, pods: list[int]) -> list[int]:
        """Each lands as foretold while there is room. Returns those that lose their place."""
        cluster, ledger = scheduler.cluster, scheduler.cluster.ledger
        for pod in pods:
            ledger.delete(pod)
        rows = {p: cluster.pods.replacement(p) for p in pods if self._moves[p].predicted_node}
        for pod, row in rows.items():
            node = self.nodes.ids.get(self._moves[pod].predicted_node or "")
            if node is not None and scheduler.filters.roomy(row)[node]:
                ledger.place(row, node)
        scheduler.queue.schedule(lambda: ([row] for row in rows.values()))
        return [pod for pod, row in rows.items() if ledger.bound_node[row] == NOWHERE]
