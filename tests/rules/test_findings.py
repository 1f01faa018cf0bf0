"""What each file of queries/rules finds, on clusters that a reader can check by hand."""

from resettle.check.findings import read_findings
from resettle.sql import catalog
from resettle.sql.database import Database
from tests.builders import (
    PREFERRED,
    REQUIRED,
    ZONE,
    find,
    manifests,
    policy_of,
    snapshot_of,
)
from tests.planning.plans import AFFINITY, APART, BY_ZONE, SOFT_SPREAD, SPREAD, make_plan

ON_A1 = {"pods": {"a1": 1}}


def findings(items, plugins, captured="all"):
    return read_findings(Database(snapshot_of(items, captured=captured), policy_of(plugins)))


def pods_in(found):
    return sorted(finding.pod.removesuffix("-0") for finding in found if finding.pod)


def kinds(found):
    return sorted((finding.pod or finding.node_name or "", finding.kind) for finding in found)


def rule(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def requiring(*terms, **spec):
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}
    return ON_A1 | {"spec": {"affinity": affinity, **spec}}


def expressions(*rules):
    return {"matchExpressions": list(rules)}


def test_every_view_says_what_one_row_is():
    assert all("row" in view.doc for view in catalog.views().values())


def test_node_affinity_has_the_schedulers_meaning():
    labels = {"cores": "8", "big": "1_000", "blank": ""}
    holds = {
        "in": requiring(expressions(rule("cores", "In", "4", "8"))),
        "not-in-missing": requiring(expressions(rule("gpu", "NotIn", "yes"))),
        "exists-blank": requiring(expressions(rule("blank", "Exists"))),
        "absent": requiring(expressions(rule("gpu", "DoesNotExist"))),
        "range": requiring(expressions(rule("cores", "Gt", "7"), rule("cores", "Lt", "10"))),
        "sibling-term": requiring({}, expressions(rule("cores", "Exists"))),
        "name": requiring({"matchFields": [rule("metadata.name", "In", "a1")]}),
    }
    breaks = {
        "gt-strict": requiring(expressions(rule("cores", "Gt", "8"))),
        "gt-underscore": requiring(expressions(rule("big", "Gt", "1"))),
        "lt-missing": requiring(expressions(rule("gpu", "Lt", "1"))),
        "empty-term": requiring({}),
        "not-name": requiring({"matchFields": [rule("metadata.name", "NotIn", "a1")]}),
        "and-selector": requiring(expressions(rule("cores", "Exists")), nodeSelector={"gpu": ""}),
    }
    items = manifests({"a1": {"labels": labels}}, holds | breaks)
    assert pods_in(findings(items, AFFINITY)) == sorted(breaks)


def test_a_preferred_node_counts_only_if_it_suits_the_pod():
    def preferring(zone):
        wish = {"weight": 5, "preference": expressions(rule(ZONE, "In", zone))}
        return ON_A1 | {"spec": {"affinity": {"nodeAffinity": {PREFERRED: [wish]}}}}

    nodes = {"a1": {}, "b1": {}, "c1": {"taints": ["dedicated"]}}
    items = manifests(nodes, {zone: preferring(zone) for zone in "abc"})
    plugins = {"RemovePodsViolatingNodeAffinity": {"nodeAffinityType": [PREFERRED]}}
    assert pods_in(findings(items, plugins)) == ["b"]


def test_tolerations_and_the_taint_arguments():
    def tainted(effect):
        return {"taints": [{"key": "team", "value": "x", "effect": effect}]}

    def tolerating(**toleration):
        return ON_A1 | {"spec": {"tolerations": [toleration]}}

    nodes = {
        "a1": tainted("NoSchedule"),
        "b1": tainted("PreferNoSchedule"),
        "c1": tainted("NoExecute"),
    }
    workloads = {
        "all": tolerating(operator="Exists"),
        "equal": tolerating(key="team", value="x"),
        "wrong-value": tolerating(key="team", value="y"),
        "wrong-effect": tolerating(key="team", operator="Exists", effect="NoExecute"),
        "disliked": {"pods": {"b1": 1}},
        "doomed": {"pods": {"c1": 1}},
    }
    items = manifests(nodes, workloads)

    def found(**args):
        return pods_in(findings(items, {"RemovePodsViolatingNodeTaints": args}))

    assert found() == ["wrong-effect", "wrong-value"]
    assert found(includePreferNoSchedule=True, includedTaints=["team"])[0] == "disliked"
    assert found(excludedTaints=["team=x"]) == []


def test_anti_affinity_reaches_the_namespaces_that_it_names():
    def avoiding(**scope):
        return ON_A1 | {"avoid": [{"topologyKey": "zone", "app": "noisy", **scope}]}

    workloads = {
        "noisy": {"pods": {"a2": 1}, "namespace": "lab"},
        "own": avoiding(),
        "listed": avoiding(namespaces=["lab"]),
        "selected": avoiding(namespaceSelector={"matchLabels": {"risk": "high"}}),
        "unselected": avoiding(namespaceSelector=expressions(rule("risk", "DoesNotExist"))),
        "keyless": ON_A1
        | {"avoid": [{"topologyKey": "rack", "app": "noisy", "namespaces": ["lab"]}]},
        "null": avoiding(namespaces=["lab"], labelSelector=None),
        "everyone": avoiding(namespaces=["lab"], labelSelector={}),
    }
    items = manifests({"a1": {}, "a2": {}}, workloads)
    find(items, "Namespace", "lab")["metadata"]["labels"] = {"risk": "high"}
    assert pods_in(findings(items, APART)) == ["everyone", "listed", "selected"]

    without_namespaces = [item for item in items if item["kind"] != "Namespace"]
    assert pods_in(findings(without_namespaces, APART, captured=())) == ["everyone", "listed"]


def test_the_first_pod_of_a_group_needs_no_partner():
    workloads = {
        "first": ON_A1 | {"follow": BY_ZONE},
        "split": {"pods": {"b1": 1, "a1": 2}, "follow": BY_ZONE},
        "left": ON_A1 | {"follow": [{"topologyKey": "zone", "app": "gone"}]},
    }
    items = manifests({"a1": {}, "b1": {}}, workloads)
    assert pods_in(findings(items, {"RemovePodsViolatingInterPodAffinity": {}})) == [
        "left",
        "split",
    ]


def test_spread_counts_the_nodes_and_pods_that_the_scheduler_does():
    def spread(pods=None, extra=(), **constraint):
        return {"pods": pods or {"a1": 2, "b1": 2}, "spread": [BY_ZONE[0] | constraint, *extra]}

    nodes = {
        "a1": {"labels": {"rack": "1"}},
        "b1": {"labels": {"rack": "2"}},
        "c1": {"taints": ["dedicated"]},
    }
    in_a_or_b = {"require": {"zone": ["a", "b"]}}
    workloads = {
        "tainted-counts": spread(),
        "taints-honoured": spread(nodeTaintsPolicy="Honor"),
        "affinity-honoured": spread() | in_a_or_b,
        "affinity-ignored": spread(nodeAffinityPolicy="Ignore") | in_a_or_b,
        "too-few-domains": spread(minDomains=3) | in_a_or_b,
        "needs-all-keys": spread(extra=[{"topologyKey": "rack"}]),
        "empty-selector": spread(labelSelector={}),
        "soft": spread(whenUnsatisfiable="ScheduleAnyway"),
        "leaving": spread({"a1": 3, "b1": 1}) | in_a_or_b,
    }
    items = manifests(nodes, workloads)
    find(items, "Pod", "leaving-0")["metadata"]["deletionTimestamp"] = "2026-01-02T00:00:00Z"

    def found(plugins):
        return [finding.workload.partition("/")[2] for finding in findings(items, plugins)]

    assert found(SPREAD) == ["affinity-ignored", "tainted-counts", "too-few-domains"]
    assert "soft" in found(SOFT_SPREAD)


def test_the_policys_spread_is_for_pods_without_their_own_and_reports_a_missing_key():
    constraints = [
        {"namespace": "shop", "topologyKey": ZONE},
        {"namespace": "shop", "topologyKey": "failure-domain.beta.kubernetes.io/zone"},
    ]
    workloads = {
        "bare": {"pods": {"a1": 2}},
        "own": {"pods": {"a1": 2}, "spread": [BY_ZONE[0] | {"maxSkew": 5}]},
        "other": {"pods": {"a1": 2}, "namespace": "lab"},
    }
    items = manifests({"a1": {}, "b1": {}}, workloads)
    skewed, missing = findings(items, {"TopologySpreadConstraint": {"constraints": constraints}})
    assert skewed.workload == "ReplicaSet/bare"
    assert missing.message.endswith(f"it is now called {ZONE}")


def test_daemon_pods_in_the_wrong_places():
    nodes = {name: {"labels": {"os": "linux"}} for name in ("a1", "b1", "c1", "d1")}
    nodes |= {"e1": {}, "f1": {"labels": {"os": "linux"}, "taints": ["dedicated"]}}
    agent = {"kind": "DaemonSet", "spec": {"nodeSelector": {"os": "linux"}}}
    items = manifests(nodes, {"agent": agent | {"pods": {"a1": 2, "b1": 1, "e1": 1}, "pending": 3}})
    find(items, "Pod", "agent-1")["metadata"]["creationTimestamp"] = "2025-01-01T00:00:00Z"
    for name, node in (("agent-4", "b1"), ("agent-5", "c1")):
        pod = find(items, "Pod", name)
        pod["metadata"]["creationTimestamp"] = "2024-01-01T00:00:00Z"
        pin = requiring({"matchFields": [rule("metadata.name", "In", node)]})
        pod["spec"]["affinity"] = pin["spec"]["affinity"]
    plugins = {"RemoveMisplacedDaemonSetPods": {}}

    assert kinds(findings(items, plugins)) == [
        ("agent-0", "daemon-duplicate"),
        ("agent-3", "daemon-misplaced"),
        ("agent-4", "daemon-duplicate"),
        ("agent-6", "daemon-without-node"),
        ("d1", "daemon-missing"),
    ]
    plan = make_plan(snapshot_of(items), policy_of(plugins))
    assert {move.pod: move.replacement for move in plan.moves} == dict.fromkeys(
        ("agent-0", "agent-3", "agent-4"), "none"
    )


def test_a_surge_rollout_has_no_duplicates():
    surge = {"updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1}}}
    agent = {"kind": "DaemonSet", "pods": {"a1": 2}, "ownerSpec": surge}
    items = manifests({"a1": {}}, {"agent": agent})
    for index in range(2):
        labels = find(items, "Pod", f"agent-{index}")["metadata"]["labels"]
        labels["controller-revision-hash"] = str(index)
    assert findings(items, {"RemoveMisplacedDaemonSetPods": {}}) == []


def test_drift_is_evicted_only_where_the_pods_own_owner_still_has_the_rule():
    in_b = {"nodeSelector": {ZONE: "b"}}
    workloads = {
        "pod-lost": ON_A1 | {"kind": "Deployment", "templateOnly": in_b},
        "owner-lost": ON_A1 | {"kind": "Deployment"},
        "rejected": ON_A1 | {"status": {"phase": "Failed", "reason": "NodeAffinity"}},
    }
    items = manifests({"a1": {}, "b1": {}}, workloads)
    find(items, "Deployment", "owner-lost")["spec"]["template"]["spec"] |= in_b
    found = findings(items, {"RemovePodsDriftedFromTemplate": {}})
    assert {finding.pod: finding.action for finding in found} == {
        "pod-lost-0": "move",
        "owner-lost-0": "report",
        "rejected-0": "report",
    }


def test_drift_below_a_partition_is_only_reported_since_the_pod_would_come_back():
    parked = {"updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": 1}}}
    db = {"kind": "StatefulSet", "pods": {"a1": 2}, "ownerSpec": parked}
    workloads = {"db": db | {"templateOnly": {"nodeSelector": {ZONE: "b"}}}}
    items = manifests({"a1": {}, "b1": {}}, workloads)
    found = findings(items, {"RemovePodsDriftedFromTemplate": {}})
    assert {finding.pod: finding.action for finding in found} == {"db-0": "report", "db-1": "move"}


def test_add_ons_without_a_critical_class_are_reported():
    system = ON_A1 | {"namespace": "kube-system"}
    workloads = {
        "coredns": system,
        "kube-proxy": system | {"kind": "DaemonSet"},
        "metrics-server": system | {"spec": {"priorityClassName": "system-cluster-critical"}},
        "web": ON_A1,
    }
    found = findings(manifests({"a1": {}}, workloads), {"AuditAddOnPriority": {}})
    assert {each.workload: (each.action, each.message.split()[-1]) for each in found} == {
        "ReplicaSet/coredns": ("report", "system-cluster-critical"),
        "DaemonSet/kube-proxy": ("report", "system-node-critical"),
    }


def status(kind="containerStatuses", restarts=0, phase="Running", **state):
    container = {"name": "app", "restartCount": restarts, "state": state}
    return ON_A1 | {"status": {"phase": phase, kind: [container]}}


def test_pod_lifetime_needs_every_criterion_given():
    looping = {"reason": "CrashLoopBackOff"}
    workloads = {
        "running": ON_A1,
        "looping": status(waiting=looping),
        "init": status("initContainerStatuses", waiting=looping),
        "killed": status(terminated={"reason": "OOMKilled", "exitCode": 137}) | {"kind": "Job"},
    }
    items = manifests({"a1": {}}, workloads)

    def found(**args):
        return pods_in(findings(items, {"PodLifeTime": args}))

    assert found(maxPodLifeTimeSeconds=86400) == []
    assert found(states=["CrashLoopBackOff"], includingInitContainers=True) == ["init", "looping"]
    assert found(maxPodLifeTimeSeconds=86399, exitCodes=[137]) == ["killed"]
    ready = {"type": "Ready", "minTimeSinceLastTransitionSeconds": 86400}
    assert found(conditions=[ready], ownerKinds={"exclude": ["Job"]}) == [
        "init",
        "looping",
        "running",
    ]


def test_failed_pods_and_restarts():
    error = {"reason": "Error", "exitCode": 1}
    workloads = {
        "failed": status(phase="Failed", terminated=error),
        "job": status(phase="Failed", terminated=error) | {"kind": "Job"},
        "other": status(phase="Failed", terminated=error | {"exitCode": 2}),
        "looping": status(restarts=5, waiting={"reason": "CrashLoopBackOff"}),
        "recovered": status(restarts=5),
    }
    plugins = {
        "RemoveFailedPods": {"exitCodes": [1], "excludeOwnerKinds": ["Job"]},
        "RemovePodsHavingTooManyRestarts": {
            "podRestartThreshold": 5,
            "states": ["CrashLoopBackOff"],
        },
    }
    assert kinds(findings(manifests({"a1": {}}, workloads), plugins)) == [
        ("failed-0", "failed-pod"),
        ("looping-0", "too-many-restarts"),
    ]


def test_duplicates_are_measured_against_an_even_share_of_the_nodes_that_suit():
    workloads = {
        "even": {"pods": {"a1": 2, "b1": 1}},
        "piled": {"pods": {"a1": 3}},
        "confined": {"pods": {"a1": 3}, "require": {"zone": ["a"]}},
    }
    items = manifests({"a1": {}, "b1": {}, "c1": {"taints": ["dedicated"]}}, workloads)
    (found,) = findings(items, {"RemoveDuplicates": {}})
    assert (found.workload, found.message) == (
        "ReplicaSet/piled",
        "an even share is 2 a node (a1=3)",
    )


def test_utilization_thresholds_plain_and_as_deviations():
    workloads = {"web": {"pods": {"a1": 6, "b1": 4, "c1": 2}, "cpu": 1}}
    items = manifests({name: {"cpu": 10} for name in ("a1", "b1", "c1")}, workloads)

    def over(low, high, **args):
        args |= {"thresholds": {"cpu": low}, "targetThresholds": {"cpu": high}}
        return [finding.node_name for finding in findings(items, {"LowNodeUtilization": args})]

    assert over(20, 40) == ["a1"]
    assert over(20, 40, numberOfNodes=1) == []
    assert over(10, 10, useDeviationThresholds=True) == ["a1"]


def test_missing_metrics_find_nothing_and_say_so():
    args = {
        "thresholds": {"cpu": 20},
        "targetThresholds": {"cpu": 40},
        "metricsUtilization": {"source": "KubernetesMetrics"},
    }
    policy = policy_of(
        {"LowNodeUtilization": args}, metricsProviders=[{"source": "KubernetesMetrics"}]
    )
    items = manifests({"a1": {}, "b1": {}}, {"web": {"pods": {"a1": 7}, "cpu": 1}})
    plan = make_plan(snapshot_of(items), policy)
    assert plan.findings == {}
    assert any("Export with --policy" in note for note in plan.unverified)
