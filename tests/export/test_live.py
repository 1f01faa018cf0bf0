"""Export from a real API server. A proxy in front of it injects the faults."""

import json
import threading
from urllib.parse import urlsplit

import pytest

from resettle.export.kinds import BY_NAME, KINDS
from resettle.export.live import capture_cluster
from resettle.kube import client as kube
from resettle.kube.credentials import Source
from resettle.snapshot.folder import open_snapshot
from tests.builders import TAKEN_AT, manifest, manifests, node
from tests.export.helpers import container, rows_of, run
from tests.support.processes import wait_for
from tests.support.proxy import EXPIRED, Answer, CutShort, Proxy, Reset, failure

PODS, NODES = BY_NAME["Pod"].path, BY_NAME["Node"].path
COUNT_PODS = f"{PODS}?limit=1"
STATUS = "/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status"
ARGO = "/apis/argoproj.io/v1alpha1"


@pytest.fixture
def proxy(cluster, monkeypatch):
    """Five pods, in pages of two."""
    cluster.load(manifests({"a1": {}}, {"web": {"kind": "Pod", "pods": {"a1": 5}}}))
    monkeypatch.setattr(kube, "PAGE_ITEMS", 2)
    with Proxy(cluster) as started:
        yield started


@pytest.fixture
def pauses():
    return []


@pytest.fixture
def client(proxy, pauses):
    return kube.Client(Source(proxy.kubeconfig, None), sleep=pauses.append)


def answering(path, *answers):
    """A fault for each request to the path in turn; None lets one through."""
    left = iter(answers)

    def fault(request):
        is_meant = urlsplit(request.path).path == path and request.path != COUNT_PODS
        return next(left, None) if is_meant else None

    return fault


def pod_names(client):
    snapshot = capture_cluster(client, pytest.fail).snapshot("test", TAKEN_AT)
    return "".join(pod["name"][-1] for pod in rows_of(snapshot, "pods"))


def test_list_rights_are_enough_and_the_snapshot_names_the_cluster(cluster, proxy, tmp_path):
    result = run("export", "--kubeconfig", cluster.exporter, "--out", tmp_path / "snapshot")
    assert result.stderr == f"Exported 1 nodes and 5 pods to {tmp_path}/snapshot\n"
    info = open_snapshot(tmp_path / "snapshot").info
    assert info.cluster == "test"
    assert info.cluster_uid == cluster.get("Namespace", None, "kube-system")["metadata"]["uid"]
    assert set(info.kinds) == {kind.name for kind in KINDS}
    assert info.server_version.startswith("v1.")


def test_there_is_one_paged_list_for_each_kind(client, proxy):
    capture_cluster(client, pytest.fail)
    firsts = [urlsplit(each.path).path for each in proxy.requests if "continue=" not in each.path]
    served = [kind.path for kind in KINDS if not kind.is_custom or kind.name == "DeviceClass"]
    discovery = "/apis", "/apis/resource.k8s.io/v1"
    assert sorted(firsts) == sorted([*discovery, STATUS, PODS, "/version", *served])
    assert sum(each.path.startswith(PODS) for each in proxy.requests) == 4


def test_a_throttled_or_broken_page_is_asked_for_again(client, proxy, pauses):
    busy = Answer(429, "Too many requests", retry_after=7)
    proxy.fault = answering(PODS, None, busy, Answer(429), Reset(), failure(503))
    assert pod_names(client) == "01234"
    assert pauses == [7, 1, 0.2, 0.8]


@pytest.mark.parametrize(("letters", "encoding"), [(10, None), (200_000, "gzip")])
def test_an_answer_that_breaks_off_is_asked_for_again(letters, encoding, cluster, client, proxy):
    large = {"kind": "Pod", "pods": {"a1": 8}, "annotations": {"note": "x" * letters}}
    cluster.load([m for m in manifests({"a1": {}}, {"large": large}) if m["kind"] == "Pod"])
    proxy.fault = answering(PODS, CutShort())
    response = client.request("GET", PODS)
    assert response.headers.get("Content-Encoding") == encoding
    assert len(json.loads(response.body)["items"]) == 13
    assert len(proxy.requests) == 2


def test_an_expired_list_starts_again_and_forgets_its_pages(cluster, client, proxy):
    expire = answering(PODS, None, failure(410))

    def fault(request):
        if answer := expire(request):
            cluster.delete("Pod", "shop", "web-0")
        return answer

    proxy.fault = fault
    assert pod_names(client) == "1234"


@pytest.mark.parametrize(
    ("path", "answers", "words"),
    [
        (PODS, [failure(403, "pods is forbidden")], "pods is forbidden (HTTP 403)"),
        (NODES, [failure(404)], "cannot list /api/v1/nodes"),
        (PODS, [None, *[Answer(429, retry_after=0)] * 11], "HTTP 429"),
        (PODS, [None, failure(410)] * 4, "HTTP 410"),
        (NODES, [Answer(200, "<html>Sign in</html>")], "is it a Kubernetes API server?"),
        (BY_NAME["Job"].path, [failure(400)], "cannot list /apis/batch/v1/jobs"),
    ],
    ids=["forbidden", "not found", "always busy", "always expired", "login page", "optional kind"],
)
def test_a_failed_list_is_an_error_and_writes_nothing(path, answers, words, proxy, tmp_path):
    proxy.fault = answering(path, *answers)
    result = run("export", "--kubeconfig", proxy.kubeconfig, "--out", tmp_path / "snapshot")
    assert (result.exit_code, words in result.stderr) == (1, True)
    assert list(tmp_path.iterdir()) == []


def test_a_forbidden_optional_kind_is_a_warning_and_is_not_captured(client, proxy):
    proxy.fault = answering(BY_NAME["PodDisruptionBudget"].path, failure(403))
    warnings = []
    capture = capture_cluster(client, warnings.append)
    assert "PodDisruptionBudget" not in capture.kinds
    assert [text.split()[0] for text in warnings] == ["poddisruptionbudgets.policy"]


def test_rollouts_are_listed_where_they_are_installed(cluster):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": "argoproj.io",
        "scope": "Namespaced",
        "names": {"kind": "Rollout", "plural": "rollouts"},
        "versions": [{"name": "v1alpha1", "served": True, "storage": True, "schema": schema}],
    }
    kind, name = "CustomResourceDefinition", "rollouts.argoproj.io"
    client = kube.connect(cluster.exporter, None)
    cluster.create(manifest("apiextensions.k8s.io/v1", kind, name, spec=spec))
    try:
        wait_for(lambda: b'"rollouts"' in client.request("GET", ARGO).body, "the definition")
        rollout = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}
        rollout |= {"metadata": {"name": "web"}, "spec": {"paused": True}}
        cluster.call("POST", f"{ARGO}/namespaces/default/rollouts", rollout)
        snapshot = capture_cluster(client, pytest.fail).snapshot("test", TAKEN_AT)
    finally:
        cluster.delete(kind, None, name)
        wait_for(lambda: client.request("GET", ARGO).status == 404, "the definition to go")
    assert [(row["kind"], row["is_paused"]) for row in rows_of(snapshot, "owners")] == [
        ("Rollout", True)
    ]


@pytest.mark.parametrize("fault", [Answer(429, retry_after=1), failure(500), failure(401), Reset()])
def test_only_a_get_is_ever_sent_twice(fault, client, proxy):
    proxy.fault = lambda request: fault
    path = "/api/v1/namespaces/shop/pods/web-0/eviction"
    if fault == Reset():
        with pytest.raises(kube.ConnectionFailed) as raised:
            client.request("POST", path, {"kind": "Eviction"})
        assert raised.value.was_sent
    else:
        assert client.request("POST", path, {"kind": "Eviction"}).status == fault.status
    assert len(proxy.requests) == 1


def test_a_watch_gives_changes_and_tells_its_endings_apart(cluster, client, proxy):
    (page,) = client.pages(NODES)
    made = cluster.create(node("b1", {}))["metadata"]
    watch = client.watch(NODES, page.resource_version, timeout_seconds=1)
    (event,) = watch
    assert (event.type, event.uid) == ("ADDED", made["uid"])
    assert json.loads(event.raw)["metadata"]["name"] == "b1"
    assert int(watch.resource_version) >= int(made["resourceVersion"])

    events = iter(client.watch(NODES, page.resource_version))
    next(events)
    proxy.break_watches()
    with pytest.raises(kube.ConnectionFailed):
        next(events)

    watch = client.watch(NODES, made["resourceVersion"])
    threading.Timer(0.05, watch.close).start()
    assert list(watch) == []

    proxy.fault = lambda request: EXPIRED
    with pytest.raises(kube.ApiError) as raised:
        list(client.watch(NODES, "1"))
    assert raised.value.status == 410


def test_the_predicted_replacement_is_the_one_that_the_controller_makes(cluster):
    """Admission adds a LimitRange's request, a RuntimeClass's needs, and tolerations."""
    limits = [{"type": "Container", "defaultRequest": {"memory": "64Mi"}}]
    runtime = {"overhead": {"podFixed": {"cpu": "7m"}}, "scheduling": {"nodeSelector": {"vm": "y"}}}
    keys = {"matchLabelKeys": ["controller-revision-hash"]}
    database = {
        "kind": "StatefulSet",
        "pending": 1,
        "avoid": [{"topologyKey": "host"} | keys],
        "spread": [{"topologyKey": "zone"} | keys],
        "spec": {"runtimeClassName": "vm", "containers": [container(limits={"cpu": 1})]},
    }
    admission = [
        manifest("v1", "LimitRange", "usual", "shop", spec={"limits": limits}),
        manifest("node.k8s.io/v1", "RuntimeClass", "vm", handler="vm", **runtime),
    ]
    items = manifests({"a1": {"labels": {"vm": "y"}}}, {"db": database}, admission)
    cluster.load(item for item in items if item["kind"] != "Pod")
    client = kube.connect(cluster.exporter, None)

    def pod_once(condition):
        snapshot = capture_cluster(client, pytest.fail).snapshot("test", TAKEN_AT)
        return next(filter(condition, rows_of(snapshot, "pods")), None)

    first = wait_for(lambda: pod_once(lambda pod: pod["is_ready"]), "the pod")
    larger = {"spec": {"containers": [container(limits={"cpu": 2})]}}
    cluster.patch("StatefulSet", "shop", "db", {"spec": {"template": larger}})
    old = wait_for(lambda: pod_once(lambda pod: pod["replacement_labels"]), "a new revision")
    cluster.evict("shop", "db-0")
    new = wait_for(lambda: pod_once(lambda pod: pod["uid"] != first["uid"]), "the replacement")
    assert (old["cpu_millicores"], new["cpu_millicores"]) == (1007, 2007)
    assert (new["spec_id"], new["labels"]) == (
        old["replacement_spec_id"],
        old["replacement_labels"],
    )
