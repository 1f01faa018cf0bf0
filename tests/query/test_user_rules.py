"""A user's own SQL rule, from its file to the eviction."""

import select
import socket

import pytest
import yaml

from resettle.planfile.folder import read_plan
from resettle.records.folder import read_receipt
from tests.builders import manifests
from tests.query.fleet import run

OLD_NODES = """
    SELECT pods.namespace, pods.name, 'is on an old node' AS reason
    FROM pods JOIN nodes ON nodes.name = pods.node_name
    WHERE nodes.labels['age'] = 'old'
"""
OLD = {"labels": {"age": "old"}}


@pytest.fixture
def policy_with(tmp_path):
    def write(sql):
        (tmp_path / "mine.sql").write_text(sql)
        document = {
            "apiVersion": "descheduler/v1alpha2",
            "kind": "DeschedulerPolicy",
            "resettle": {"rules": [{"file": "mine.sql"}], "downtime": "allow"},
        }
        (tmp_path / "policy.yaml").write_text(yaml.safe_dump(document))
        return tmp_path / "policy.yaml"

    return write


def test_its_rows_meet_the_same_protections_budgets_and_fit(folder_of, policy_with, tmp_path):
    on_a1 = {"pods": {"a1": 1}}
    workloads = {
        "web": on_a1,
        "bare": on_a1 | {"kind": "Pod"},
        "guarded": on_a1 | {"budget": {"maxUnavailable": 0}},
        "large": on_a1 | {"cpu": 5},
        "elsewhere": {"pods": {"b1": 1}},
    }
    snapshot = folder_of({"a1": OLD | {"unschedulable": True}, "b1": {"cpu": 2}}, workloads)
    run("plan", snapshot, "--policy", policy_with(OLD_NODES), "--out", tmp_path / "plan")

    plan = read_plan(tmp_path / "plan")
    assert [(move.pod, move.predicted_node) for move in plan.moves] == [("web-0", "b1")]
    assert {left.pod: left.reason for left in plan.blocked} == {
        "bare-0": "protected",
        "guarded-0": "budget",
        "large-0": "no-place",
    }
    assert "is on an old node" in (tmp_path / "plan" / "README.md").read_text()


def test_apply_runs_the_sql_that_the_plan_carries(cluster, policy_with, tmp_path):
    nodes = {"a1": OLD | {"unschedulable": True}, "a2": OLD | {"unschedulable": True}, "b1": {}}
    cluster.load(manifests(nodes, {"web": {"pods": {"a1": 1}}, "api": {"pods": {"a2": 1}}}))
    snapshot, plan = tmp_path / "snapshot", tmp_path / "plan"
    run("export", "--kubeconfig", cluster.exporter, "--out", snapshot)
    run("plan", snapshot, "--policy", policy_with(OLD_NODES), "--out", plan)
    (tmp_path / "mine.sql").unlink()
    cluster.patch("Node", None, "a2", {"metadata": {"labels": {"age": "new"}}})

    run("apply", plan, "--kubeconfig", cluster.applier)

    outcomes = {each.pod: (each.outcome, each.actual_node) for each in read_receipt(plan).evictions}
    assert outcomes == {"web-0": ("evicted", "b1"), "api-0": ("skipped", None)}


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        (
            "SELECT 'shop' namespace, 'web-0' AS name, content reason FROM read_text('{file}')",
            "disabled",
        ),
        ("FROM '{file}'", "disabled"),
        (
            "SELECT namespace, name, '' reason FROM read_parquet('{snapshot}/pods.parquet')",
            "disabled",
        ),
        ("FROM read_csv('{url}')", "rule mine"),
        ("COPY (FROM pods) TO '{file}'", "exactly one SELECT"),
        ("SET enable_external_access = true; FROM '{file}'", "exactly one SELECT"),
        ("SELECT namespace, pod AS name, message AS reason FROM findings", "findings"),
        ("SELECT name FROM pods", "lacks namespace, reason"),
    ],
)
def test_it_sees_the_snapshot_and_nothing_else(shop_folder, policy_with, tmp_path, sql, message):
    file, content = tmp_path / "private.csv", "namespace,name,reason\nshop,web-0,hunter2\n"
    file.write_text(content)
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/pods.csv"
        policy = policy_with(sql.format(file=file, snapshot=shop_folder, url=url))
        refused = run("check", shop_folder, "--policy", policy, code=2)
        assert not select.select([server], [], [], 0)[0], "something connected"
    assert message in refused.stderr
    assert "hunter2" not in refused.output
    assert file.read_text() == content
