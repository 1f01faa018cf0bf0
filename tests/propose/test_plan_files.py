"""Surges and cordons, in a plan's files."""

import pytest

from resettle.errors import InputError
from resettle.planfile.folder import write_plan
from resettle.planfile.report import render_report
from resettle.planfile.verify import verify_plan
from resettle.refusal import Reason
from tests.propose.plans import blocked, cordon, move, plan_of


def rewrite(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("evictions/shop/web-1.yaml", "resettle.io/action: surge", "", "is 'evict', but plan"),
        ("plan.yaml", "  action: surge\n", "", "action is 'surge', but plan.yaml has 'evict'"),
        ("cordons/a1.yaml", "name: a1", "name: b1", "metadata.name is 'b1'"),
        ("plan.yaml", "purpose: drain", "purpose: consolidate", "spec.purpose is 'drain'"),
        ("plan.yaml", "- node: a1", "- node: b1", "a1.yaml: is not listed in plan.yaml"),
    ],
)
def test_an_action_cannot_be_changed(file, old, new, cause, tmp_path):
    write_plan(plan_of(move("web-1", action="surge"), cordons=(cordon("a1"),)), tmp_path)
    assert len(verify_plan(tmp_path).approved) == 1
    rewrite(tmp_path / file, old, new)
    with pytest.raises(InputError, match=cause):
        verify_plan(tmp_path)


@pytest.mark.parametrize(
    ("purpose", "deleted", "vetoed", "dropped", "closed"),
    [
        ("drain", "cordons/a1.yaml", "web-1 api-1", "db-1", "b1"),
        ("drain", "evictions/shop/web-1.yaml", "web-1", "", "a1 b1"),
        ("consolidate", "cordons/b1.yaml", "job-1 db-1", "", "a1"),
        ("consolidate", "evictions/shop/job-1.yaml", "job-1", "db-1", "a1"),
        ("consolidate", "evictions/shop/web-1.yaml", "web-1", "api-1 job-1 db-1", ""),
    ],
)
def test_what_falls_with_a_deleted_manifest(purpose, deleted, vetoed, dropped, closed, tmp_path):
    waiting = move("db-1", node="b1", wave=2, after=("shop/api-1",))
    cordons = (cordon("a1", purpose), cordon("b1", purpose))
    plan = plan_of("web-1", "api-1", move("job-1", node="b1"), waiting, cordons=cordons)
    write_plan(plan, tmp_path)
    (tmp_path / deleted).unlink()

    reviewed = verify_plan(tmp_path)
    assert [one.pod for one in reviewed.vetoed] == vetoed.split()
    assert [one.pod for one in reviewed.dropped] == dropped.split()
    assert [one.node for one in reviewed.cordons] == closed.split()
    assert len(reviewed.approved + reviewed.vetoed + reviewed.dropped) == 4


def test_moves_that_help_only_together_fall_together(tmp_path):
    pair = (move("web-1", together="room"), move("api-1", node="c1", together="room"))
    emptying = (
        move("db-1", node="b1", wave=2, after=("shop/api-1",)),
        move("db-2", node="b1", wave=2),
    )
    others = (move("ads-1", together="partners"), "job-1", *emptying)
    write_plan(plan_of(*pair, *others, cordons=(cordon("b1", "consolidate"),)), tmp_path)
    (tmp_path / "evictions/shop/web-1.yaml").unlink()
    reviewed = verify_plan(tmp_path)
    assert ([one.pod for one in reviewed.dropped], reviewed.cordons) == (
        ["api-1", "db-1", "db-2"],
        (),
    )


def test_a_bystander_stays_when_the_move_that_it_serves_is_vetoed(tmp_path):
    bystander = move("job-1", makes_room_for="shop/web-1", risks=("bystander",))
    write_plan(plan_of(bystander, move("web-1", wave=2, after=("shop/job-1",))), tmp_path)
    (tmp_path / "evictions/shop/web-1.yaml").unlink()
    assert verify_plan(tmp_path).dropped == (bystander,)


@pytest.mark.parametrize("reason", Reason)
def test_the_report_gives_every_reason(reason):
    assert "Lower minAvailable." in render_report(plan_of(blocked=(blocked("web-1", reason),)))
