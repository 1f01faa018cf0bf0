"""A workload keeps a pod off spot nodes, if it has one."""

from resettle.plan.recheck import recheck
from resettle.policy.scheduler.model import SchedulerConfig
from tests.builders import PREFERRED, find, manifests, policy_of, snapshot_of
from tests.planning.plans import (
    AFFINITY,
    RETIRING,
    TAINTS,
    blocked,
    evicted,
    make_plan,
    make_unready,
    plan_for,
    plan_of,
    reasons,
    verdicts,
)

CAPACITY = "karpenter.sh/capacity-type"
SPOT, ON_DEMAND = {"labels": {CAPACITY: "spot"}}, {"labels": {CAPACITY: "on-demand"}}
KEEP = {"toSpot": "keep-one"}
ONLY_SPOT = {"a1": RETIRING | ON_DEMAND, "b1": SPOT}
# The scheduler's scores favour the larger node, which is on demand.
MIXED = ONLY_SPOT | {"b1": SPOT | {"cpu": 2}, "b2": ON_DEMAND | {"cpu": 64}}


def preferring(value):
    term = {"matchExpressions": [{"key": CAPACITY, "operator": "In", "values": [value]}]}
    return {"affinity": {"nodeAffinity": {PREFERRED: [{"weight": 100, "preference": term}]}}}


def test_all_but_the_last_may_go_there_and_with_no_risk():
    plan = plan_for(ONLY_SPOT, {"web": {"pods": {"a1": 3}}}, TAINTS, resettle=KEEP)
    assert (len(plan.moves), list(reasons(plan).values())) == (2, ["no-gain"])
    assert "only on spot nodes" in plan.blocked[0].message
    assert not any("to-spot" in move.risks for move in plan.moves)

    allowed = plan_for(ONLY_SPOT, {"web": {"pods": {"a1": 3}}}, TAINTS)
    assert ["to-spot" in move.risks for move in allowed.moves] == [False, False, True]


def test_a_sibling_that_is_not_ready_keeps_nothing():
    items = manifests(
        ONLY_SPOT | {"a2": {"maxPods": 1}}, {"web": {"pods": {"a1": 1, "a2": 1, "b1": 6}}}
    )
    (move,) = plan_of(items, TAINTS, resettle=KEEP).moves
    make_unready(items, "web-1")
    assert verdicts(items, TAINTS, [move], resettle=KEEP) == {"web-0": "no-gain"}


def test_only_a_rule_about_capacity_asks_for_spot():
    workloads = {
        "required": {"pods": {"a1": 1}, "require": {CAPACITY: ["spot"]}},
        "preferred": {"pods": {"a1": 1}, "spec": preferring("spot")},
        "either": {"pods": {"a1": 1}, "require": {CAPACITY: ["spot", "on-demand"]}},
        "zoned": {"pods": {"a1": 1}, "require": {"zone": ["b"]}},
    }
    plan = plan_for(ONLY_SPOT, workloads, TAINTS | AFFINITY, resettle=KEEP)
    assert evicted(plan) == ["preferred-0", "required-0"]
    assert not any("to-spot" in move.risks for move in plan.moves)


def test_scores_alone_are_trusted_only_by_a_surge_which_a_miss_undoes():
    lone = {"pods": {"a1": 1}, "cpu": "500m"}
    workloads = {
        "plain": lone,
        "picky": lone | {"spec": preferring("on-demand")},
        "surged": lone | {"kind": "Deployment", "hashed": True, "pods": {"a1": 1, "b1": 1}},
    }
    snapshot = snapshot_of(manifests(MIXED, workloads), captured="all")
    policy = policy_of(TAINTS, resettle=KEEP | {"surge": {"when": "needed"}})
    plan = make_plan(snapshot, policy)
    assert {m.pod: m.action for m in plan.moves} == {"picky-0": "evict", "surged-0": "surge"}
    assert "could land on one" in blocked(plan, "plain-0").message
    for verdict in recheck(snapshot, policy, SchedulerConfig(), plan.moves):
        assert "b2" in verdict.mending_nodes and verdict.shuns_spot

    steered = plan_for(MIXED, {"plain": lone}, TAINTS, resettle=KEEP | {"steer": True})
    assert [(move.landing.names, bool(move.steering)) for move in steered.moves] == [
        (("b2",), True)
    ]


def test_a_consolidation_keeps_the_node_that_a_workload_needs():
    nodes = {"a1": ON_DEMAND, "a2": ON_DEMAND, "b1": SPOT | {"cpu": 64}}
    plugins = {"ConsolidateNodes": {"nodeSelector": f"{CAPACITY}=on-demand"}}
    plan = plan_for(nodes, {"web": {"pods": {"a1": 1, "a2": 1, "b1": 1}}}, plugins, resettle=KEEP)
    assert (len(plan.cordons), len(plan.moves)) == (1, 1)


def test_a_drain_may_leave_it_on_spot_only_if_the_review_showed_that():
    items = manifests({"a1": {}, "b1": {}}, {"web": {"pods": {"a1": 1, "b1": 1}}})
    policy = policy_of({}, resettle=KEEP)
    unshown = make_plan(snapshot_of(items, captured="all"), policy, drain=["a1"])
    find(items, "Node", "b1")["metadata"]["labels"] |= SPOT["labels"]
    snapshot = snapshot_of(items, captured="all")
    shown = make_plan(snapshot, policy, drain=["a1"])
    for plan, action in ((unshown, "skip"), (shown, "go")):
        assert ("to-spot" in plan.moves[0].risks) == (plan is shown)
        (verdict,) = recheck(snapshot, policy, SchedulerConfig(), plan.moves, (), plan.cordons)
        assert verdict.action == action
