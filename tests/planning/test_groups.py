"""Plans on a cluster whose nodes and replica counts change."""

import pytest

from tests.builders import manifests
from tests.groups import (
    hpa,
    in_group,
    in_pool,
    node_pool,
    placeholders,
    scaling_group,
    status,
)
from tests.planning.plans import BY_ZONE, SPREAD, plan_for, plan_of
from tests.planning.test_consolidation import closed, kept, pack

FOUR = ("a1", "a2", "b1", "b2")
WEB = {"kind": "Deployment", "pods": {"a1": 1, "b1": 1}, "cpu": 4}


def test_no_node_is_emptied_below_its_groups_minimum():
    nodes = dict.fromkeys(FOUR, in_group("web"))
    plan = plan_for(nodes, {"web": WEB}, pack(), [status({scaling_group("web"): (3, 4, 9)})])
    assert len(closed(plan)) == 1
    assert all(why.endswith("keeps at least 3 nodes") for why in kept(plan).values())


@pytest.mark.parametrize(
    ("most", "pools", "emptied"), [(4, [], 2), (6, [], 1), (9, [], 0), (9, [node_pool("main")], 3)]
)
def test_the_peak_keeps_its_room_unless_a_group_adds_it_again(most, pools, emptied):
    nodes = dict.fromkeys(FOUR, in_pool("main"))
    plan = plan_for(nodes, {"web": WEB}, pack(), [hpa("web", most), *pools])
    assert len(closed(plan)) == emptied
    assert pools or any("at its maximum" in why for why in kept(plan).values())


def test_a_placeholder_has_no_finding_and_keeps_a_node_only_under_an_autoscaler():
    spare = placeholders({"a1": 1, "a2": 2}, 4) | {"spread": BY_ZONE}
    workloads = {"web": WEB | {"pods": {"b1": 2}}, "spare": spare}
    nodes = dict.fromkeys(FOUR, in_pool("main"))
    assert plan_of(manifests(nodes, workloads), SPREAD).findings == {}
    fixed = plan_for(nodes, workloads, pack())
    assert (len(closed(fixed)), fixed.moves) == (3, ())
    assert len(closed(plan_for(nodes, workloads, pack(), [node_pool("main")]))) == 1
