"""How a large cluster is listed, tried on a small one that counts as large."""

import pytest

from resettle.export import live, revisions
from resettle.kube import client as kube
from resettle.policy.load import load_policy
from resettle.sql.database import Database
from resettle.store.write import stored_views
from tests.builders import TAKEN_AT, manifest, manifests, reference, template
from tests.export.helpers import contents
from tests.support.cluster import Cluster
from tests.support.proxy import Proxy, failure

pytestmark = pytest.mark.cluster
HASH = "pod-template-hash"
RETIRED = {("shop", "web-old1"), ("shop", "web-old2")}


def replica_set(name, replicas=0, namespace="shop", app="web", owned=True, **status):
    hashed = {} if name == "plain" else {HASH: name.rpartition("-")[2]}
    spec = {
        "replicas": replicas,
        "selector": {"matchLabels": {"workload": app} | hashed},
        "template": template(app, {"labels": hashed}),
    }
    meta = {"labels": {"workload": app} | hashed}
    meta["ownerReferences"] = [reference("Deployment", app, namespace)] if owned else []
    status = {"replicas": 0} | status
    return manifest("apps/v1", "ReplicaSet", name, namespace, meta, spec=spec, status=status)


def objects():
    workloads = {
        "web": {"kind": "Deployment", "hashed": True, "pods": {"a1": 2}},
        "api": {"kind": "Deployment", "hashed": True, "namespace": "odd", "pods": {"a1": 1}},
        "job": {"kind": "Pod", "namespace": "twin", "pods": {"a1": 1}},
    }
    sets = [
        *(replica_set(name) for _, name in RETIRED),
        replica_set("web-stuck", replicas=3),  # it wants pods and has none
        replica_set("web-leaving"),  # a pod of it is still there
        replica_set("gone-orphan", app="gone", owned=False),
        replica_set("web-old1", namespace="twin", owned=False),  # an orphan, named like a revision
        replica_set("plain", app="plain", owned=False),
        replica_set("api-old", namespace="odd", app="api"),  # `api` lacks the label of its hash
    ]
    made = template("web", {"labels": {HASH: "leaving"}})
    meta = made["metadata"] | {"ownerReferences": [reference("ReplicaSet", "web-leaving")]}
    pod = manifest("v1", "Pod", "last", "shop", meta, spec=made["spec"] | {"nodeName": "a1"})
    items = manifests({"a1": {}}, workloads, [*sets, pod])
    for item in items:
        if item["kind"] == "ReplicaSet" and item["metadata"]["name"] == "web":
            item["metadata"]["labels"] = item["spec"]["template"]["metadata"]["labels"]
    return items


@pytest.fixture(scope="module")
def server():
    """Without controllers, which would tidy the ReplicaSets up."""
    with Cluster(live=False) as started:
        started.load(objects())
        yield started


@pytest.fixture
def proxy(server, monkeypatch):
    monkeypatch.setattr(revisions, "_DEPLOYMENTS_A_NAMESPACE", 0.1)
    monkeypatch.setattr(revisions, "_HASHES_A_REQUEST", 2)
    monkeypatch.setattr(kube, "PAGE_ITEMS", 2)
    with Proxy(server) as started:
        yield started


def export(proxy, monkeypatch, many_pods, warn=pytest.fail):
    monkeypatch.setattr(live, "MANY_PODS", many_pods)
    client = kube.connect(proxy.kubeconfig, None)
    return live.capture_cluster(client, warn).snapshot("test", TAKEN_AT)


def views_of(snapshot):
    database = Database(snapshot, load_policy(None, pytest.fail))
    return {
        name: database.table(f"FROM {name} ORDER BY ALL").to_pylist() for name in stored_views()
    }


def test_only_retired_revisions_are_left_out_and_no_view_changes(proxy, monkeypatch):
    whole, sifted = export(proxy, monkeypatch, 100), export(proxy, monkeypatch, 1)
    expected = contents(whole)
    kept = [row for row in expected["owners"] if (row["namespace"], row["name"]) not in RETIRED]
    assert len(kept) == len(expected["owners"]) - len(RETIRED)
    assert contents(sifted) == expected | {"owners": kept}
    assert views_of(sifted) == views_of(whole)


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("includeObject=", 406),
        ("labelSelector=", 400),
        ("NotOlderThan", 504),
        ("NotOlderThan", 410),
    ],
)
def test_a_server_that_refuses_a_shortcut_is_read_the_long_way(words, status, proxy, monkeypatch):
    whole = contents(export(proxy, monkeypatch, 100))
    monkeypatch.setattr(kube, "_PAUSES_AFTER_FAULTS", ())
    proxy.fault = lambda request: failure(status) if words in request.path else None
    sifted = contents(export(proxy, monkeypatch, 1))
    lost = {(r["namespace"], r["name"]) for r in whole["owners"] if r not in sifted["owners"]}
    assert lost == (RETIRED if words == "NotOlderThan" else set())
    assert sifted["pods"] == whole["pods"]


def test_forbidden_replica_sets_do_not_count_as_captured(proxy, monkeypatch):
    proxy.fault = lambda request: failure(403) if "/replicasets" in request.path else None
    warnings = []
    assert "ReplicaSet" not in export(proxy, monkeypatch, 1, warnings.append).info.kinds
    assert [text.split()[0] for text in warnings] == ["replicasets.apps"]
