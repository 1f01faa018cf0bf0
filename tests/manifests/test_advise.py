"""What is advised, which patches are written, and that kubectl and Kustomize take them."""

import json
import subprocess
from datetime import timedelta

import pytest
import yaml

from resettle import api
from resettle.advise.roomy import sure_to_roll_out
from resettle.advise.run import advise
from resettle.manifests.workloads import Key
from resettle.records.documents import Entry, Receipt
from resettle.records.folder import add_record
from resettle.snapshot.folder import open_snapshot, write_snapshot
from resettle.sql.database import Database
from tests.builders import (
    HOST,
    TAKEN_AT,
    ZONE,
    find,
    manifest,
    manifests,
    policy_of,
    reference,
    snapshot_of,
)
from tests.manifests.rollouts import has_finished
from tests.manifests.shapes import BY_HOST, BY_ZONE, budget, deployment, snapshot_in, workload
from tests.query.fleet import run
from tests.support.processes import wait_for
from tests.support.programs import program

NODES = {"a1": {}, "b1": {}, "c1": {}}
EVERYWHERE = dict.fromkeys(NODES, 1)
ALWAYS = {"maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow"}
NOT_THESE = {"key": "workload", "operator": "NotIn", "values": ["0o7", "1e3", "y"]}
AMBIGUOUS = {"selector": {"matchLabels": {"workload": "hard"}, "matchExpressions": [NOT_THESE]}}
MENDED = {"nodeTaintsPolicy": "Honor", "matchLabelKeys": ["pod-template-hash"]}
SOFT = [each | {"whenUnsatisfiable": "ScheduleAnyway"} for each in BY_ZONE + BY_HOST]


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    items = manifests(
        NODES,
        {
            "bare": deployment({"a1": 2}),
            "hard": deployment(EVERYWHERE, spread=BY_ZONE + SOFT[1:], budget={"minAvailable": 2}),
            "tight": deployment(EVERYWHERE, avoid=BY_HOST, budget=ALWAYS),
            "fine": deployment(EVERYWHERE, spread=SOFT, budget=ALWAYS),
            "single": deployment({"a1": 1}),
            "blocked": deployment({"a1": 1}, budget=ALWAYS | {"maxUnavailable": 0}),
            "operated": deployment({"a1": 1, "b1": 1}, spread=SOFT),
            "db": {"kind": "StatefulSet", "pods": EVERYWHERE, "zonalDisk": True},
            "logs": {"kind": "DaemonSet", "pods": EVERYWHERE},
        },
    )
    find(items, "PodDisruptionBudget", "hard")["spec"] |= AMBIGUOUS
    find(items, "Deployment", "operated")["metadata"]["ownerReferences"] = [
        reference("Cache", "cache", api_version="example.test/v1")
    ]
    find(items, "Deployment", "bare")["metadata"]["annotations"] = {
        "meta.helm.sh/release-name": "store\nkind: Secret <b>",
        "argocd.argoproj.io/tracking-id": "storefront:apps/Deployment:shop/bare",
    }
    folder = tmp_path_factory.mktemp("advise") / "snapshot"
    write_snapshot(snapshot_of(items, captured="all"), folder)
    return folder


@pytest.fixture(scope="module")
def advice(snapshot):
    records, out = snapshot.parent / "records", snapshot.parent / "advice"
    for day in (1, 2, 2):
        at = TAKEN_AT - timedelta(days=day)
        moved = Entry(
            namespace="shop",
            pod="single-0",
            uid="u",
            workload="Deployment/single",
            rule="Rule",
            outcome="evicted",
            evicted_at=at,
        )
        receipt = Receipt(
            format_version=1, cluster="test", status="applied", started_at=at, evictions=(moved,)
        )
        add_record(receipt, records)
    run("advise", snapshot, "--records", records, "--out", out)
    return out


def test_the_view(snapshot):
    rows = api.open(snapshot).sql("SELECT object, advice, has_patch, stake FROM advice").rows()
    assert sorted(rows) == [
        ("Deployment/bare", "add-budget", True, 4),
        ("Deployment/bare", "node-spread", True, 7),
        ("Deployment/bare", "zone-spread", True, 6),
        ("Deployment/blocked", "blocking-budget", False, 5),
        ("Deployment/hard", "evict-unhealthy", True, 1),
        ("Deployment/hard", "honor-taints", True, 8),
        ("Deployment/hard", "spread-by-revision", True, 3),
        ("Deployment/operated", "add-budget", False, 4),
        ("Deployment/single", "add-replica", False, 2),
        ("Deployment/tight", "zone-spread", True, 3),
        ("StatefulSet/db", "add-budget", True, 4),
    ]


def test_the_patches(advice):
    written = {path.name: path.read_text() for path in (advice / "shop").iterdir()}
    specs = {name: yaml.safe_load(text)["spec"] for name, text in written.items()}
    own = {"matchLabels": {"workload": "bare"}}
    soft = {"whenUnsatisfiable": "ScheduleAnyway", "maxSkew": 1, "labelSelector": own}
    soft["matchLabelKeys"] = ["pod-template-hash"]
    honoured = {"whenUnsatisfiable": "DoNotSchedule", "maxSkew": 1, **MENDED}

    def spreading(*constraints):
        return {"template": {"spec": {"topologySpreadConstraints": list(constraints)}}}

    assert specs == {
        "deployment-bare.yaml": spreading(*({"topologyKey": k} | soft for k in (HOST, ZONE))),
        "deployment-hard.yaml": spreading({"topologyKey": ZONE} | honoured),
        "poddisruptionbudget-bare.yaml": budget("bare", **ALWAYS)["spec"],
        "poddisruptionbudget-db.yaml": budget("db", **ALWAYS)["spec"],
        "poddisruptionbudget-hard.yaml": budget(
            "hard", minAvailable=2, unhealthyPodEvictionPolicy="AlwaysAllow", **AMBIGUOUS
        )["spec"],
    }
    assert "the Helm release store" in written["deployment-bare.yaml"]
    assert "the Argo CD application storefront" in written["deployment-bare.yaml"]
    assert yaml.safe_load(written["deployment-bare.yaml"])["kind"] == "Deployment"


def test_the_readme_is_ranked_and_says_why_a_patch_was_dropped(advice):
    readme = (advice / "README.md").read_text()
    headings = [line.rpartition("/")[2][:-1] for line in readme.splitlines() if line[:3] == "## "]
    assert headings == ["single", "hard", "bare", "blocked", "db", "operated", "tight"]
    assert "**2 plans have had to move it.**" in readme
    assert "The patch for this was dropped: this rollout stops for good" in readme
    assert "<b>" not in readme


def test_the_folder_can_be_judged(snapshot, advice):
    printed = run("simulate", snapshot, "--manifests", advice, "--fail-on-findings").stdout
    assert printed.startswith("Workloads: 2. Findings: none.")
    assert printed.count("rolls out") == 2


def test_spread_constraints_that_do_nothing_and_patches_that_would_harm(tmp_path):
    def spreading(*constraints, **given):
        return deployment({"a1": 2}, spread=list(constraints), budget=ALWAYS, **given)

    paired = [each | {"app": "pair", "nodeTaintsPolicy": "Honor"} for each in BY_ZONE + SOFT[1:]]
    running = {
        "blind": spreading(*(each | {"labelSelector": None} for each in SOFT)),
        "squinting": spreading(SOFT[0] | {"app": "other"}, SOFT[1]),
        "twice": spreading(*BY_ZONE, *SOFT),
        "left": spreading(*paired, labels={"app": "pair"}),
        "right": spreading(*paired, labels={"app": "pair"}),
        "recreated": spreading(SOFT[0], ownerSpec={"strategy": {"type": "Recreate"}}),
    }
    run("advise", snapshot_in(tmp_path, NODES, running), "--out", tmp_path / "out")
    written = {path.stem: path.read_text() for path in tmp_path.glob("out/shop/*")}
    assert written.keys() == {"deployment-blind", "deployment-recreated"}
    blind = yaml.safe_load(written["deployment-blind"])["spec"]["template"]["spec"]
    selectors = [each["labelSelector"] for each in blind["topologySpreadConstraints"]]
    assert selectors == [{"matchLabels": {"workload": "blind"}}] * 2
    readme = (tmp_path / "out/README.md").read_text()
    assert "selects app=other, which its own pods do not match" in readme
    assert "Deployment/twice" in readme and "Deployment/left" not in readme
    down = "takes the workload down until its new pods are Ready: its strategy is Recreate"
    assert readme.count(down) == 1 and down in written["deployment-recreated"]


def test_a_rollout_is_played_unless_it_is_sure_to_find_room(tmp_path, monkeypatch):
    nodes = {f"{zone}{index}": {} for zone in "abc" for index in range(5)}
    nodes |= {"d1": {"taints": ["closed"]}}
    pair = {"a1": 1, "b1": 1}
    running = {
        "plain": deployment(pair),
        "apart": deployment(pair, avoid=BY_HOST),
        "zonal": deployment(pair | {"c1": 1}, avoid=BY_ZONE),
        "spread": deployment(pair, spread=BY_ZONE, require={"zone": ["a", "b"]}),
        "closed-zone": deployment(pair, spread=BY_ZONE),
        "large": deployment(pair, cpu=5, require={"host": list(pair)}),
        "counted": deployment(pair, namespace="counted"),
        "hurt": deployment(pair, pending=1),
    }
    full = {"spec": {"hard": {"pods": "2"}}, "status": {"used": {"pods": "2"}}}
    quota = manifest("v1", "ResourceQuota", "full", "counted", **full)
    database = Database(
        open_snapshot(snapshot_in(tmp_path, nodes, running, [quota])), policy_of({})
    )
    keys = {Key(given.get("namespace", "shop"), f"Deployment/{n}") for n, given in running.items()}
    sure = {key.workload for key in sure_to_roll_out(database, keys)}
    assert sure == {"Deployment/plain", "Deployment/apart", "Deployment/spread"}

    def dropped():
        patches = (patch for each in advise(database) for _, patch in each.advice if patch)
        return {patch.name: patch.dropped_for for patch in patches if patch.dropped_for}

    quickly = dropped()
    monkeypatch.setattr("resettle.advise.run.sure_to_roll_out", lambda *_: set())
    assert quickly == dropped()
    assert quickly.keys() == {"zonal", "large", "counted"}


def test_it_replaces_only_its_own_folder(snapshot, tmp_path):
    run("advise", snapshot, "-n", "kube-system", "--out", tmp_path / "out")
    assert "needs no change" in (tmp_path / "out/README.md").read_text()
    run("advise", snapshot, "-n", "kube-system", "--out", tmp_path / "out")
    (tmp_path / "out/kustomization.yaml").write_text("resources: []\n")
    assert (
        "choose another path" in run("advise", snapshot, "--out", tmp_path / "out", code=2).stderr
    )


def test_kubectl_and_kustomize_merge_a_patch_and_lose_nothing(cluster, advice, tmp_path):
    def kubectl(*words):
        own = "--kubeconfig", cluster.kubeconfig, "--cache-dir", tmp_path / "cache"
        command = [program("kubectl"), *own, *words]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    base = [
        workload("hard", 3, spread=BY_ZONE + SOFT[1:]),
        budget("hard", minAvailable=2, **AMBIGUOUS),
    ]
    marks = {"labels": {"team": "shop"}, "annotations": {"owner": "shop"}}
    base[1]["metadata"] |= marks
    spreads = base[0]["spec"]["template"]["spec"]["topologySpreadConstraints"]
    wanted = [spreads[0] | MENDED, spreads[1]]
    (tmp_path / "base.yaml").write_text(
        json.dumps({"apiVersion": "v1", "kind": "List", "items": base})
    )
    patches = sorted(advice.glob("shop/*-hard.yaml"))
    listed = {"resources": ["base.yaml"], "patches": [{"patch": p.read_text()} for p in patches]}
    (tmp_path / "kustomization.yaml").write_text(yaml.safe_dump(listed))
    built = list(yaml.safe_load_all(kubectl("kustomize", tmp_path)))

    cluster.load(manifests(NODES, {"none": {"kind": "Pod"}}))
    kubectl("apply", "-f", tmp_path / "base.yaml")
    for patch in patches * 2:
        kubectl("patch", "-f", patch, "--patch-file", patch)
    wait_for(lambda: has_finished(cluster.get("Deployment", "shop", "hard")), "the rollout")
    applied = [cluster.get(each["kind"], "shop", "hard") for each in base]
    for patched, guarded in (built, applied):
        assert patched["spec"]["replicas"] == 3
        assert patched["spec"]["template"]["spec"]["topologySpreadConstraints"] == wanted
        assert all(marks[key].items() <= guarded["metadata"][key].items() for key in marks)
        assert guarded["spec"] == base[1]["spec"] | {"unhealthyPodEvictionPolicy": "AlwaysAllow"}
