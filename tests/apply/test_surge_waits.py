"""Surges that keep the old pod for a while: behind a load balancer, and under an autoscaler."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from resettle.policy import model
from tests import builders
from tests.apply.stage import READY, is_ready, on_a1
from tests.support.processes import wait_for
from tests.support.proxy import Answer, Proxy

GATE = {"readinessGates": [{"conditionType": "test.example/registered"}]}


@pytest.fixture
def surgeable(cluster):
    with cluster.granting("surge"):
        yield cluster


def load_balancer(name):
    spec = {"type": "LoadBalancer", "selector": {"app": name}, "ports": [{"port": 80}]}
    return builders.manifest("v1", "Service", name, "shop", spec=spec)


def overlaps(stage):
    """For how long each workload had its released pod."""
    return {each.pod: each.evicted_at - each.released_at for each in stage.receipt.evictions}


def test_a_pod_behind_a_load_balancer_stays_until_its_replacement_has_settled(
    stage, surgeable, monkeypatch
):
    monkeypatch.setattr(model, "LOAD_BALANCER_SETTLE_SECONDS", 3)
    workloads = {name: on_a1(kind="Deployment") for name in ("front", "late", "plain")}
    workloads["gated"] = on_a1(kind="Deployment", spec=GATE)
    services = map(load_balancer, ("front", "gated"))
    stage.prepare(workloads, objects=services, resettle={"surge": {"when": "always"}})
    surgeable.create(load_balancer("late"))  # the plan does not know of it

    said = stage.apply().stderr

    assert set(stage.outcomes.values()) == {READY}
    for name in workloads:
        assert (f"{name}-0: its replacement is Ready" in said) == (name in ("front", "late"))
    assert min(overlaps(stage)[pod] for pod in ("front-0", "late-0")) >= timedelta(seconds=3)


def test_a_replacement_that_fails_while_it_settles_costs_no_pod(stage, surgeable):
    settings = {"surge": {"when": "always", "settle": "10m"}}
    stage.prepare({"web": on_a1(kind="Deployment")}, resettle=settings)
    process = stage.start("--ready-timeout", "4")
    assert any("both serve" in line for line in process.stderr)
    (new,) = (pod for pod in surgeable.items("Pod") if pod["spec"]["nodeName"] == "b1")
    unready = {"conditions": [{"type": "Ready", "status": "False"}]}
    surgeable.set_status("Pod", "shop", new["metadata"]["name"], unready)
    process.communicate(timeout=120)

    assert stage.outcomes == {"web-0": ("skipped", "replacement-unready")}
    assert is_ready(surgeable.get("Pod", "shop", "web-0"))


def test_an_autoscaler_that_scales_on_the_extra_pod_adds_one_replica_and_no_more(stage, surgeable):
    """Each pod uses 85% of its target, however many there are, so each further pod calls for
    another: ceil(0.85 * 2) = 2, ceil(0.85 * 3) = 3, and so on up to 6."""
    cluster, scrapes, first_sample = surgeable, [], {"web-0": 0}

    def metrics_server(request):
        if not request.path.startswith("/apis/metrics.k8s.io/"):
            return None
        sample = {
            "timestamp": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
            "window": "15s",
            "containers": [{"name": "app", "usage": {"memory": "85Mi"}}],
        }
        clock, ready = time.monotonic(), filter(is_ready, cluster.items("Pod"))
        names = [pod["metadata"]["name"] for pod in ready]
        # A new pod has no sample at first.
        names = [name for name in names if clock >= first_sample.setdefault(name, clock + 3)]
        scrapes.append(names)
        items = [sample | {"metadata": {"name": name}} for name in names]
        kind = {"apiVersion": "metrics.k8s.io/v1beta1", "kind": "PodMetricsList"}
        return Answer(200, kind | {"items": items})

    def replicas():
        return cluster.get("Deployment", "shop", "web")["spec"]["replicas"]

    def await_scrapes():
        scrapes.clear()
        wait_for(lambda: len(scrapes) >= 2, "the autoscaler to look")

    target = {"type": "AverageValue", "averageValue": "100Mi"}
    spec = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
        "maxReplicas": 10,
        "metrics": [{"type": "Resource", "resource": {"name": "memory", "target": target}}],
        "behavior": {"scaleUp": {"policies": [{"type": "Pods", "value": 9, "periodSeconds": 1}]}},
    }
    hpa = builders.manifest("autoscaling/v2", "HorizontalPodAutoscaler", "web", "shop", spec=spec)
    settings = {"surge": {"when": "always", "settle": "1m"}}
    stage.prepare({"web": on_a1(kind="Deployment")}, objects=[hpa], resettle=settings)
    period = "--horizontal-pod-autoscaler-sync-period=1s"
    with Proxy(cluster) as proxy:
        proxy.fault = metrics_server
        with cluster.controlling("horizontalpodautoscaling", period, port=proxy.server_port):
            await_scrapes()
            assert replicas() == 1
            stage.apply()
            await_scrapes()

    assert (replicas(), stage.outcomes) == (2, {"web-0": ("skipped", "scaled-up")})
    assert is_ready(cluster.get("Pod", "shop", "web-0"))
    assert sum(map(is_ready, cluster.items("Pod"))) == 2
