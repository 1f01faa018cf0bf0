"""Nodes that a drain's selector matches, and that its plan does not have."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec import Struct

from resettle.apply.lister import Lister
from resettle.apply.objects import Metadata
from resettle.apply.stop import halt
from resettle.planfile.verify import Reviewed
from resettle.planfile.wording import listed
from resettle.selectors import Selector
from resettle.snapshot.arrow import table_of
from resettle.sql import catalog
from resettle.sql.connection import connect

_NODES_NAMED = 5
_SELECTED = """
    SELECT DISTINCT name FROM pairs
    WHERE selector_matches(selector, labels) AND NOT is_control_plane(labels) ORDER BY name
"""


class _Pair(Struct):
    name: str
    labels: dict[str, str]
    selector: Selector


@dataclass
class Joined:
    """Nobody approved cordoning them, and pods would move there, so the drain cannot go on."""

    _reviewed: Reviewed
    _lister: Lister
    _passed: dict[str, dict[str, str]] = field(default_factory=dict)  # each node's labels, by UID

    def check(self) -> None:
        plan = self._reviewed.plan
        if not plan.drained:
            return
        planned = {cordon.uid for cordon in plan.cordons}
        new = [
            node.metadata
            for uid, node in self._lister.nodes.items()
            if uid not in planned and not node.spec.unschedulable
            if self._passed.get(uid) != node.metadata.labels
        ]
        if found := new and _selected(new, plan.drained):
            raise halt(
                "nodes-joined",
                f"--drain now also selects {listed(found, _NODES_NAMED)}, which the plan does not "
                "empty; cap or taint the pool so that it stops growing, and plan the drain again",
            )
        self._passed |= {each.uid: each.labels for each in new}


def _selected(nodes: Sequence[Metadata], selectors: Sequence[Selector]) -> list[str]:
    pairs = [_Pair(node.name, node.labels, each) for node in nodes for each in selectors]
    with connect() as connection:
        connection.execute(catalog.macros()).register("pairs", table_of(_Pair, pairs))
        return [name for (name,) in connection.execute(_SELECTED).fetchall()]
