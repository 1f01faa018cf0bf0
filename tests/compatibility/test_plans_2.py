"""The plans and records that commit 5991d3b wrote. Never write the files of plans-2/ again.

Their cluster has the only pod of shop/lone on a1, which is tainted, a pod of shop/web on each of
b1, b2 and b3, and shop/db, which has a disk, on b2. Each plan was made under the policy of its
name, and `drain` with `--drain b2`. A veto of shop/lone was lifted an hour later.
"""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from resettle.errors import InputError
from resettle.planfile.folder import dump_plan, parse_plan, read_plan
from resettle.planfile.report import render_report
from resettle.planfile.verify import verify_plan
from resettle.policy.load import load_policy
from resettle.records.folder import dump_record, read_records
from tests.compatibility.test_format_1 import assert_within, run

OLD = Path(__file__).with_name("plans-2")
PLANS = {
    "surge": ({"lone-0": "surge"}, {}),
    "drain": ({"lone-0": "surge", "web-1": "evict"}, {"b2": "drain"}),
    "consolidate": ({"lone-0": "surge", "web-0": "evict"}, {"b1": "consolidate"}),
    "later-settings": ({"lone-0": "evict"}, {}),
}
each_plan = pytest.mark.parametrize("name", PLANS)


def policy_file(name):
    return OLD / "policies" / f"{name}.yaml"


def written(folder):
    return yaml.safe_load((folder / "plan.yaml").read_text())


def test_a_token_in_prometheus_url_is_left_behind(tmp_path):
    document = written(shutil.copytree(OLD / "surge", tmp_path / "plan"))
    prometheus = {"url": "https://127.0.0.1/?token=a"}
    document["policy"]["metricsProviders"] = [{"source": "Prometheus", "prometheus": prometheus}]
    (tmp_path / "plan/plan.yaml").write_text(yaml.safe_dump(document))
    assert verify_plan(tmp_path / "plan").policy.prometheus.url == "https://127.0.0.1/"


@each_plan
def test_a_plan_is_sound_but_goes_beyond_what_its_policy_file_now_says(name):
    with pytest.raises(InputError, match=r"loosens or changes resettle\.toSpot"):
        verify_plan(OLD / name, load_policy(policy_file(name), pytest.fail))
    reviewed = verify_plan(OLD / name)
    moves = {move.pod: move.action for move in reviewed.approved}
    assert (moves, {one.node: one.purpose for one in reviewed.cordons}) == PLANS[name]


@each_plan
def test_a_plan_that_propose_writes_again_loses_nothing(name):
    plan = read_plan(OLD / name)
    assert parse_plan(dump_plan(plan).encode(), name) == plan
    for old, move in zip(written(OLD / name)["moves"], plan.moves, strict=True):
        assert list(move.risks) == old.get("risks", []) + old.get("cautions", [])


def test_the_settings_that_stood_apart_still_count(tmp_path):
    folder = shutil.copytree(OLD / "later-settings", tmp_path / "plan")
    later = written(folder)["laterSettings"]
    assert_within(later, read_plan(folder).policy["resettle"])
    twice = written(folder)
    twice["policy"]["resettle"] = dict.fromkeys(later, 1)
    (folder / "plan.yaml").write_text(yaml.safe_dump(twice))
    with pytest.raises(InputError, match="stands both under policy and under laterSettings"):
        read_plan(folder)


def test_a_drain_that_left_a_pod_is_no_longer_called_drained():
    assert "1 node cordoned and drained" in (OLD / "drain/README.md").read_text()
    report = render_report(read_plan(OLD / "drain"))
    assert (
        "will not be emptied. Do not delete it.**\n- `b2` keeps 1 pod:\n  - `shop/db-0`" in report
    )


def test_a_lift_loses_nothing_and_still_ends_its_veto(tmp_path):
    records = shutil.copytree(OLD / "records", tmp_path / "records")
    lift, veto = sorted(records.glob("*/*.json"))
    for file, record in zip((lift, veto), read_records(records), strict=True):
        assert_within(json.loads(file.read_text()), json.loads(dump_record(record)))

    def plan():
        run("plan", OLD / "snapshot", "--records", records, "--out", tmp_path / "plan")
        return read_plan(tmp_path / "plan")

    assert [move.pod for move in plan().moves] == ["lone-0"]
    lift.unlink()
    assert [(one.pod, one.reason) for one in plan().blocked] == [("lone-0", "vetoed")]
