"""Steering, with the shipped policy and role: it lands where asked, or does not move."""

from types import SimpleNamespace

import pytest

from resettle.apply.steering import one_steering_per_owner
from resettle.planfile.document import Steering
from tests import builders
from tests.apply.kills import kill_at
from tests.apply.stage import READY, on_a1, resettle
from tests.support.api import ApiError, path_of
from tests.support.processes import wait_for
from tests.support.proxy import Reset, failure

CAPACITY = "karpenter.sh/capacity-type"
ON_DEMAND = {"labels": {CAPACITY: "on-demand"}}
# Left to itself, the scheduler takes the empty spot node.
NODES = {
    "a1": ON_DEMAND | {"taints": ["retiring"]},
    "b1": {"labels": {CAPACITY: "spot"}},
    "b2": ON_DEMAND,
}
RESIDENT = {"resident": {"kind": "Pod", "pods": {"b2": 1}, "cpu": 5, "memory": "40Gi"}}
STEER = {"steer": True, "toSpot": "forbid"}
MARK = {"key": "resettle.io/steered", "operator": "DoesNotExist"}
OWN_TERM = {
    "weight": 1,
    "preference": {"matchExpressions": [{"key": "disk", "operator": "Exists"}]},
}
OWNER = builders.reference("ReplicaSet", "absent")
IN_ZONE = {"key": builders.ZONE, "operator": "In", "values": ["b"]}


@pytest.fixture
def steerable(cluster):
    with cluster.granting("steer"):
        yield cluster


def prepare(stage, workloads, **settings):
    stage.prepare(workloads | RESIDENT, NODES, resettle=STEER | settings)
    assert all("steering" in move for move in stage.document["moves"])


def preferred(pod):
    return pod["spec"].get("affinity", {}).get("nodeAffinity", {}).get(builders.PREFERRED, [])


def is_steered(pod):
    return any(MARK in term["preference"]["matchExpressions"] for term in preferred(pod))


def pods_of(cluster, workload):
    pods = (pod for pod in cluster.items("Pod") if "deletionTimestamp" not in pod["metadata"])
    return [pod for pod in pods if pod["metadata"]["labels"]["workload"] == workload]


def is_entry(request, method="PATCH"):
    return request.method == method and "/steerings/" in request.path


def entry(*expressions):
    spec = {"matchExpressions": list(expressions)}
    meta = {"name": OWNER["uid"], "namespace": "shop"}
    return {
        "apiVersion": "resettle.io/v1alpha1",
        "kind": "Steering",
        "metadata": meta,
        "spec": spec,
    }


def admitted(cluster, owner=OWNER, **spec):
    """A pod as the API server would make it."""
    meta = {"name": "probe", "ownerReferences": [owner] if owner else []}
    pod = {"metadata": meta, "spec": builders.template("probe", {})["spec"] | spec}
    return cluster.call("POST", path_of("Pod", "shop") + "?dryRun=All", pod)


def test_replacements_land_where_they_are_steered_and_no_entry_is_left(stage, steerable):
    own = {"affinity": {"nodeAffinity": {builders.PREFERRED: [OWN_TERM]}}}
    workloads = {
        "web": on_a1(2, spec=own),
        "db": on_a1(kind="StatefulSet"),
        "lone": on_a1(kind="Deployment"),
    }
    prepare(stage, workloads, surge={"when": "needed"})

    with steerable.granting("surge"):
        stage.apply()

    assert set(stage.outcomes.values()) == {READY}
    assert {each.action for each in stage.receipt.evictions} == {"evict", "surge"}
    moved = [pod for name in workloads for pod in pods_of(steerable, name)]
    assert [(pod["spec"]["nodeName"], is_steered(pod)) for pod in moved] == [("b2", True)] * 4
    assert all(OWN_TERM in preferred(pod) for pod in pods_of(steerable, "web"))
    assert steerable.items("Steering") == []
    proofs = [r for r in stage.proxy.requests if is_entry(r) and "dryRun" in r.path]
    assert len(proofs) >= 4


def test_siblings_share_a_round_only_if_they_share_their_steering():
    near, far = Steering(labels={"zone": ("a",)}), Steering(labels={"zone": ("b",)})
    given = [("web", near), ("db", None), ("web", far), ("web", None), ("web", near), ("db", far)]
    attempts = [
        SimpleNamespace(move=SimpleNamespace(owner_uid=owner), steering=steering)
        for owner, steering in given
    ]
    assert one_steering_per_owner(attempts) == [attempts[0], attempts[1], attempts[4]]


def test_an_entry_goes_once_the_replacement_is_made_and_steers_no_later_pod(stage, steerable):
    prepare(stage, {"web": on_a1()})
    steerable.kubelets.behaviours["web"] = "unready"
    process = stage.start()
    try:
        wait_for(lambda: any(map(is_steered, pods_of(steerable, "web"))), "the replacement")
        wait_for(lambda: not steerable.items("Steering"), "the entry to go")
        assert process.poll() is None  # it still waits for the replacement to be Ready
    finally:
        process.terminate()
        process.communicate(timeout=120)


def test_without_the_role_or_the_definition_a_steered_move_is_skipped(stage):
    prepare(stage, {"web": on_a1()})
    assert "no-steer-role" in stage.apply("--dry-run").stdout
    assert "deploy/steer.yaml" in stage.apply(exits=1).stderr
    assert set(stage.outcomes.values()) == {("skipped", "no-steer-role")}

    stage.proxy.fault = lambda request: "/steerings" in request.path and failure(404)
    stage.proxy.requests.clear()
    stage.apply(exits=1)
    assert set(stage.outcomes.values()) == {("skipped", "no-steer-role")}
    lists = [request for request in stage.proxy.requests if "/steerings?" in request.path]
    assert len(lists) == 2  # a sweep before and one after, and neither asks again
    assert not stage.evicted


def test_nothing_moves_until_the_policy_is_in_force_and_has_seen_the_entry(stage, steerable):
    prepare(stage, {"web": on_a1(), "db": on_a1(kind="StatefulSet")})
    steerable.create(entry(IN_ZONE))
    wait_for(lambda: is_steered(admitted(steerable)), "the policy")
    binding = steerable.get("MutatingAdmissionPolicyBinding", None, "resettle-steer")
    steerable.delete("MutatingAdmissionPolicyBinding", None, "resettle-steer")
    wait_for(lambda: not is_steered(admitted(steerable)), "the policy to end")

    assert "is not in force" in stage.apply("--api-timeout", "1").stderr
    assert set(stage.outcomes.values()) == {("skipped", "not-steered")}
    assert not stage.evicted
    assert len(steerable.items("Steering")) == 1  # the one that is not the applier's

    steerable.create(binding)  # parameters from a ConfigMap would now be frozen
    faults = [Reset(after=True), failure(500), Reset()]
    stage.proxy.fault = lambda request: is_entry(request) and faults and faults.pop()
    stage.apply()
    assert [(each.reason, each.actual_node) for each in stage.receipt.evictions] == [
        ("ready", "b2")
    ] * 2


def test_after_sigkill_any_later_apply_removes_the_entry(stage, steerable):
    prepare(stage, {"web": on_a1()})
    kill_at(stage, is_entry)
    wait_for(lambda: steerable.items("Steering"), "the entry")
    assert "the owner of shop/web-0" in stage.apply("--dry-run").stderr

    result = resettle("apply", stage.home / "none", "--kubeconfig", steerable.applier)

    assert "was left steered" in result.stderr
    assert (steerable.items("Steering"), stage.evicted) == ([], [])


def test_an_owner_whose_steered_pods_are_refused_gets_an_unsteered_one(
    stage, steerable, monkeypatch
):
    monkeypatch.setattr("resettle.apply.steering._CREATION_SECONDS", 1.0)
    prepare(stage, {"web": on_a1()})
    group = "admissionregistration.k8s.io/v1"
    pods = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"]}
    policy = {
        "matchConstraints": {"resourceRules": [pods | {"resources": ["pods"]}]},
        "validations": [{"expression": "!has(object.spec.affinity)"}],
    }
    binding = {"policyName": "plain", "validationActions": ["Deny"]}

    def is_refused():
        try:
            return not admitted(steerable, affinity={})
        except ApiError:
            return True

    steerable.create(builders.manifest(group, "ValidatingAdmissionPolicy", "plain", spec=policy))
    kind = "ValidatingAdmissionPolicyBinding"
    steerable.create(builders.manifest(group, kind, "plain", spec=binding))
    try:
        wait_for(is_refused, "the refusing policy")
        resettle(*stage.arguments("--ready-timeout", "60"))
        (pod,) = pods_of(steerable, "web")
    finally:
        steerable.delete(kind, None, "plain")
        wait_for(lambda: not is_refused(), "the refusing policy to end")
    assert (stage.evicted, is_steered(pod)) == (["web-0"], False)
    assert stage.outcomes["web-0"][1] != "replacement-missing"


def test_no_entry_that_the_schema_takes_makes_a_pod_invalid(steerable):
    steerable.load(builders.manifests({"a1": {}}, {"web": {"kind": "Pod", "pods": {"a1": 1}}}))
    prefix = ".".join(["a" * 63] * 4)[:253]
    path = path_of("Steering", "shop") + "?dryRun=All"
    for wrong in (
        *({"key": key} for key in ("", "a b", "a/b/c", "/a", "a/", "A.b/c", "a..b/c", "-a", "a\n")),
        *({"key": key} for key in ("a" * 64, f"{prefix}a/a", "é")),
        *({"values": values} for values in ([], None, ["a b"], ["a" * 64], ["-"], ["a/b"], [1])),
        *({"values": values} for values in (["a\n"], [None], ["a"] * 501)),
        *({"operator": operator} for operator in ("Gt", "Exists", "in", None)),
    ):
        with pytest.raises(ApiError, match=r"^422"):
            steerable.call("POST", path, entry(IN_ZONE | wrong))

    largest = {"key": f"{prefix}/{'Z' * 63}", "operator": "NotIn", "values": ["Z" * 63] * 500}
    expressions = [*[largest] * 9, {"key": "a_b.c-d", "operator": "In", "values": ["", "1"]}]
    steerable.create(entry(*expressions))
    wait_for(lambda: is_steered(admitted(steerable)), "the policy")

    term = {"weight": 100, "preference": {"matchExpressions": [*expressions, MARK]}}
    required = {builders.REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [IN_ZONE]}]}}
    for given in ({}, {"nodeAffinity": {}}, {"nodeAffinity": required}, {"podAffinity": {}}):
        wanted = {"nodeAffinity": given.get("nodeAffinity", {}) | {builders.PREFERRED: [term]}}
        assert admitted(steerable, affinity=given)["spec"]["affinity"] == given | wanted
    for other in (None, OWNER | {"controller": False}, builders.reference("ReplicaSet", "other")):
        assert "affinity" not in admitted(steerable, other)["spec"]


def test_the_role_can_write_entries_and_do_nothing_else(cluster, applier):
    def rights():
        path = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews"
        rules = applier.call("POST", path, {"spec": {"namespace": "shop"}})["status"]
        return {
            (group, resource, verb)
            for rule in rules["resourceRules"]
            for group in rule["apiGroups"]
            for resource in rule["resources"]
            for verb in rule["verbs"]
        }

    before = rights()
    with cluster.granting("steer"):
        verbs = ("list", "create", "patch", "delete")
        assert rights() - before == {("resettle.io", "steerings", verb) for verb in verbs}
        for kind, name in (
            ("MutatingAdmissionPolicy", "resettle-steer"),
            ("MutatingAdmissionPolicyBinding", "resettle-steer"),
            ("CustomResourceDefinition", "steerings.resettle.io"),
        ):
            with pytest.raises(ApiError, match=r"^403"):
                applier.patch(kind, None, name, {"metadata": {"labels": {"a": "b"}}})
