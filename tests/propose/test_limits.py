"""A plan that was edited to go further than the repository's policy."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import yaml

from resettle.planfile.document import Drain, Landing, Steering
from resettle.planfile.folder import write_plan
from resettle.policy.convert import to_document
from resettle.policy.load import load_policy
from tests.propose.clones import resettle
from tests.propose.plans import SPREAD, cordon, move, plan_of

NIGHT = {"start": "22:00", "end": "04:00"}
SPOT = Landing(nodes=2, spot_nodes=2)
UNTIL_EMPTY = Drain(selectors=("a1",), until_empty=True)
CLAIMS = {"extraEnabled": ["PodsWithPVC"]}


def policy_of(evictor=None, args=None, top=None, plugins=(SPREAD,), **settings):
    config = [
        {"name": "DefaultEvictor", "args": evictor or {}},
        {"name": SPREAD, "args": args or {}},
    ]
    profile = {"name": "p", "pluginConfig": config, "plugins": {"balance": {"enabled": [*plugins]}}}
    head = {"apiVersion": "descheduler/v1alpha2", "kind": "DeschedulerPolicy"}
    return head | (top or {}) | {"profiles": [profile], "resettle": settings}


@pytest.fixture
def verify(tmp_path):
    def run(plan, kept, status):
        write_plan(plan, tmp_path / "plan")
        (tmp_path / "policy.yaml").write_text(yaml.safe_dump(kept))
        options = ("--policy", tmp_path / "policy.yaml") if kept else ()
        return resettle("verify", tmp_path / "plan", *options, status=status).stderr

    return run


@pytest.mark.parametrize(
    ("loose", "strict", "key"),
    [
        ({}, {"evictor": {"podProtections": CLAIMS}}, f"podProtections for {SPREAD}"),
        ({"evictor": {"evictSystemCriticalPods": True}}, {}, "podProtections"),
        ({}, {"evictor": {"priorityThreshold": {"value": 5}}}, "priorityThreshold"),
        ({}, {"evictor": {"labelSelector": {"matchLabels": {"a": "b"}}}}, "labelSelector"),
        ({}, {"evictor": {"minPodAge": "1h"}}, "minPodAge"),
        ({"evictor": {"noEvictionPolicy": "Preferred"}}, {}, "noEvictionPolicy"),
        ({}, {"args": {"namespaces": {"exclude": ["bank"]}}}, "namespaces.exclude"),
        ({}, {"args": {"namespaces": {"include": ["shop"]}}}, "namespaces.include"),
        ({"plugins": (SPREAD, "RemoveDuplicates")}, {}, "enables RemoveDuplicates"),
        ({}, {"top": {"maxNoOfPodsToEvictTotal": 9}}, "maxNoOfPodsToEvictTotal"),
        ({}, {"top": {"nodeSelector": "pool=batch"}}, "nodeSelector"),
        ({"planExpiry": "48h"}, {}, "resettle.planExpiry"),
        ({"disposableVolumes": {"names": ["*"]}}, {}, "resettle.disposableVolumes.names"),
        ({"disposableVolumes": {"ofDeployments": True}}, {}, "disposableVolumes.ofDeployments"),
        ({"ignoredOptOuts": ["karpenter.sh/do-not-disrupt"]}, {}, "resettle.ignoredOptOuts"),
        ({"evictionsPerWorkload": {"atATime": 5}}, {}, "resettle.evictionsPerWorkload.atATime"),
        ({"brake": {"failures": 99}}, {}, "resettle.brake.failures"),
        ({"outage": {"toleratedPercent": 100}}, {}, "resettle.outage.toleratedPercent"),
        ({"surge": {"criticalPods": True}}, {}, "resettle.surge.criticalPods"),
        ({"moveBystanders": 2}, {}, "resettle.moveBystanders"),
        ({"downtime": "allow"}, {}, "resettle.downtime"),
        ({"downtime": "full-eviction"}, {}, "resettle.downtime"),
        ({"toSpot": "allow"}, {}, "resettle.toSpot"),
        ({}, {"maintenanceWindows": [NIGHT]}, "resettle.maintenanceWindows"),
        ({"steer": True}, {}, "resettle.steer"),
        ({}, {"toSpot": "forbid"}, "resettle.toSpot"),
        ({"disposableVolumes": {"ephemeral": True}}, {}, "resettle.disposableVolumes.ephemeral"),
        ({"drain": {"expiry": "30d"}}, {}, "resettle.drain.expiry"),
        ({"drain": {"jobTimeout": "0s"}}, {}, "resettle.drain.jobTimeout"),
        ({"drain": {"primaryLabels": []}}, {}, "resettle.drain.primaryLabels"),
        ({"surge": {"settle": "0s"}}, {}, "resettle.surge.settle"),
        ({}, {"surge": {"settle": "5m"}}, "resettle.surge.settle"),
    ],
)
def test_a_looser_policy_is_refused_and_a_stricter_one_is_not(verify, loose, strict, key):
    assert key in verify(plan_of("web-1", policy=policy_of(**loose)), policy_of(**strict), 2)
    verify(plan_of("web-1", policy=policy_of(**strict)), policy_of(**loose), 0)


@pytest.mark.parametrize(
    ("changed", "key"),
    [
        ({"surge": {"when": "always"}}, "resettle.surge.when"),
        ({"surge": {"waitForNode": "10m"}}, "resettle.surge.waitForNode"),
        ({"pace": {"rate": 500}}, "resettle.pace.rate"),
        ({"top": {"gracePeriodSeconds": 0}}, "gracePeriodSeconds"),
        ({"evictor": {"nodeFit": False}}, "nodeFit"),
        ({"args": {"topologyBalanceNodeFit": False}}, f"args for {SPREAD}"),
    ],
)
def test_what_has_no_stricter_side_must_not_change(verify, changed, key):
    assert key in verify(plan_of("web-1", policy=policy_of(**changed)), policy_of(), 2)
    assert key in verify(plan_of("web-1", policy=policy_of()), policy_of(**changed), 2)


@pytest.mark.parametrize(
    ("moves", "cordons", "cause"),
    [
        (("web-1", "api-1"), (), "has 2 moves where maxNoOfPodsToEvictPerNode allows 1"),
        ((move("web-1", action="surge"),), (), "shop/web-1: is a surge"),
        ((move("web-1", risks=("bystander",)),), (), "shop/web-1: is a bystander"),
        ((), (cordon("a1", "consolidate"),), "than ConsolidateNodes allows"),
        ((move("web-1", steering=Steering()),), (), "shop/web-1: is steered"),
        ((move("web-1", rule="MakeRoomForPendingPods", risks=("bystander",)),), (), "a bystander"),
        ((move("web-1", risks=("to-spot",), landing=SPOT),), (), "goes to a spot node"),
    ],
)
def test_moves_beyond_an_untouched_policy_are_refused(verify, moves, cordons, cause):
    policy = policy_of(
        top={"maxNoOfPodsToEvictPerNode": 1}, toSpot="forbid", surge={"when": "never"}
    )
    assert cause in verify(plan_of(*moves, cordons=cordons, policy=policy), policy, 2)


def test_a_drain_is_held_to_the_protections_though_it_needs_no_plugin(verify):
    loose = policy_of({"evictSystemCriticalPods": True}, plugins=())
    plan = plan_of("web-1", cordons=(cordon("a1"),), policy=loose)
    assert "podProtections for a drain" in verify(plan, policy_of(), 2)


def test_only_a_drain_may_use_the_drain_policy(verify):
    looser = to_document(load_policy(Path("maintenance"), pytest.fail))
    hourly = {"resettle": {"extends": "recommended"}}
    naming = {"resettle": {"extends": "recommended", "drainPolicy": "maintenance"}}
    drain = plan_of("web-1", cordons=(cordon("a1"),), policy=looser)
    verify(drain, naming, 0)
    assert "podProtections for a drain" in verify(drain, hourly, 2)
    assert "podProtections" in verify(plan_of("web-1", policy=looser), naming, 2)

    def with_move(policy, **fields):
        other = move("db-0", node="b1", **fields)
        return plan_of("web-1", other, cordons=(cordon("a1"),), policy=policy)

    assert "shop/db-0: is no part of the drain" in verify(with_move(looser), naming, 2)
    verify(with_move(looser, makes_room_for="shop/web-1"), naming, 0)
    verify(with_move(to_document(load_policy(Path("recommended"), pytest.fail))), naming, 0)


def test_an_until_empty_plan_has_no_caps_and_an_expiry_of_its_own(verify):
    kept = policy_of(top={"maxNoOfPodsToEvictTotal": 1}, evictionsPerWorkload={"total": 1})

    def drain(days, **fields):
        now = datetime.now(UTC)
        times = {"taken_at": now, "expires_at": now + timedelta(days)}
        return plan_of("web-1", "web-2", cordons=(cordon("a1"),), policy=kept, **times, **fields)

    verify(drain(7, drain=UNTIL_EMPTY), kept, 0)
    assert "more than resettle.drain.expiry (168h" in verify(drain(8, drain=UNTIL_EMPTY), kept, 2)
    assert "more than resettle.planExpiry" in verify(drain(7), kept, 2)
    assert "has 2 moves where" in verify(drain(1), kept, 2)


@pytest.mark.parametrize(
    ("moves", "cordons", "cause"),
    [
        ((move("web-1", node="b1"),), (cordon("a1"),), "shop/web-1: is on no drained node"),
        (("web-1",), (), "shop/web-1: is on no drained node"),
        ((), (cordon("a1"), cordon("b1", "consolidate")), "node b1: is not drained"),
    ],
)
def test_an_until_empty_plan_holds_nothing_but_the_drain(verify, moves, cordons, cause):
    assert cause in verify(plan_of(*moves, cordons=cordons, drain=UNTIL_EMPTY), None, 2)


def test_a_plan_cannot_be_made_to_last(verify):
    far = datetime.now(UTC) + timedelta(days=9999)
    assert "more than resettle.planExpiry (24h" in verify(plan_of("web-1", expires_at=far), None, 2)
    assert "takenAt lies in the future" in verify(plan_of("web-1", taken_at=far), None, 2)


@pytest.mark.parametrize("file", ["plan.yaml", "evictions/shop/web-1.yaml"])
def test_an_alias_bomb_is_refused(tmp_path, file):
    write_plan(plan_of("web-1"), tmp_path)
    levels = [f"    a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12)]
    key = "policy:\n" if file == "plan.yaml" else "  annotations:\n"
    text = (tmp_path / file).read_text()
    (tmp_path / file).write_text(text.replace(key, f"{key}    a0: &a0 x\n{''.join(levels)}"))
    assert "with aliases expanded" in resettle("verify", tmp_path, status=2).stderr
