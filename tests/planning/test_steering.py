"""Choosing where a replacement lands, and making room for a Pending pod."""

from resettle.planfile.document import Steering
from tests.builders import HOST, ZONE, find, manifests
from tests.planning.plans import (
    BY_ZONE,
    RETIRING,
    SOFT_SPREAD,
    TAINTS,
    blocked,
    evicted,
    plan_for,
    plan_of,
)

STEER = {"steer": True}
CAPACITY = "karpenter.sh/capacity-type"
ON_DEMAND, SPOT = ({"labels": {CAPACITY: kind}} for kind in ("on-demand", "spot"))
BUSY = {"kind": "Pod", "cpu": 6, "memory": "48Gi"}
ROOM = {"MakeRoomForPendingPods": {}}


def test_a_pod_that_would_come_back_moves_once_it_is_steered_as_the_remedy_says():
    workloads = {
        "web": {"pods": {"a1": 1}, "cpu": "500m"},
        "resident": {"pods": {"b1": 1}, "cpu": 5},
    }
    items = manifests({"a1": {}, "b1": {}}, workloads)
    quiet = {"HighNodeUtilization": {"thresholds": {"cpu": 20}}}
    assert "set resettle.steer" in plan_of(items, quiet).blocked[0].remedy
    (move,) = plan_of(items, quiet, resettle=STEER).moves
    assert (move.steering, move.certainty) == (Steering(labels={ZONE: ("b",)}), "likely")


def test_spot_is_kept_off_by_steering_or_else_by_not_moving():
    nodes = {"a1": ON_DEMAND | RETIRING, "b1": SPOT, "b2": ON_DEMAND}
    workloads = {"web": {"pods": {"a1": 1}}, "resident": BUSY | {"pods": {"b2": 1}}}
    assert "to-spot" in plan_for(nodes, workloads, TAINTS).moves[0].risks
    unsteered = plan_for(nodes, workloads, TAINTS, resettle={"toSpot": "forbid"})
    assert "which resettle.toSpot forbids" in blocked(unsteered, "web-0").message
    (move,) = plan_for(nodes, workloads, TAINTS, resettle=STEER | {"toSpot": "forbid"}).moves
    assert move.steering == Steering(labels={CAPACITY: ("on-demand",)})
    assert (move.landing.names, "to-spot" in move.risks) == (("b2",), False)


def test_a_replacement_is_steered_from_its_sibling_by_name_and_only_where_there_is_a_choice():
    nodes = {"a1": RETIRING, "a2": {}, "a3": {}, "a4": {}}
    (move,) = plan_for(nodes, {"db": {"pods": {"a1": 1, "a2": 1}}}, TAINTS, resettle=STEER).moves
    assert (move.steering, move.landing.names) == (Steering(avoided={HOST: ("a2",)}), ("a3", "a4"))
    (move,) = plan_for(nodes, {"db": {"pods": {"a1": 1}}}, TAINTS, resettle=STEER).moves
    assert move.steering is None


def test_a_spread_is_promised_only_where_every_landing_gives_it():
    soft = [BY_ZONE[0] | {"whenUnsatisfiable": "ScheduleAnyway"}]
    nodes = {"a1": RETIRING, "a2": {}, "a3": {}, "b1": {}}
    workloads = {"web": {"pods": {"a1": 1, "a2": 1}, "spread": soft}}
    for settings, zones, is_promised in (({}, (), False), (STEER, ("b",), True)):
        (move,) = plan_for(nodes, workloads, TAINTS | SOFT_SPREAD, resettle=settings).moves
        assert move.landing.zones == zones
        assert any(mend.counts for mend in move.mends) == is_promised


def with_gpus(serving, **serve):
    def wanting(count):
        return {"container": {"resources": {"requests": {"example.test/gpu": count}}}}

    workloads = {
        "serve": {"pods": serving} | wanting(1) | serve,
        "train": {"pending": 1} | wanting(2),
    }
    items = manifests({"a1": {}, "a2": {}}, workloads)
    for name in ("a1", "a2"):
        find(items, "Node", name)["status"]["allocatable"]["example.test/gpu"] = "2"
    return items


def test_room_for_a_pending_pod_is_made_only_where_each_moved_pod_has_a_place():
    plan = plan_of(with_gpus({"a1": 1, "a2": 1}), ROOM, resettle=STEER)
    assert ([move.makes_room_for for move in plan.moves], plan.blocked) == (["shop/train-0"], ())
    assert evicted(plan_of(with_gpus({"a1": 2, "a2": 1}), ROOM, resettle=STEER)) == []
    for serve in (
        {"annotations": {"karpenter.sh/do-not-disrupt": "true"}},
        {"spec": {"priority": 9}},
    ):
        assert evicted(plan_of(with_gpus({"a1": 1, "a2": 1}, **serve), ROOM, resettle=STEER)) == []
