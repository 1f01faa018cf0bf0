"""What export promises about the plans that are made from its snapshots."""

import json
import subprocess

import pyarrow.parquet as pq
import pytest

from resettle.export.dumps.reader import GOOD_DUMP
from resettle.snapshot.folder import open_snapshot
from tests.builders import find, manifests, policy_document
from tests.export import forms
from tests.export.helpers import AT, run
from tests.support.programs import program


def planned(folder, *source, plugins=forms.PLUGINS, **options):
    """Export and plan. Returns the text of each file of the plan."""
    folder.mkdir(exist_ok=True)
    policy, snapshot, plan = folder / "policy.yaml", folder / "snapshot", folder / "plan"
    policy.write_text(json.dumps(policy_document(plugins)))
    exported = run("export", *source, "--cluster", "test", "--at", AT, "--out", snapshot, **options)
    assert exported.exit_code == 0, exported.stderr
    result = run("plan", snapshot, "--policy", policy, "--out", plan)
    assert result.exit_code == 0, result.stderr
    return {str(file.relative_to(plan)): file.read_text() for file in plan.rglob("*.*")}


def evicted(plan):
    return sorted(name.split("/")[-1][:-5] for name in plan if name.startswith("evictions/"))


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    """The folder of the snapshot and plan of a clean dump, and that plan."""
    folder = tmp_path_factory.mktemp("clean")
    return folder, planned(folder, "--from", "-", input=forms.as_json(forms.cluster()))


def test_the_clean_dump_gives_the_expected_plan(clean):
    assert evicted(clean[1]) == forms.EVICTED


@pytest.mark.parametrize("form", forms.FORMS)
def test_every_form_gives_the_bytes_that_the_expected_plan_is_made_from(form, clean, tmp_path):
    """A plan depends on a snapshot's bytes alone, and those are quicker to compare."""
    dump, out = forms.save(forms.FORMS[form](forms.cluster()), tmp_path), tmp_path / "snapshot"
    run("export", "--from", dump, "--cluster", "test", "--at", AT, "--out", out)
    assert open_snapshot(out).digest == open_snapshot(clean[0] / "snapshot").digest


@pytest.mark.parametrize("form", ["must-gather", "UTF-16 YAML, gzipped", "unquoted label values"])
def test_and_so_the_same_plan(form, clean, tmp_path):
    dump = forms.save(forms.FORMS[form](forms.cluster()), tmp_path)
    assert planned(tmp_path, "--from", dump) == clean[1]


def test_environment_values_and_arguments_are_in_no_snapshot_and_no_plan(clean):
    folder, plan = clean
    assert forms.as_json(forms.cluster()).count(forms.SECRET) > 10
    tables = [str(pq.read_table(file).to_pylist()) for file in (folder / "snapshot").iterdir()]
    everything = "".join([*tables, *plan.values()])
    assert "web-0" in everything
    assert forms.SECRET not in everything
    assert "PASSWORD" not in everything


def test_nodes_and_pods_alone_are_enough_and_the_plan_says_what_is_unverified(tmp_path):
    items = [item for item in forms.cluster() if item["kind"] in ("Node", "Pod")]
    plan = planned(tmp_path, "--from", "-", input=forms.as_json(items))
    assert evicted(plan) == forms.EVICTED
    assert "PodDisruptionBudget" in plan["plan.yaml"]


def test_a_pod_whose_node_is_missing_is_reported_and_left_alone(tmp_path):
    items = forms.cluster()
    items.remove(find(items, "Node", "c1"))
    plan = planned(tmp_path, "--from", "-", input=forms.as_json(items))
    assert evicted(plan) == ["web-0"]
    assert "shop/picky-0 on c1" in plan["README.md"]


def test_a_live_export_gives_the_same_plan_as_a_kubectl_dump(cluster, tmp_path):
    workloads = {
        "web": {"pods": {"a1": 3, "b1": 1}, "spread": [{"topologyKey": "zone"}]},
        "db": {"kind": "StatefulSet", "pods": {"a2": 1}, "zonalDisk": True},
        "api": {"pods": {"a2": 1, "b1": 1}, "budget": {"maxUnavailable": 1}},
    }
    cluster.load(manifests({"a1": {}, "a2": {"taints": ["retiring"]}, "b1": {}}, workloads))
    cluster.settle(0.5)
    plugins = forms.PLUGINS | {"RemovePodsViolatingTopologySpreadConstraint": {}}
    live = planned(tmp_path / "live", "--kubeconfig", cluster.exporter, plugins=plugins)
    assert [name.split("-")[0] for name in evicted(live)] == ["api", "db", "web"]

    kubectl = [program("kubectl"), "--kubeconfig", cluster.exporter, "--cache-dir", tmp_path]
    get = GOOD_DUMP.split()[1:4]
    for style in ("json", "yaml"):
        dump = subprocess.run([*kubectl, *get, "-o", style], check=True, capture_output=True).stdout
        dumped = planned(tmp_path / style, "--from", "-", input=dump, plugins=plugins)
        for table in ("pods", "pod_specs", "owners", "nodes", "budgets", "volumes"):
            ours, theirs = (
                tmp_path / each / f"snapshot/{table}.parquet" for each in (style, "live")
            )
            assert ours.read_bytes() == theirs.read_bytes()
        assert evicted(dumped) == evicted(live)
