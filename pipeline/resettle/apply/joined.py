"""Nodes that a drain's selector matches, and that its plan does not have."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec import Struct

from resettle.apply.lister import Lister
from resettle.apply.objects import Object
from resettle.apply.stop import halt
from resettle.planfile.verify import Reviewed
from resettle.planfile.wording import listed
from resettle.selectors import Selector
from resettle.snapshot.arrow import table_of
from resettle.sql.connection import connect

_NODES_NAMED = 5
_SELECTED = """
    SELECT DISTINCT name FROM pairs
    WHERE selector_matches(selector, labels) AND NOT is_control_plane(labels, taint_keys)
    ORDER BY name
"""


class _Pair(Struct):
    name: str
    labels: dict[str, str]
    taint_keys: tuple[str, ...]
    selector: Selector


@dataclass
class Joined:
    """Nobody approved cordoning them, and pods would move there, so the drain cannot go on."""

    _reviewed: Reviewed
    _lister: Lister
    _passed: dict[str, object] = field(default_factory=dict)  # each node's marks, by UID

    def check(self) -> None:
        plan = self._reviewed.plan
        if not plan.drained:
            return
        planned = {cordon.uid for cordon in plan.cordons}
        new = [
            node
            for uid, node in self._lister.nodes.items()
            if uid not in planned and not node.spec.unschedulable
            if self._passed.get(uid) != _marks(node)
        ]
        if found := new and _selected(new, plan.drained):
            raise halt(
                "nodes-joined",
                f"--drain now also selects {listed(found, _NODES_NAMED)}, which the plan does not "
                "empty; cap or taint the pool so that it stops growing, and plan the drain again",
            )
        self._passed |= {each.metadata.uid: _marks(each) for each in new}


def _marks(node: Object) -> tuple[dict[str, str], tuple[str, ...]]:
    return node.metadata.labels, tuple(taint.key for taint in node.spec.taints)


def _selected(nodes: Sequence[Object], selectors: Sequence[Selector]) -> list[str]:
    pairs = [_Pair(node.metadata.name, *_marks(node), each) for node in nodes for each in selectors]
    with connect() as connection:
        connection.register("pairs", table_of(_Pair, pairs))
        return [name for (name,) in connection.execute(_SELECTED).fetchall()]
