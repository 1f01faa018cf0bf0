"""Moves that count only whole, and the short cuts of the search around them."""

import pytest

from resettle.plan.appraisal import Appraiser
from resettle.plan.choice import TRIES_AMONG_SIBLINGS
from tests.builders import find, manifests
from tests.planning.plans import APART, BY_ZONE, SPREAD, evicted, plan_for, plan_of, verdicts

NODES = {"a1": {"labels": {"disk": "ssd"}}, "b1": {}}
NOISY = {"labels": {"app": "noisy"}}
LONER = {"kind": "Pod", "pods": {"a1": 1}, "avoid": [{"topologyKey": "host", "app": "noisy"}]}
TIED = NOISY | {"pods": {"a1": 1}, "require": {"disk": ["ssd"]}}
AROUND = {"loner": LONER, "free": NOISY | {"pods": {"a1": 3}}}


def appraised(monkeypatch):
    pods, appraise = [], Appraiser.appraise

    def counting(self, goal, pod, action):
        pods.append(pod)
        return appraise(self, goal, pod, action)

    monkeypatch.setattr(Appraiser, "appraise", counting)
    return pods


def test_the_neighbours_of_a_pod_that_cannot_move_go_all_or_none():
    plan = plan_for(NODES, AROUND, APART)
    assert (evicted(plan), plan.blocked) == (["free-0", "free-1", "free-2"], ())
    assert len({move.together for move in plan.moves} - {None}) == 1
    assert evicted(plan_for(NODES, AROUND | {"tied": TIED}, APART)) == []
    assert evicted(plan_for(NODES, AROUND, APART, maxNoOfPodsToEvictTotal=2)) == []
    assert evicted(plan_for(NODES | {"b1": {"maxPods": 2}}, AROUND, APART)) == []


def around(count, nodes=NODES, **given):
    loner = LONER | {"kind": "ReplicaSet", "require": {"disk": ["ssd"]}} | given
    return manifests(nodes, {"loner": loner, "free": NOISY | {"pods": {"a1": count}}})


def test_a_node_is_not_cleared_of_many_for_a_pod_that_only_lacks_another():
    assert len(plan_of(around(10), APART).moves) == 10
    plan = plan_of(around(11), APART)
    (left,) = plan.blocked
    assert (plan.moves, left.reason) == ((), "no-place")
    assert "its 11 neighbours are too many" in left.message and "moveBystanders" in left.message

    first, *_ = moves = plan_of(around(11), APART, resettle={"moveBystanders": 11}).moves
    assert len(moves) == 11
    # A plan of an earlier release may hold such a set without the setting.
    assert verdicts(around(11), APART, [first], moves) == {first.pod: "go"}


@pytest.mark.parametrize(
    ("loner", "settings"),
    [
        ({"kind": "Pod"}, {}),
        ({"avoid": [{"topologyKey": "zone", "app": "noisy"}]}, {}),
        ({"require": {"zone": ["a", "b"]}}, {"downtime": "forbid"}),
    ],
)
def test_many_leave_where_one_more_node_might_not_help(loner, settings):
    plan = plan_of(around(11, **loner), APART, resettle=settings)
    assert (len(plan.moves), plan.blocked) == (11, ())


def test_a_budget_spreads_them_over_waves_and_all_still_go():
    free = AROUND["free"] | {"budget": {"maxUnavailable": 1}}
    assert [m.wave for m in plan_for(NODES, AROUND | {"free": free}, APART).moves] == [1, 2, 3]


def test_none_goes_once_one_is_vetoed_or_has_to_stay():
    items = manifests(NODES, AROUND)
    first, *rest = moves = plan_of(items, APART).moves
    assert verdicts(items, APART, [first], moves) == {first.pod: "go"}
    assert verdicts(items, APART, [first], moves[:2]) == {first.pod: "protected"}
    find(items, "Pod", rest[1].pod)["metadata"]["annotations"] = {
        "karpenter.sh/do-not-disrupt": "true"
    }
    assert verdicts(items, APART, [first], moves) == {first.pod: "protected"}


def test_a_neighbour_that_cannot_move_is_tried_before_the_many_that_can(monkeypatch):
    pods = appraised(monkeypatch)
    pinned = NOISY | {"kind": "Pod", "pods": {"a1": 1}}
    many = NOISY | {"pods": {"a1": 40}}
    assert evicted(plan_for(NODES, AROUND | {"free": many, "pinned": pinned}, APART)) == []
    assert pods == []


def test_only_a_few_siblings_in_like_places_are_tried(monkeypatch):
    pods = appraised(monkeypatch)
    nodes = {f"a{number}": {} for number in range(12)} | {"b1": {"cpu": "50m"}}
    web = {"pods": {name: 1 for name in nodes if name != "b1"}, "spread": BY_ZONE}
    assert [each.reason for each in plan_for(nodes, {"web": web}, SPREAD).blocked] == ["no-place"]
    assert len(set(pods)) == TRIES_AMONG_SIBLINGS
