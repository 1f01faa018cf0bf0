"""demo, check, plan and explain, as a user runs them."""

import json
import subprocess
import sys

import pytest
import yaml
from click.testing import CliRunner

from resettle.cli import main
from resettle.planfile.document import Landing
from resettle.planfile.folder import eviction, manifest_path, read_plan, write_plan
from tests.builders import find, manifests, policy_of, snapshot_of
from tests.planning.plans import BY_ZONE, RETIRING, SPREAD, TAINTS, make_plan, plan_of


def run(*words):
    return CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "a [folder]*"
    result = run("demo", "--out", folder)
    assert result.exit_code == 0
    assert "Evict 5 pods of 4 workloads" in result.stdout
    assert "…" not in result.stdout
    return folder


def test_planning_twice_gives_the_same_bytes(demo, tmp_path):
    command = [sys.executable, "-m", "resettle", "plan", demo / "snapshot", "--out", tmp_path]
    subprocess.run(command, check=True, capture_output=True)  # with another hash seed
    assert contents(tmp_path) == contents(demo / "plan")


def test_a_manifest_is_an_eviction_with_a_uid_precondition(demo):
    written = yaml.safe_load((demo / "plan/evictions/shop/web-0.yaml").read_text())
    assert (written["apiVersion"], written["kind"]) == ("policy/v1", "Eviction")
    assert written["deleteOptions"] == {"preconditions": {"uid": "pod-web-0"}}
    assert "skew is 4" in written["metadata"]["annotations"]["resettle.io/reason"]


def test_check_prints_rows_and_can_fail(demo):
    result = run("check", demo / "snapshot", "--format", "json", "--fail-on-findings")
    assert result.exit_code == 3
    rows = json.loads(result.stdout)
    assert [row["pod"] for row in rows if row["kind"] == "node-taint"] == ["cache-0"]

    result = run("check", demo / "snapshot", "--format", "markdown", "--policy", "hard-rules")
    assert result.exit_code == 0
    assert "| shop | 4 | 4 | 3 |" in result.stdout


def test_explain_names_the_rule_the_filters_and_the_outcome(demo):
    text = run("explain", demo / "snapshot", "shop/web-0").stdout
    assert "skew is 4" in text
    assert "PodTopologySpread rejects node-a1, node-a2, node-c1, node-c2" in text
    assert "evicts it in wave 1" in text
    assert "local storage" in run("explain", demo / "snapshot", "analytics/cache-0").stdout


def test_explain_suggests_a_pod(demo):
    result = run("explain", demo / "snapshot", "shop/serch-0")
    assert result.exit_code == 2
    assert "did you mean shop/search-0?" in result.stderr


def test_plan_overwrites_nothing_but_a_plan(demo, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    result = run("plan", demo / "snapshot", "--out", tmp_path)
    assert result.exit_code == 2
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("damage", ["missing", "truncated", "foreign"])
def test_a_damaged_snapshot_is_named(demo, tmp_path, damage):
    for path, data in contents(demo / "snapshot").items():
        (tmp_path / path).write_bytes(data)
    pods = tmp_path / "pods.parquet"
    if damage == "missing":
        pods.unlink()
    else:
        other = (tmp_path / "nodes.parquet").read_bytes()
        pods.write_bytes(other if damage == "foreign" else pods.read_bytes()[:100])
    result = run("check", tmp_path)
    assert result.exit_code == 2
    assert "pods.parquet" in result.stderr


def test_text_from_a_cluster_stays_text_in_yaml_and_in_paths(tmp_path):
    nasty = "x\n- a: !!python/object 'b' \"c\" \u2028\x85 {{ 1 }} #"
    items = manifests(
        {"on": {"taints": [nasty]}, "1e3": {}, "a1": RETIRING}, {"web": {"pods": {"on": 1}}}
    )
    find(items, "Pod", "web-0")["metadata"]["name"] = "../../escape"
    plan = plan_of(items, TAINTS, gracePeriodSeconds=7)
    write_plan(plan, tmp_path / "plan")

    (move,) = plan.moves
    assert read_plan(tmp_path / "plan") == plan
    assert manifest_path(move).parts[:2] == ("evictions", "shop")
    assert len(manifest_path(move).parts) == 3
    written = yaml.safe_load((tmp_path / "plan" / manifest_path(move)).read_text())
    assert written == eviction(plan, move)
    assert written["deleteOptions"]["gracePeriodSeconds"] == 7


@pytest.mark.parametrize("name", ["shop/search", "shop/deployment/search"])
def test_explain_takes_a_workload(demo, name):
    text = run("explain", demo / "snapshot", name).stdout
    assert text.startswith("shop/Deployment/search: ")
    assert "search-0: Running, on node-" in text


def test_a_namespace_filter_leaves_the_others_alone():
    workloads = {name: {"namespace": name, "pods": {"a1": 1}} for name in ("shop", "bank")}
    snapshot = snapshot_of(manifests({"a1": RETIRING, "b1": {}}, workloads))
    plan = make_plan(snapshot, policy_of(TAINTS), namespaces=["bank"])
    assert ([move.key for move in plan.moves], plan.blocked) == (["bank/bank-0"], ())


def test_a_move_promises_nodes_and_the_plan_figures():
    spot = {"labels": {"karpenter.sh/capacity-type": "spot"}}
    nodes = {"a1": {}, "b1": spot, "b2": {}}
    plan = plan_of(manifests(nodes, {"web": {"pods": {"a1": 2}, "spread": BY_ZONE}}), SPREAD)
    (move,) = plan.moves
    assert move.landing == Landing(nodes=2, spot_nodes=1, names=("b1", "b2"), zones=("b",))
    assert "to-spot" not in move.risks  # its sibling stays on demand
    assert [(gain.before, gain.after) for gain in plan.gains] == [(1, 0)] * 3
