"""Rules that pick pods by what they are, not where: age, failure, daemons, and users' own SQL."""

from enum import StrEnum

from resettle.check.findings import Finding
from resettle.model.arrays import NOWHERE
from resettle.plan.actions import Need
from resettle.plan.goals import Goal, PodGoal
from resettle.plan.measures import Leaving
from resettle.plan.rules.family import Family
from resettle.policy.model import Evictor
from resettle.refusal import Reason


class LifecycleRules(Family):
    class Kind(StrEnum):
        OLD = "pod-lifetime"
        RESTARTS = "too-many-restarts"
        FAILED = "failed-pod"
        USER = "user-rule"
        MISPLACED = "daemon-misplaced"
        DUPLICATE = "daemon-duplicate"
        NO_NODE = "daemon-without-node"
        MISSING = "daemon-missing"
        RELEASED = "released-pod"

    remedies = {
        Kind.NO_NODE: (Reason.NO_GAIN, "find what made the pod, and delete it"),
        Kind.MISSING: (Reason.NO_GAIN, "see the DaemonSet's events for why it makes no pod"),
        Kind.RELEASED: (Reason.NO_GAIN, "run `resettle apply`, which first ends every such surge"),
    }

    def goal(self, findings: list[Finding]) -> Goal:
        (finding,), nodes = findings, self.cluster.nodes
        barred = nodes.ids[finding.node_name or ""] if finding.action == Need.MOVE else NOWHERE
        measure = Leaving(finding.kind, finding.is_hard, nodes.count, barred)
        return PodGoal(self.context, finding, measure)

    def may_strand(self, finding: Finding, evictor: Evictor) -> bool:
        return evictor.node_fit is False and finding.kind in (self.Kind.OLD, self.Kind.RESTARTS)
