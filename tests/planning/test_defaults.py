"""What holds when a policy says nothing: no downtime, and no data lost."""

from pathlib import Path

import pytest
from click.testing import CliRunner

from resettle.cli import main
from resettle.planfile.automerge import why_unsafe
from resettle.planfile.harm import harms
from resettle.policy.convert import to_document
from resettle.policy.load import from_document, load_policy
from resettle.snapshot.folder import write_snapshot
from tests.builders import find, manifests, policy_document, snapshot_of
from tests.planning.plans import AFFINITY, RETIRING, TAINTS, blocked, evicted, make_plan, reasons

NODES = {"a1": RETIRING, "b1": {}}
DEPLOYMENT = {"kind": "Deployment", "hashed": True}
LONE = {"web": DEPLOYMENT | {"pods": {"a1": 1}}, "db": {"kind": "StatefulSet", "pods": {"a1": 1}}}
SAFE_VOLUMES = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"


def bare(plugins, **settings):
    """A descheduler's file, with no more under `resettle:` than is given."""
    return from_document(policy_document(plugins) | {"resettle": settings}, "policy.yaml")


def extending(**settings):
    return from_document({"resettle": {"extends": "recommended"} | settings}, "policy.yaml")


def planned(workloads, policy, **options):
    return make_plan(snapshot_of(manifests(NODES, workloads), captured="all"), policy, **options)


def mounting(*paths, name="files", medium="", **given):
    mounts = [{"name": name, "mountPath": path} for path in paths]
    init = [{"name": "init", "volumeMounts": mounts[1:]}]
    spec = {"volumes": [{"name": name, "emptyDir": {"medium": medium}}], "initContainers": init}
    own = {"pods": {"a1": 1}, "spec": spec, "container": {"volumeMounts": mounts[:1]}}
    return DEPLOYMENT | own | given


SCRATCH = {
    "tmp": mounting("/tmp/"),
    "deep": mounting("/var/cache/nginx", "/dev/shm"),
    "mesh": mounting("/var/lib/istio/data", name="istio-data"),
    "marked": mounting("/data", annotations={SAFE_VOLUMES: "other, files"}),
    "named": mounting("/data", name="thumbnails"),
}
DATA = {
    "data": mounting("/data"),
    "memory": mounting("/data", medium="Memory"),
    "both": mounting("/tmp", "/var/lib/db"),
    "lookalike": mounting("/tmpdata"),
    "escaping": mounting("/tmp/../data"),
    "unmounted": mounting(),
}


def test_no_policy_and_default_both_mean_recommended():
    policies = [load_policy(name, pytest.fail) for name in (None, Path("default"))]
    assert policies == [load_policy(Path("recommended"), pytest.fail)] * 2


def test_a_deschedulers_file_surges_what_it_can_and_takes_nothing_down():
    plan = planned(LONE, bare(TAINTS))
    assert [(move.pod, move.action) for move in plan.moves] == [("web-0", "surge")]
    assert reasons(plan) == {"db-0": "downtime"}
    written = plan.policy["resettle"]
    assert (written["downtime"], written["surge"]["when"], written["toSpot"]) == (
        *("forbid", "needed", "keep-one"),
    )


def test_full_eviction_is_consent_to_downtime_for_its_own_rule_unless_that_is_forbidden():
    ((name, args),) = AFFINITY.items()
    plugins = TAINTS | {name: args | {"enableFullEviction": True}}
    workloads = {"db": LONE["db"], "app": {"pods": {"b1": 1}, "require": {"zone": ["z"]}}}
    plan = planned(workloads, bare(plugins))
    assert (evicted(plan), reasons(plan)["db-0"]) == (["app-0"], "downtime")
    assert harms(plan.moves) == [
        "shop/ReplicaSet/app will go dark: it has no Ready pod until a node suits it"
    ]
    forbidding = bare(plugins, downtime="forbid")
    assert evicted(planned(workloads, forbidding)) == []
    assert from_document(to_document(forbidding), "plan.yaml") == forbidding


def test_an_empty_dir_is_scratch_only_on_evidence():
    plan = planned(SCRATCH | DATA, extending(disposableVolumes={"names": ["thumb*"]}))
    assert evicted(plan) == sorted(f"{name}-0" for name in SCRATCH)
    assert harms(plan.moves) == []
    assert reasons(plan) == {f"{name}-0": "protected" for name in DATA}
    assert "files at /tmp and /var/lib/db" in blocked(plan, "both-0").remedy


@pytest.mark.parametrize(
    "settings",
    [{"drainPolicy": "maintenance"}, {"disposableVolumes": {"ofDeployments": True}}],
    ids=["maintenance", "ofDeployments"],
)
def test_a_setting_that_lets_any_other_go_shows_the_risk(settings):
    plan = planned(SCRATCH | DATA, extending(**settings), drain=["a1"])
    losing = {move.pod for move in plan.moves if "loses-data" in move.risks}
    assert losing == {f"{name}-0" for name in (*DATA, "named")} and not plan.blocked


def test_siblings_share_a_spec_although_each_mounts_a_token_of_another_name():
    items = manifests(NODES, {"web": mounting("/tmp", pods={"a1": 2})})
    for name in ("web-0", "web-1"):
        spec = find(items, "Pod", name)["spec"]
        spec["volumes"].append({"name": name, "projected": {}})
        spec["containers"][0]["volumeMounts"].append({"name": name, "mountPath": "/token"})
    assert len(snapshot_of(items).tables["pod_specs"]) == 1


def test_plan_names_each_workload_that_it_harms_and_check_the_way_back(tmp_path):
    write_snapshot(snapshot_of(manifests(NODES, LONE | {"carts": DATA["data"]})), tmp_path / "s")
    policy = tmp_path / "policy.yaml"
    loose = "downtime: allow, disposableVolumes: {names: ['*']}"
    policy.write_text(f"resettle: {{extends: hard-rules, {loose}}}")
    words = ["plan", tmp_path / "s", "--policy", policy, "--out", tmp_path / "plan"]
    said = CliRunner().invoke(main, list(map(str, words))).stderr
    assert "warning: shop/StatefulSet/db will go dark" in said
    assert "warning: shop/Deployment/carts will lose data" in said and "/web " not in said

    line = CliRunner().invoke(main, ["policy", "check"]).stdout.splitlines()[-1]
    assert line.endswith("resettle: {downtime: allow, surge: {when: never}, toSpot: allow}")


@pytest.mark.parametrize(("given", "is_safe"), [({}, True), ({"namespaces": []}, False)])
def test_an_empty_list_of_namespaces_lets_none_merge_unreviewed(given, is_safe):
    policy = extending(autoMerge=given)
    (move,) = planned({"web": LONE["web"]}, policy).moves
    assert (why_unsafe(move, move.risks, policy.settings) is None) == is_safe
