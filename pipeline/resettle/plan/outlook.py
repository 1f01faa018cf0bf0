"""What a reviewer may expect of a plan: where replacements land, and what gets better."""

from collections.abc import Iterator, Sequence

import numpy as np

from resettle.check.findings import Finding
from resettle.model.arrays import Ints, column
from resettle.plan.state import PlanState
from resettle.plan.step import Step
from resettle.planfile.document import Gain, Landing, Risk

MOST_NODES_NAMED = 3
_ZONE = "topology.kubernetes.io/zone"
_CRITICAL = 2_000_000_000
_SPOT = "SELECT node_id FROM spot_nodes JOIN node_facts USING (node_name)"


class Outlook:
    def __init__(self, state: PlanState) -> None:
        self._state, self._cluster = state, state.cluster
        self._is_spot = state.cluster.nodes.mask(column(state.database.table(_SPOT), "node_id"))
        self._zones = state.cluster.nodes.topology(_ZONE)

    def landing(self, step: Step) -> Landing | None:
        if step.places is None:
            return None
        nodes, zones = np.flatnonzero(step.places), self._zones
        counts = zones.count(nodes)[:-1]
        is_zoned = counts.sum() == len(nodes) and not counts.all()
        named = nodes if len(nodes) <= MOST_NODES_NAMED else ()
        return Landing(
            nodes=len(nodes),
            spot_nodes=int(np.count_nonzero(self._is_spot[nodes])),
            names=tuple(self._cluster.nodes.names[node] for node in named),
            zones=tuple(zones.names[zone] for zone in np.flatnonzero(counts * is_zoned)),
        )

    def cautions(self, step: Step) -> Iterator[Risk]:
        pods, goal = self._cluster.pods, step.goals[0]
        if self._cluster.volumes.claims(step.pod):
            yield "disk"
        if pods.effective_priority[step.pod] >= _CRITICAL:
            yield "critical"
        if not self._is_spot[pods.node[step.pod]] and self._is_spot[self._liked(step)].any():
            yield "to-spot"
        if not step.action.disrupts and self._state.budgets.allows_none(step.pod):
            yield "past-budget"
        if goal.beneficiary is not None and goal.names_its_pod:
            yield "bystander"

    def gains(self, found: Sequence[Finding], left: Sequence[Finding]) -> tuple[Gain, ...]:
        def hard(findings: Sequence[Finding]) -> int:
            return sum(finding.is_hard for finding in findings)

        places = self._cluster.pods.live_nodes, self._cluster.ledger.live
        figures = {
            "workloads with every replica on one node": [
                self._gathered(nodes, self._cluster.nodes.each.of_node) for nodes in places
            ],
            "workloads with every replica in one zone": [
                self._gathered(nodes, self._zones.of_node) for nodes in places
            ],
            "broken hard rules": [hard(found), hard(left)],
            "other findings": [len(found) - hard(found), len(left) - hard(left)],
        }
        return tuple(
            Gain(what=what, before=before, after=after)
            for what, (before, after) in figures.items()
            if before != after
        )

    def _liked(self, step: Step) -> Ints:
        """Of the nodes that it may land on, those that it prefers most or that score best."""
        if step.places is None:
            return step.best
        nodes = np.flatnonzero(step.places)
        preference = self._cluster.specs[self._cluster.pods.replacement(step.pod)].preference_id
        if preference is None:
            return nodes
        weights = self._cluster.nodes.preference(preference)[nodes]
        return np.union1d(nodes[weights == weights.max()], step.best)

    def _gathered(self, nodes: Ints, domain_of: Ints) -> int:
        rows = np.flatnonzero((nodes >= 0) & np.tile(self._cluster.pods.is_replicated, 2))
        controllers = np.tile(self._state.availability.controller, 2)[rows]
        pairs = np.unique(controllers * len(domain_of) + domain_of[nodes[rows]])
        domains = np.bincount(pairs // len(domain_of))
        return int(np.count_nonzero((np.bincount(controllers) > 1) & (domains == 1)))
