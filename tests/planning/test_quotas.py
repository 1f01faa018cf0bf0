"""A quota on cpu or memory is checked container by container, as the API server does."""

from resettle.sql.database import Database
from tests.builders import manifest, manifests, pods, policy_of, snapshot_of
from tests.planning.plans import RETIRING, TAINTS, blocked, evicted, plan_of
from tests.support.api import ApiError
from tests.support.processes import wait_for

HARD = {"cpu": "100", "limits.memory": "100Gi"}
AMOUNTS = {"cpu": "100m", "memory": "64Mi"}
NODES = {"a1": RETIRING, "b1": {}}


def container(name, **resources):
    return {"name": name, "image": "example.test/app:1", "resources": resources}


APP = container("app", limits=AMOUNTS)
SPECS = {
    "stated": {"containers": [APP], "initContainers": [container("setup", limits=AMOUNTS)]},
    "init": {"containers": [APP], "initContainers": [container("setup", requests=AMOUNTS)]},
    "second": {"containers": [APP, container("proxy", limits={"memory": "64Mi"})]},
    "zero": {"containers": [container("app", limits={"cpu": "0", "memory": "0"})]},
    "pod-level": {"containers": [container("app")], "resources": {"requests": {"cpu": "100m"}}},
}
WORKLOADS = {name: {"pods": {"a1": 1}, "spec": spec} for name, spec in SPECS.items()}
QUOTA = manifest("v1", "ResourceQuota", "team", "shop", spec={"hard": HARD}, status={"hard": HARD})


def test_a_pod_stays_if_any_container_of_its_replacement_lacks_what_a_quota_counts():
    plan = plan_of(manifests(NODES, WORKLOADS, [QUOTA]), TAINTS)

    assert evicted(plan) == ["pod-level-0", "stated-0", "zero-0"]
    assert "its container setup to state limits.memory" in blocked(plan, "init-0").message
    assert "its container proxy to state cpu" in blocked(plan, "second-0").message


def test_the_api_server_refuses_the_same_pods(cluster):
    cluster.load(manifests(NODES, {"first": {"pods": {}}}, [QUOTA]))
    wait_for(lambda: cluster.get("ResourceQuota", "shop", "team")["status"].get("used"), "a count")
    refused = set()
    for name, given in WORKLOADS.items():
        (pod,) = pods(name, given | {"kind": "Pod"})
        try:
            cluster.create(pod | {"metadata": {"name": name, "namespace": "shop"}})
        except ApiError as error:
            assert "must specify" in str(error)
            refused.add(f"ReplicaSet/{name}")

    database = Database(snapshot_of(manifests(NODES, WORKLOADS, [QUOTA])), policy_of(TAINTS))
    foretold = database.values(
        "SELECT workload FROM shape_quotas JOIN pod_shapes USING (shape_id) "
        "JOIN pod_facts USING (pod_id) WHERE is_unstated"
    )
    assert refused == set(foretold) == {"ReplicaSet/init", "ReplicaSet/second"}
