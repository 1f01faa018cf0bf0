"""What may be merged and applied with no review."""

from typing import get_args

import pytest
import yaml

from resettle.errors import InputError
from resettle.planfile.document import Risk
from resettle.planfile.folder import write_plan
from resettle.planfile.verify import verify_plan
from resettle.policy.load import from_document
from resettle.policy.model import UNSAFE_RISKS, AutoMerge
from resettle.policy.scheduler.model import SchedulerConfig, SchedulerProfile
from resettle.selectors import SpreadConstraint
from tests.propose.clones import resettle
from tests.propose.plans import cordon, move, plan_of

SURGES = {"surge": {"when": "needed"}, "moveBystanders": 1}


def kept(auto_merge):
    return from_document(plan_of(settings=SURGES | {"autoMerge": auto_merge}).policy, "kept")


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "prod+auto"


def test_each_risk_is_either_unsafe_or_known_to_keep_the_service_whole():
    harmless = {"no-budget", "past-budget", "bystander", "load-balancer"}
    assert set(get_args(Risk)) - harmless == set(UNSAFE_RISKS)


def test_safe_moves_pass_under_the_repositorys_word_and_not_the_plans(folder):
    surge = move("web-1", action="surge", risks=("no-budget", "past-budget"))
    write_plan(
        plan_of(surge, settings=SURGES | {"autoMerge": {"toleratedRisks": ["disk"]}}), folder
    )
    reviewed = verify_plan(folder, kept({"namespaces": ["sh*"]}))
    assert reviewed.is_unattended
    assert reviewed.policy.settings.auto_merge == AutoMerge(namespaces=("sh*",))


@pytest.mark.parametrize("risk", UNSAFE_RISKS)
def test_a_risk_needs_a_person_unless_the_repository_tolerates_it(folder, risk):
    tolerant = {"toleratedRisks": [risk]}
    plan = plan_of(move("web-1", risks=(risk,)), settings=SURGES | {"autoMerge": tolerant})
    write_plan(plan, folder)
    assert verify_plan(folder, kept(tolerant)).approved
    with pytest.raises(InputError, match=f"shop/web-1: it has the risk {risk}"):
        verify_plan(folder, kept({}))


@pytest.mark.parametrize(
    ("moves", "cordons", "auto_merge", "cause"),
    [
        (("web-1",), (), None, "does not set resettle.autoMerge"),
        (("web-1", "api-1"), (), {"maxMoves": 1}, "2 moves where resettle.autoMerge.maxMoves"),
        (("web-1",), (), {"namespaces": ["dev-*"]}, "its namespace is not among"),
        ((), (cordon("a1"),), {}, "it cordons nodes"),
        ((move("web-1", replacement="pending"),), (), {}, "stays-pending"),
        ((move("web-1", action="surge", waits_for_node=True),), (), {}, "needs a new node"),
    ],
)
def test_an_unsafe_plan_is_refused_only_where_nobody_reviews_it(
    folder, moves, cordons, auto_merge, cause
):
    plan = plan_of(*moves, cordons=cordons, settings=SURGES)
    reviewed = folder.with_name("prod")
    write_plan(plan, folder)
    write_plan(plan, reviewed)
    assert not verify_plan(reviewed, kept(auto_merge)).is_unattended
    for place, flag in ((folder, False), (reviewed, True)):
        with pytest.raises(InputError, match=cause):
            verify_plan(place, kept(auto_merge), unattended=flag)


def test_a_scheduler_configuration_other_than_the_policys_needs_a_review(folder):
    def verify(**fields):
        config = SchedulerConfig((SchedulerProfile("default-scheduler", **fields),))
        write_plan(plan_of("web-1", settings=SURGES, scheduler_config=config), folder)
        return verify_plan(folder, kept({}))

    assert verify().approved
    for edit in (
        {"scoring_strategy": "MostAllocated"},
        {"ignored_resources": ("cpu",)},
        {"added_affinity": ()},
        {"default_constraints": (SpreadConstraint("zone"),)},
    ):
        with pytest.raises(InputError, match="is not the policy's"):
            verify(**edit)


def test_an_unattended_plan_needs_the_repositorys_policy(folder, tmp_path, monkeypatch):
    plan = plan_of("web-1", settings={"autoMerge": {}})
    write_plan(plan, tmp_path / "plan")
    (tmp_path / "policy.yaml").write_text(yaml.safe_dump(plan.policy))
    resettle("verify", tmp_path / "plan", "--unattended", "--policy", tmp_path / "policy.yaml")
    assert "give --policy" in resettle("verify", tmp_path / "plan", "--unattended", status=2).stderr
    write_plan(plan, folder)
    monkeypatch.chdir(folder)
    assert "give --policy" in resettle("verify", ".", status=2).stderr
