"""Metrics from a real Prometheus. metrics-server needs kubelets, so the proxy answers for it."""

import base64
import json
from http.server import BaseHTTPRequestHandler

import pyarrow.parquet as pq
import pytest
import urllib3

from resettle.export.metrics import capture_metrics
from resettle.export.prometheus import is_secure_service
from resettle.kube.client import Client
from resettle.kube.credentials import Source
from resettle.snapshot.folder import open_snapshot
from tests.builders import TAKEN_AT, capture_of, manifest, manifests, policy_document, policy_of
from tests.export.helpers import rows_of, run
from tests.export.tunnel import serving
from tests.support.processes import free_port, running, wait_for
from tests.support.programs import program
from tests.support.proxy import Answer, Proxy, failure

NODES = manifests({"a1": {}, "b1": {}})
QUERY = 'label_replace(max by (node) (busy), "instance", "$1", "node", "(.+)")'


class Exporter(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response_only(200)
        self.send_header("Content-Type", "text/plain; version=0.0.4")
        self.end_headers()
        self.wfile.write(b'busy{node="a1"} 0.9\nbusy{node="b1"} 0.125\nbusy{node="gone"} 0\n')


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    home, address = tmp_path_factory.mktemp("prometheus"), f"127.0.0.1:{free_port()}"

    def has_scraped():
        try:
            return (
                b"0.125" in urllib3.request("GET", f"http://{address}/api/v1/query?query=busy").data
            )
        except urllib3.exceptions.HTTPError:
            return False

    with serving(Exporter) as target:
        job = {
            "job_name": "nodes",
            "scrape_interval": "1s",
            "static_configs": [{"targets": [target]}],
        }
        (home / "config.yaml").write_text(json.dumps({"scrape_configs": [job]}))
        command = [
            program("prometheus"),
            f"--config.file={home}/config.yaml",
            f"--storage.tsdb.path={home}/data",
            f"--web.listen-address={address}",
        ]
        with running(command, home / "log"):
            wait_for(has_scraped, "Prometheus to scrape")
            yield f"http://{address}"


def by_prometheus(query, **provider):
    arguments = {
        "thresholds": {"MetricResource": 20},
        "targetThresholds": {"MetricResource": 70},
        "metricsUtilization": {"source": "Prometheus", "prometheus": {"query": query}},
    }
    providers = [{"source": "Prometheus", "prometheus": provider}]
    return {"plugins": {"LowNodeUtilization": arguments}, "metricsProviders": providers}


def measured(kubeconfig, policy, capture=None):
    capture, warnings = capture or capture_of(NODES), []
    client = Client(Source(kubeconfig, None), sleep=lambda _: None)
    capture_metrics(client, capture, policy_of(**policy), warnings.append)
    return capture.snapshot("test", TAKEN_AT), "\n".join(warnings)


def test_export_captures_what_the_policys_query_gives(cluster, prometheus, tmp_path):
    cluster.load(NODES)
    policy, out = tmp_path / "policy.yaml", tmp_path / "snapshot"
    policy.write_text(json.dumps(policy_document(**by_prometheus(QUERY, url=prometheus))))
    run("export", "--kubeconfig", cluster.exporter, "--policy", policy, "--out", out)
    assert "PrometheusMetrics" in open_snapshot(out).info.kinds
    found = pq.read_table(out / "node_metrics.parquet").to_pylist()
    assert [tuple(row.values()) for row in found] == [
        ("a1", QUERY, "MetricResource", 0.9),
        ("b1", QUERY, "MetricResource", 0.125),
    ]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        (f"100 * {QUERY}", "not a share from 0 to 1"),
        (f"NaN * {QUERY}", "it gives nan"),
        ("busy", "several samples"),
        ("sum(busy)", "no `instance` label"),
        ("up", "none of its 1 instances, such as '127.0.0.1"),
        ("absent_series", "none of its 0 instances"),
        ("busy[1m]", "a matrix, not an instant vector"),
        ("busy(", "parse error"),
    ],
)
def test_an_unusable_answer_is_a_warning_and_leaves_no_old_numbers(
    query, cause, control_plane, prometheus
):
    capture = capture_of(NODES)
    measured(control_plane.exporter, by_prometheus(QUERY, url=prometheus), capture)
    snapshot, warned = measured(
        control_plane.exporter, by_prometheus(query, url=prometheus), capture
    )
    assert cause in warned
    assert "PrometheusMetrics" not in snapshot.info.kinds
    assert rows_of(snapshot, "node_metrics") == []


def test_prometheus_gets_the_token_of_the_named_secret_and_never_the_users_own(cluster):
    seen = []

    class Gateway(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.headers["Authorization"])
            self.send_response_only(401)
            self.end_headers()

    data = {"prometheusAuthToken": base64.b64encode(b"t0ken\n").decode()}
    cluster.create(manifest("v1", "Secret", "reader", "default", data=data))
    token = {"secretReference": {"namespace": "default", "name": "reader"}}
    with serving(Gateway) as address:
        plain = by_prometheus(QUERY, url=f"http://{address}")
        with_token = by_prometheus(QUERY, url=f"http://{address}", authToken=token)
        assert "HTTP 401" in measured(cluster.kubeconfig, with_token)[1]
        assert "HTTP 401" in measured(cluster.kubeconfig, plain)[1]
        assert "cannot read its token" in measured(cluster.exporter, with_token)[1]
    assert seen == ["Bearer t0ken", None]


@pytest.mark.parametrize(
    ("url", "gets_token"),
    [
        ("https://prometheus.monitoring.svc:9091", True),
        ("https://prometheus.monitoring.svc.cluster.local/prefix", True),
        ("http://prometheus.monitoring.svc", False),
        ("https://prometheus.example.test", False),
        ("https://prometheus.svc.example.test", False),
        ("https://prometheus.svc:1@example.test", False),
    ],
)
def test_a_pods_own_token_stays_in_its_cluster(url, gets_token):
    assert is_secure_service(url) == gets_token


def test_kubernetes_metrics_are_captured_and_dropped_when_their_server_fails(control_plane):
    usage = {"cpu": "250000001n", "memory": "1Ki"}
    listed = {
        "nodes": {"metadata": {"name": "a1"}, "usage": usage},
        "pods": {"metadata": {"name": "web-0"}, "containers": [{"usage": usage}] * 2},
    }

    def metrics_server(request):
        plural = request.path.removeprefix("/apis/metrics.k8s.io/v1beta1/").partition("?")[0]
        return Answer(200, {"metadata": {}, "items": [listed[plural]]})

    policy = {"plugins": {}, "metricsProviders": [{"source": "KubernetesMetrics"}]}
    capture = capture_of(NODES)
    with Proxy(control_plane) as proxy:
        measured(proxy.kubeconfig, {"plugins": {}})
        assert proxy.requests == []
        proxy.fault = metrics_server
        snapshot, _ = measured(proxy.kubeconfig, policy, capture)
        proxy.fault = lambda request: failure(503)
        later, warned = measured(proxy.kubeconfig, policy, capture)
    assert {"NodeMetrics", "PodMetrics"} <= set(snapshot.info.kinds)
    assert [row["value"] for row in rows_of(snapshot, "node_metrics")] == [251, 1024]
    assert [tuple(row.values()) for row in rows_of(snapshot, "pod_metrics")] == [
        ("default", "web-0", 502, 2048)
    ]
    assert ("NodeMetrics" in later.info.kinds, rows_of(later, "node_metrics")) == (False, [])
    assert "is metrics-server running?" in warned
