"""What commit 3e8f8cb wrote keeps its meaning. Never write the files of format-3/ again.

Their cluster has the on-demand node a1, which is tainted, and the spot node b1. The only pod of
shop/lone is on a1. shop/api, shop/carts and the StatefulSet shop/db have a pod on each, with an
emptyDir at /tmp, one at /data, and one in memory. The store and the plan `default` were made with
no policy, and `drain` with `--drain a1 --until-empty` and the drain policy `maintenance`.
"""

import json
from pathlib import Path

import pytest

from resettle.plan.recheck import recheck, replan
from resettle.planfile.folder import dump_plan, parse_plan, read_plan
from resettle.planfile.verify import verify_plan
from resettle.snapshot.folder import open_snapshot
from tests.compatibility.test_format_1 import query, run

OLD = Path(__file__).with_name("format-3")
EVERY_POD = {"api-0": "evict", "carts-0": "evict", "db-0": "evict", "lone-0": "surge"}


@pytest.mark.parametrize(
    ("name", "actions"),
    [("default", {"db-0": "evict", "lone-0": "evict"}), ("recommended", EVERY_POD)],
)
def test_a_plan_still_makes_the_moves_that_it_lists(name, actions):
    reviewed = verify_plan(OLD / name)
    plan = reviewed.plan
    assert parse_plan(dump_plan(plan).encode(), name) == plan
    assert all({"to-spot"} <= set(move.risks) for move in plan.moves)
    snapshot = open_snapshot(OLD / "snapshot")
    verdicts = recheck(snapshot, reviewed.policy, plan.scheduler_config, reviewed.approved)
    assert {each.move.pod: each.move.action for each in verdicts if each.action == "go"} == actions


def test_a_drain_still_empties_its_node():
    reviewed, snapshot = verify_plan(OLD / "drain"), open_snapshot(OLD / "snapshot")
    result = replan(snapshot, reviewed, reviewed.cordons, ["a1"], waits_for_jobs=False)
    assert {move.pod: move.action for move in result.moves} == EVERY_POD


def test_a_store_keeps_the_findings_and_the_protections_of_its_policy():
    found = json.loads((OLD / "findings.json").read_text())
    stored = query(OLD / "store", f"SELECT {', '.join(found[0])} FROM findings ORDER BY pod")
    assert stored == sorted(found, key=lambda each: each["pod"])
    protected = "SELECT DISTINCT workload FROM pod_protections JOIN pod_facts USING (pod_id)"
    workloads = {each["workload"] for each in query(OLD / "store", protected)}
    assert workloads == {"Deployment/api", "Deployment/carts"}


def test_a_snapshot_has_no_evidence_that_an_empty_dir_is_scratch(tmp_path):
    run("plan", OLD / "snapshot", "--out", tmp_path / "plan")
    left = {each.pod: each for each in read_plan(tmp_path / "plan").blocked}
    assert {left[pod].reason for pod in ("api-0", "carts-0", "db-0")} == {"protected"}
    assert left["api-0"].remedy.startswith("export the cluster again")
