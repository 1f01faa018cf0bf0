"""Guards that must not block the right move, and findings that must not be made."""

import re

import pytest
import yaml

from resettle.sql.database import Database
from tests.builders import find, manifest, manifests, policy_of, reference, snapshot_of
from tests.planning.plans import HARD_RULES, RETIRING, TAINTS, evicted, plan_of, reasons
from tests.rules.leaving import leaving, outcome
from tests.rules.test_findings import findings

GPU = "example.test/gpu"


def with_gpus(**used):
    """g1 and g2 have ten each. `web` runs on c1, which has none."""
    workloads = {"web": {"pods": {"c1": 1}}} | {
        f"on-{name}": {"pods": {name: 1}, "container": {"resources": {"limits": {GPU: count}}}}
        for name, count in used.items()
    }
    items = manifests({"c1": {}, "g1": {}, "g2": {}}, workloads)
    for name in ("g1", "g2"):
        find(items, "Node", name)["status"]["allocatable"][GPU] = 10
    return items


def test_a_node_is_not_judged_by_a_resource_that_it_lacks():
    def messages(plugin, items, **arguments):
        return [each.message for each in findings(items, {plugin: arguments})]

    busy = with_gpus(g1=9, g2=5)
    assert messages("HighNodeUtilization", busy, thresholds={GPU: 20}) == []
    assert messages("HighNodeUtilization", busy, thresholds={GPU: 20, "cpu": 20}) == [
        "node c1 is only at cpu 1%"
    ]
    bounds = {"thresholds": {GPU: 20}, "targetThresholds": {GPU: 80}}
    assert messages("LowNodeUtilization", busy, **bounds) == []
    around = {
        "thresholds": {GPU: 10},
        "targetThresholds": {GPU: 10},
        "useDeviationThresholds": True,
    }
    assert messages("LowNodeUtilization", busy, **around) == [
        f"node g1 is at {GPU} 90% (target 80%)"
    ]


@pytest.mark.parametrize(
    ("reason", "goes"), [("ProgressDeadlineExceeded", ["new-0"]), ("ReplicaSetUpdated", [])]
)
def test_a_stuck_pod_of_a_rollout_past_its_deadline_goes(reason, goes):
    stuck = {"phase": "Pending", "conditions": []}
    workloads = {"old": {"pods": {"a1": 2}}, "new": {"pods": {"a1": 1}, "status": stuck}}
    status = {"observedGeneration": 2, "conditions": [{"type": "Progressing", "reason": reason}]}
    deployment = manifest("apps/v1", "Deployment", "web", "shop", status=status)
    items = manifests({"a1": {}, "b1": {}}, workloads, [deployment])
    for name in workloads:
        find(items, "ReplicaSet", name)["metadata"]["ownerReferences"] = [
            reference("Deployment", "web")
        ]
    plan = plan_of(items, {"PodLifeTime": {"maxPodLifeTimeSeconds": 600}})
    assert evicted(plan) == goes
    assert reasons(plan)["old-0"] == reasons(plan)["old-1"] == "rollout"


@pytest.mark.parametrize(
    "web",
    [
        {"kind": "Workflow", "apiVersion": "example.test/v1"},
        {"annotations": {"karpenter.sh/do-not-disrupt": "true"}},
        {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}},
        {"spec": {"schedulingGroup": {"podGroupName": "workers"}}},
    ],
)
def test_what_guards_a_running_pod_does_not_keep_a_failed_one(web):
    assert outcome(leaving(**web)) != "moves"
    items = leaving(status={"phase": "Failed", "conditions": []}, **web)
    find(items, "Node", "a1")["metadata"]["annotations"] = {"karpenter.sh/do-not-disrupt": "true"}
    assert outcome(items, {"RemoveFailedPods": {"minPodLifetimeSeconds": 0}}) == "moves"


@pytest.mark.parametrize(
    "static",
    [
        {"kind": "Node", "apiVersion": "v1"},
        {"kind": "Pod", "annotations": {"kubernetes.io/config.source": "file"}},
        {"kind": "Pod", "annotations": {"kubernetes.io/config.mirror": "1f2e"}},
    ],
)
def test_a_static_pod_breaks_no_placement_rule(static):
    etcd = static | {
        "pods": {"a1": 3},
        "require": {"zone": ["a"], "disk": ["ssd"]},
        "avoid": [{"topologyKey": "host"}],
        "spread": [{"topologyKey": "zone", "nodeAffinityPolicy": "Ignore"}],
        "status": {"containerStatuses": [{"name": "app", "restartCount": 9}]},
    }
    items = manifests({"a1": RETIRING, "b1": {}}, {"etcd": etcd})
    assert findings(items, HARD_RULES | {"RemoveDuplicates": {}}) == []
    assert (
        len(findings(items, {"RemovePodsHavingTooManyRestarts": {"podRestartThreshold": 5}})) == 3
    )


@pytest.mark.parametrize(
    "web",
    [{"kind": "CloneSet", "apiVersion": "example.test/v1"}, {"spec": {"schedulerName": "mine"}}],
)
def test_following_a_remedy_lets_the_pod_move(web):
    (left,) = plan_of(leaving(**web), TAINTS).blocked
    setting = yaml.safe_load(re.search(r"set resettle\.(.*[\]}])", left.remedy)[1])
    assert outcome(leaving(**web), resettle=setting) == "moves"


def test_a_surge_is_offered_against_a_budget_only_where_it_would_help():
    revision = {"pod-template-hash": "1"}
    items = leaving(kind="Deployment", budget={"minAvailable": 1}, labels=revision)
    assert "surge" not in plan_of(items, TAINTS).blocked[0].remedy
    find(items, "ReplicaSet", "web")["spec"]["selector"]["matchLabels"] |= revision
    assert "set resettle.surge: {when: needed}" in plan_of(items, TAINTS).blocked[0].remedy
    assert outcome(items, resettle={"surge": {"when": "needed"}}) == "moves"


def test_every_refusal_in_a_spec_is_named():
    items = leaving(spec={"schedulerName": "mine", "resourceClaims": [{"name": "gpu"}]})
    database = Database(snapshot_of(items), policy_of(TAINTS))
    assert len(database.values("SELECT message FROM pod_refusals")) == 2


@pytest.mark.parametrize(
    ("namespaces", "has_objects", "words"),
    [
        (["shop"], False, "Every pod is in the namespace shop."),
        (["openshift-dns", "kube-system"], True, "as a must-gather does"),
        (["shop"], True, None),
        (["shop", "openshift-dns"], False, None),
    ],
)
def test_a_dump_of_only_some_namespaces_is_not_verified(namespaces, has_objects, words):
    workloads = {name: {"namespace": name, "pods": {"a1": 1}} for name in namespaces}
    items = [
        each
        for each in manifests({"a1": {}}, workloads)
        if has_objects or each["kind"] != "Namespace"
    ]
    notes = [each for each in plan_of(items, TAINTS, captured=()).unverified if "emptier" in each]
    assert [words in each for each in notes] == ([True] if words else [])
