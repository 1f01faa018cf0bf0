"""Moves that need each other."""

from tests.builders import manifests
from tests.planning.plans import AFFINITY, RETIRING, TAINTS, evicted, plan_of, verdicts

TOGETHER = TAINTS | {"RemovePodsViolatingInterPodAffinity": {}}
ASIDE = {"moveBystanders": 1}


def partners(**web):
    follows = {"pods": {"a1": 1}, "follow": [{"topologyKey": "host", "app": "cache"}]}
    return manifests(
        {"a1": RETIRING, "b1": {}}, {"cache": {"pods": {"a1": 1}}, "web": follows | web}
    )


def crowded(**web):
    nodes = {"a1": {}, "b1": {"cpu": 4, "labels": {"disk": "ssd"}}, "c1": {}}
    db = {"pods": {"a1": 1}, "cpu": 3, "require": {"disk": ["ssd"]}}
    return manifests(nodes, {"db": db, "web": {"pods": {"b1": 1, "c1": 1}, "cpu": 3} | web})


def test_a_pod_follows_the_partner_that_it_requires():
    first, second = moves = plan_of(partners(), TOGETHER).moves
    assert (first.pod, second.pod, second.after) == ("cache-0", "web-0", ("shop/cache-0",))
    assert verdicts(partners(), TOGETHER, [first], moves) == {"cache-0": "go"}
    assert verdicts(partners(), TOGETHER, [first], [first]) == {"cache-0": "no-gain"}


def test_the_partner_stays_if_the_pod_could_not_follow():
    assert (
        evicted(plan_of(partners(annotations={"karpenter.sh/do-not-disrupt": "true"}), TOGETHER))
        == []
    )


def test_without_the_plugin_the_remedy_is_to_enable_it():
    remedies = [each.remedy for each in plan_of(partners(), TAINTS).blocked]
    assert remedies == ["enable RemovePodsViolatingInterPodAffinity"] * 2


def test_a_bystander_makes_room_only_on_request():
    assert evicted(plan_of(crowded(), AFFINITY)) == []
    plan = plan_of(crowded(), AFFINITY, resettle=ASIDE)
    aside, db = plan.moves
    assert (aside.pod, aside.makes_room_for, aside.risks[-1]) == ("web-0", db.key, "bystander")
    assert (db.after, plan.blocked) == ((aside.key,), ())


def test_a_bystander_goes_only_while_its_beneficiary_is_approved():
    aside, _ = moves = plan_of(crowded(), AFFINITY, resettle=ASIDE).moves
    assert verdicts(crowded(), AFFINITY, [aside], moves, resettle=ASIDE) == {"web-0": "go"}
    assert verdicts(crowded(), AFFINITY, [aside], [aside], resettle=ASIDE) == {"web-0": "mended"}


def test_a_bystander_may_be_in_the_way_by_anti_affinity():
    db = {
        "pods": {"a1": 1},
        "require": {"zone": ["b"]},
        "avoid": [{"topologyKey": "host", "app": "web"}],
    }
    items = manifests(
        {"a1": {}, "b1": {}, "c1": {"cpu": 32}}, {"db": db, "web": {"pods": {"b1": 1}, "cpu": 1}}
    )
    assert [move.pod for move in plan_of(items, AFFINITY, resettle=ASIDE).moves] == [
        "web-0",
        "db-0",
    ]


def test_a_bystander_needs_a_place_of_its_own():
    items = crowded(pods={"b1": 1}, require={"disk": ["ssd"]})
    assert evicted(plan_of(items, AFFINITY, resettle=ASIDE)) == []


def test_no_more_bystanders_go_than_the_policy_allows():
    items = crowded(pods={"b1": 2}, cpu=2)
    assert evicted(plan_of(items, AFFINITY, resettle=ASIDE)) == []
    assert len(plan_of(items, AFFINITY, resettle={"moveBystanders": 2}).moves) == 3
