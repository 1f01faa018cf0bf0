"""The moves that go with one choice of nodes to empty."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from resettle.check.findings import Finding, identity, read_findings
from resettle.model import changes
from resettle.model.arrays import Mask
from resettle.plan.account import Account
from resettle.plan.rules.cordon import DRAIN_RULE
from resettle.plan.rules.utilization import latent_findings
from resettle.plan.scope import Namespaces, Scope
from resettle.plan.search import Search
from resettle.plan.state import PlanState
from resettle.planfile.document import Blocked
from resettle.records.holds import Hold
from resettle.selectors import Selector
from resettle.sql.database import Database, Emptied


@dataclass(frozen=True)
class Solution:
    """Each part is worked out when it is first asked for."""

    today: Database  # with no node cordoned yet
    holds: Sequence[Hold] = ()
    namespaces: Collection[str] | None = None
    is_drain_only: bool = False
    emptied: tuple[Emptied, ...] = ()
    has_caps: bool = True
    drained: tuple[Selector, ...] = ()  # the selectors of a drain

    def emptying(self, more: Sequence[Emptied]) -> "Solution":
        return replace(self, emptied=(*self.emptied, *more))

    @cached_property
    def database(self) -> Database:
        if not self.emptied:
            return self.today
        names = [each.node_name for each in self.emptied]
        return self.today.over(changes.cordoned(self.today, names), self.emptied)

    @cached_property
    def findings(self) -> list[Finding]:
        """A drain has to account for every pod on its nodes, in whatever namespace."""

        def is_ours(finding: Finding) -> bool:
            is_chosen = self.namespaces is None or finding.namespace in self.namespaces
            return finding.rule == DRAIN_RULE or (is_chosen and not self.is_drain_only)

        return list(filter(is_ours, read_findings(self.database)))

    @cached_property
    def distinct(self) -> list[Finding]:
        return list({identity(each): each for each in self.findings}.values())

    def scope(self, database: Database) -> Scope:
        scope = Scope() if self.namespaces is None else Namespaces(database, self.namespaces)
        scope.has_caps, scope.drained = self.has_caps, self.drained
        return scope

    @cached_property
    def search(self) -> Search:
        is_whole = self.namespaces is None and not self.is_drain_only
        findings = self.findings + (latent_findings(self.database) if is_whole else [])
        return Search(
            PlanState(self.database, findings, self.scope(self.database), self.holds)
        ).run()

    @cached_property
    def account(self) -> Account:
        return Account(self.search.state, self.search.mover)

    @cached_property
    def blocked(self) -> dict[Finding, Blocked]:
        return self.account.blocked(self.distinct) if self.findings else {}

    @cached_property
    def spared(self) -> Mask:
        """The nodes that consolidation empties."""
        names = (each.node_name for each in self.emptied if each.strategy_id is not None)
        return self.search.state.cluster.nodes.named(names)

    def afterwards(self, emptied: Sequence[Emptied]) -> Database:
        """The cluster once every replacement has landed where it is expected."""
        state = self.search.state
        nodes, pods = state.cluster.nodes.names, state.cluster.pods
        targets = {
            pods.identity(step.pod).uid: None if step.node is None else nodes[step.node]
            for step in state.steps
            if step.action.is_replaced
        }
        gone = [pods.identity(step.pod).uid for step in state.steps if not step.action.is_replaced]
        return self.database.over(changes.moved(self.database, targets, gone), emptied)
