"""The outcome of a search, in the words of plan.yaml."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import cache

import numpy as np
from msgspec.structs import asdict, replace

from resettle.check.findings import Finding, identity
from resettle.model.constraints import ZONE
from resettle.plan import refusals
from resettle.plan.goals import Goal
from resettle.plan.measures import Measure
from resettle.plan.mover import Mover
from resettle.plan.remedies import Remedies
from resettle.plan.risks import Risks
from resettle.plan.rules.cordon import CordonRules
from resettle.plan.rules.node import NodeRules
from resettle.plan.state import PlanState
from resettle.plan.step import Step
from resettle.planfile.document import Blocked, Found, Landing, Mend, Move, Remaining
from resettle.refusal import Reason, Refusal

MOST_NODES_NAMED = 3
_SPARED = "SELECT node_name FROM emptied_nodes WHERE strategy_id IS NOT NULL"
_Workload = tuple[str | None, str | None]


def _has_gained(goal: Goal) -> bool:
    """Over the whole plan: a later move for a hard rule may undo what an earlier one mended."""
    return not goal.is_open() or goal.measure.cost() < goal.first_cost


def _found(finding: Finding) -> Found:
    return Found(
        rule=finding.rule,
        namespace=finding.namespace,
        workload=finding.workload,
        pod=finding.pod,
        node=finding.node_name,
        finding=finding.message,
    )


class Account:
    def __init__(self, state: PlanState, mover: Mover) -> None:
        self._remedies = Remedies(state, mover)
        self._risks = Risks(state, (step.pod for step in state.steps))
        self._spared = set(state.database.values(_SPARED))
        self._state, self._nodes, self._pods = state, state.cluster.nodes, state.cluster.pods
        self._counts = cache(lambda measure: measure and measure.summary())

    def moves(self, ended: Sequence[Finding]) -> Iterator[Move]:
        """`ended` are the findings that the plan does not leave."""
        needed = self._needed(ended)
        for step in self._state.steps:
            move, ends = self.move(step), tuple(dict.fromkeys(needed[step.pod]))
            found = tuple(map(_found, ends))
            is_own = len(found) == len(move.mends) and all(one in found for one in move.findings)
            yield move if is_own else replace(move, ends=found)

    def _needed(self, ended: Sequence[Finding]) -> dict[int, list[Finding]]:
        """For each moved pod, the findings that would stand without its move.

        A pod's finding needs its own move, or else those of the pods beside it.
        """
        is_ended = {identity(each): each for each in ended}
        movers, housed = defaultdict[Goal, list[int]](list), defaultdict[_Workload, list[int]](list)
        for step in self._state.steps:
            for goal in step.goals:
                movers[goal].append(step.pod)
            helped = step.goals[0].beneficiary
            pod = self._pods.identity(step.pod if helped is None else helped)
            housed[pod.namespace, pod.workload].append(step.pod)

        needed = defaultdict[int, list[Finding]](list)
        for goal, pods in movers.items():
            moved, by_place = set(pods), defaultdict[Hashable, list[int]](list)
            for each in pods:
                by_place[goal.place_of(each)].append(each)
            for key in map(identity, goal.findings):
                if (finding := is_ended.get(key)) is None:
                    continue
                own = finding.pod_id
                if own is None or not goal.is_about(own):
                    needs = pods
                else:
                    needs = [own] if own in moved else by_place.get(goal.place_of(own), pods)
                for each in needs:
                    needed[each].append(finding)
        for finding in ended:
            if finding.kind == NodeRules.Kind.NEEDS_NODE:
                for each in housed[finding.namespace, finding.workload]:
                    needed[each].append(finding)
            elif finding.kind == CordonRules.Kind.SPARE_NODES:
                for step in self._state.steps:
                    if self._source(step) in self._spared:
                        needed[step.pod].append(finding)
        return needed

    def _source(self, step: Step) -> str | None:
        source = int(self._pods.node[step.pod])
        return self._nodes.names[source] if source >= 0 else None

    def move(self, step: Step) -> Move:
        pods, goal = self._pods, step.goals[0]
        pod, node = pods.identity(step.pod), self._source(step)
        findings = [
            (each.finding_for(step.pod), None if each.measure in step.unsure else each.measure)
            for each in step.goals
            if each is goal or _has_gained(each)
        ]
        mends = {
            (finding.rule, finding.message): Mend(
                rule=finding.rule, message=finding.message, counts=self._counts(measure)
            )
            for finding, measure in findings
        }
        return Move(
            namespace=pod.namespace,
            pod=pod.name,
            uid=pod.uid,
            workload=pod.workload,
            owner_uid=pod.owner_uid,
            node=node,
            priority=int(pods.priority[step.pod]),
            wave=step.wave,
            after=tuple(map(pods.key, step.after)),
            replacement=step.replacement,
            certainty="certain" if step.is_certain else "likely",
            predicted_node=None if step.node is None else self._nodes.names[step.node],
            equal_nodes=max(len(step.best) - 1, 0),
            mends=tuple(mends.values()),
            budget=self._state.budgets.budget(step.pod),
            makes_room_for=None if goal.beneficiary is None else pods.key(goal.beneficiary),
            risks=self._risks.of(step),
            action=step.action.name,
            waits_for_node=step.waits_for_node,
            node_group=step.offer.group if step.offer else None,
            landing=self._landing(step),
            steering=step.steering,
            together=node if node in self._spared else step.together,
        )

    def blocked(self, findings: Sequence[Finding]) -> dict[Finding, Blocked]:
        """Every finding that the plan leaves, in the order of `findings`."""
        housed, patient = self._housed()
        left: dict[object, Blocked] = {}
        for finding, refusal in self._state.agenda.reported:
            workload = finding.namespace, finding.workload
            if finding.kind == NodeRules.Kind.NEEDS_NODE and workload in patient:
                refusal = refusals.WAITS_FOR_TERMINATING
            if finding.kind != NodeRules.Kind.NEEDS_NODE or workload not in housed:
                left[identity(finding)] = self._blocked(finding, refusal, None)
        for goal in self._state.agenda.goals:
            for finding, refusal in self._left_of(goal):
                left.setdefault(identity(finding), self._blocked(finding, refusal, goal.measure))
        return {each: left[identity(each)] for each in findings if identity(each) in left}

    def remaining(
        self, finding: Finding, blocked: Blocked, is_temporary: bool = False
    ) -> Remaining:
        """A pod that keeps a drained node in use. A budget that is only used up will recover."""
        pod = finding.pod_id or 0
        is_passing = blocked.reason in (Reason.ROLLOUT, Reason.OUTAGE, Reason.COOLDOWN) or (
            blocked.reason == Reason.BUDGET and not self._state.evictability.is_held_for_good(pod)
        )
        is_stuck = finding.kind == CordonRules.Kind.STUCK
        filters = Refusal(blocked.reason, blocked.message, filters=blocked.filters)
        return Remaining(
            namespace=finding.namespace or "",
            pod=finding.pod or "",
            workload=finding.workload or "",
            reason=blocked.reason,
            message="it is stuck Terminating" if is_stuck else filters.detail,
            remedy=blocked.remedy,
            is_temporary=is_temporary or is_passing,
        )

    def _housed(self) -> tuple[set[_Workload], set[_Workload]]:
        """The workloads whose pods all find room in the plan, and those that need only wait."""
        state, pods = self._state, self._pods
        helped = [step.pod for step in state.steps if step.replacement == "scheduled"]
        waiting = [*np.flatnonzero(pods.is_waiting).tolist(), *state.scheduler.queue.rows]
        left = [row for row in waiting if state.cluster.ledger.bound_node[row] < 0]
        alike = {state.cluster.equivalence_class(row): row for row in left}.values()
        patient = [row for row in alike if state.waits_for_terminating(row)]
        for goal in state.agenda.goals:
            if goal.beneficiary is not None and goal.moves:
                helped.append(goal.beneficiary)
            elif goal.names_its_pod and goal.first.is_hard and goal.is_open():
                left.append(int(goal.pods[0]))

        def workloads(rows: list[int]) -> set[_Workload]:
            identities = (pods.identity(pods.pod_of(row)) for row in rows)
            return {(each.namespace, each.workload) for each in identities}

        return workloads(helped) - workloads(left), workloads(patient)

    def _left_of(self, goal: Goal) -> Iterator[tuple[Finding, Refusal]]:
        left, known = goal.left(), dict[int | None, Refusal]()

        def in_full(refusal: Refusal) -> Refusal:
            if refusal.pod not in known:
                known[refusal.pod] = self._remedies.in_full(goal, refusal)
            return known[refusal.pod]

        if not left and not goal.moves:
            yield from ((finding, goal.if_idle) for finding in goal.findings)
        for finding in left:
            own = None if finding.pod_id is None else goal.refused.get(finding.pod_id)
            yield finding, in_full(own or goal.refusal or refusals.NO_CANDIDATE)

    def _blocked(self, finding: Finding, refusal: Refusal, measure: Measure | None) -> Blocked:
        message = refusal.message
        if refusal.pod is not None and refusal.pod != finding.pod_id:
            message = f"{self._pods.identity(refusal.pod).name}: {message}"
        return Blocked(
            **asdict(_found(finding)),
            reason=Reason(refusal.reason),
            message=message,
            remedy=refusal.remedy,
            filters=refusal.filters or {},
            counts=self._counts(measure),
        )

    def _landing(self, step: Step) -> Landing | None:
        if step.places is None:
            return None
        nodes, zones = np.flatnonzero(step.places), self._nodes.topology(ZONE)
        counts = zones.count(nodes)[:-1]
        is_zoned = counts.sum() == len(nodes) and not counts.all()
        named = nodes if len(nodes) <= MOST_NODES_NAMED else ()
        return Landing(
            nodes=len(nodes),
            spot_nodes=int(np.count_nonzero(self._nodes.is_spot[nodes])),
            names=tuple(self._nodes.names[node] for node in named),
            zones=tuple(zones.names[zone] for zone in np.flatnonzero(counts * is_zoned)),
        )
