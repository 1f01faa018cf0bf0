"""The goals that follow from the findings, and the measures that a given move would touch."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import chain

from resettle.check.findings import Finding
from resettle.errors import ResettleError
from resettle.model.arrays import Mask
from resettle.plan.actions import Need
from resettle.plan.goals import Context, Goal
from resettle.plan.measures import Measure
from resettle.plan.rules import FAMILIES
from resettle.refusal import Refusal


class Agenda:
    def __init__(self, context: Context, findings: list[Finding]) -> None:
        self.families = [family(context) for family in FAMILIES]
        of_kind = {str(kind): family for family in self.families for kind in family.Kind}
        self.touched_by = cache(self._touched_by)
        self.reported: list[tuple[Finding, Refusal]] = []
        groups: dict[object, list[Finding]] = defaultdict(list)
        for index, finding in enumerate(findings):
            if (family := of_kind.get(finding.kind)) is None:
                raise ResettleError(f"no family in plan/rules/ has the kind {finding.kind}")
            if finding.action == Need.REPORT:
                reason, remedy = family.remedies[finding.kind]
                self.reported.append(
                    (finding, Refusal(reason, "no eviction can mend this", remedy))
                )
            else:
                subject = family, finding.strategy_id, finding.subject_id
                groups[subject if family.shares_goals else index].append(finding)

        evictors = {profile.name: profile.evictor for profile in context.database.policy.profiles}
        downtime = context.database.policy.settings.downtime
        self.goals: list[Goal] = []
        self.goals_of: dict[Measure, list[Goal]] = defaultdict(list)
        self.naming: dict[int, list[Goal]] = defaultdict(list)
        for shared in groups.values():
            family = of_kind[shared[0].kind]
            goal = family.goal(shared)
            goal.may_strand = family.may_strand(goal.first, evictors[goal.first.profile])
            goal.allows_downtime |= downtime == "full-eviction" and family.evicts_fully(goal.first)
            self.goals.append(goal)
            self.goals_of[goal.measure].append(goal)
            if goal.names_its_pod:
                self.naming[int(goal.pods[0])].append(goal)

    def _touched_by(self, pod: int) -> list[Measure]:
        """Every measure that moving this pod could change: the goals', and those to be kept."""
        shared = chain(*(family.touched_by(pod) for family in self.families))
        own = (goal.measure for goal in self.naming.get(pod, ()))
        return list(dict.fromkeys((*own, *shared)))

    def worse_nodes(self, pod: int) -> Iterator[tuple[str, Mask]]:
        return (each for family in self.families for each in family.worse_nodes(pod))
