import pytest

from tests.builders import REQUIRED, find, manifest
from tests.export.helpers import container, is_in, one_pod, pod_in

MI = 2**20


def spec_of(**spec):
    return pod_in(one_pod(spec=spec))["spec"]


@pytest.mark.parametrize(
    ("spec", "cpu"),
    [
        pytest.param({"initContainers": [container("i", cpu="300m")]}, 300, id="init is larger"),
        pytest.param({"initContainers": [container("i", cpu="30m")]}, 100, id="init is smaller"),
        pytest.param(
            {"initContainers": [container("s", sidecar=True, cpu="50m"), container("i", cpu=1)]},
            1050,
            id="sidecar before init",
        ),
        pytest.param(
            {"initContainers": [container("i", cpu=1), container("s", sidecar=True, cpu="50m")]},
            1000,
            id="sidecar after init",
        ),
        pytest.param({"overhead": {"cpu": "250m"}}, 350, id="overhead"),
        pytest.param(
            {"resources": {"requests": {"cpu": 2}}, "overhead": {"cpu": 1}}, 3000, id="pod level"
        ),
        pytest.param({"resources": {"limits": {"cpu": 2}}}, 100, id="pod limit, some request"),
        pytest.param(
            {"containers": [container()], "resources": {"limits": {"cpu": 2}}},
            2000,
            id="pod limit, no request",
        ),
        pytest.param({"containers": [container(limits={"cpu": 2})]}, 2000, id="limit alone"),
        pytest.param({"containers": [container(limits={"cpu": 2}, cpu=0)]}, 0, id="explicit zero"),
    ],
)
def test_requests_are_totalled_as_the_scheduler_does(spec, cpu):
    pod = pod_in(one_pod(spec=spec))
    assert (pod["spec"]["requests"]["cpu"], pod["cpu_millicores"]) == (cpu, cpu)


def test_only_the_total_is_rounded():
    halves = [container("a", memory="500m"), container("b", memory="500m")]
    assert spec_of(containers=halves)["requests"] == {"memory": 1}


def test_scoring_charges_for_absent_requests_but_not_for_zero():
    spec = spec_of(containers=[container("a"), container("b", cpu=0)])
    assert (spec["scoring_cpu_millicores"], spec["scoring_memory_bytes"]) == (100, 400 * MI)


def test_pod_level_requests_score_on_a_node_but_not_while_the_pod_is_placed():
    spec = spec_of(containers=[container()], resources={"requests": {"cpu": 2}})
    assert (spec["scoring_cpu_millicores"], spec["incoming_cpu_millicores"]) == (2000, 100)


def test_overhead_adds_only_to_limits_that_are_set():
    spec = spec_of(containers=[container(limits={"cpu": 1})], overhead={"cpu": 1, "memory": 5})
    assert spec["limits"] == {"cpu": 2000}


@pytest.mark.parametrize(
    ("containers", "qos"),
    [
        ([container(**{"example.test/gpu": 1})], "BestEffort"),
        ([container(limits={"cpu": 1, "memory": 1})], "Guaranteed"),
        ([container(limits={"cpu": 1, "memory": 1}), container("b")], "Burstable"),
        ([container(limits={"cpu": 1})], "Burstable"),
    ],
)
def test_qos_class(containers, qos):
    assert spec_of(containers=containers)["qos_class"] == qos


@pytest.mark.parametrize(
    ("held", "reason", "cpu"),
    [("2", None, 2000), ("500m", None, 1000), ("500m", "Infeasible", 500)],
)
def test_a_resized_pod_holds_what_it_was_given_but_its_replacement_does_not(held, reason, cpu):
    status = {
        "containerStatuses": [{"name": "app", "resources": {"requests": {"cpu": held}}}],
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
    }
    for kind in ("ReplicaSet", "Job"):
        pod = pod_in(one_pod(cpu=1, status=status, kind=kind))
        assert (pod["cpu_millicores"], pod["replacement"]["requests"]["cpu"]) == (cpu, 1000)


def test_host_ports_follow_host_network_and_leave_out_init_containers():
    spec = spec_of(
        hostNetwork=True,
        containers=[container() | {"ports": [{"containerPort": 53, "protocol": "UDP"}]}],
        initContainers=[
            container("i") | {"ports": [{"containerPort": 1}]},
            container("s", sidecar=True) | {"ports": [{"containerPort": 2, "hostIP": "10.0.0.1"}]},
        ],
    )
    assert spec["host_ports"] == [
        {"port": 2, "protocol": "TCP", "ip": "10.0.0.1"},
        {"port": 53, "protocol": "UDP", "ip": "0.0.0.0"},
    ]


def test_volumes_are_sorted_into_local_ones_claims_and_unmodelled_ones():
    volumes = [
        {"name": "a", "emptyDir": {}},
        {"name": "b", "emptyDir": {"medium": "Memory"}},
        {"name": "c", "hostPath": {"path": "/var"}},
        {"name": "d"},
        {"name": "e", "persistentVolumeClaim": {"claimName": "data"}},
        {"name": "f", "ephemeral": {}},
        {"name": "g", "gcePersistentDisk": {"pdName": "disk"}},
        {"name": "h", "projected": {}},
        {"name": "i", "downwardAPI": {}},
    ]
    pod = pod_in(one_pod(spec={"volumes": volumes}))
    kinds = {each["name"]: each["kind"] for each in pod["spec"]["local_volumes"]}
    assert kinds == {"a": "emptyDir", "b": "memory", "c": "hostPath", "d": "emptyDir"}
    assert pod["spec"]["unmodelled_volumes"] == ["ephemeral", "gcePersistentDisk"]
    assert pod["claims"] == ["data"]


def test_a_null_selector_is_not_an_empty_one():
    terms = [
        {"topologyKey": "zone", "labelSelector": None},
        {"topologyKey": "zone", "labelSelector": {}, "namespaceSelector": {}},
    ]
    found = pod_in(one_pod(avoid=terms))["spec"]["pod_affinity"]
    assert [(t["selector"], t["namespace_selector"]) for t in found] == [(None, None), ([], [])]


def pinned(**term):
    terms = [{"matchFields": [is_in("metadata.name", "a1")], **term}]
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}


def test_a_daemon_pods_pin_is_taken_out_of_its_spec():
    pod = pod_in(one_pod(kind="DaemonSet", podOnly=pinned()))
    assert (pod["pinned_node"], pod["spec"]["required_node_affinity"]) == ("a1", None)


def test_what_stands_beside_the_pin_stays():
    pod = pod_in(one_pod(kind="DaemonSet", podOnly=pinned(matchExpressions=[is_in("os", "linux")])))
    expected = [{"expressions": [is_in("os", "linux")], "fields": []}]
    assert (pod["pinned_node"], pod["spec"]["required_node_affinity"]) == ("a1", expected)


def test_other_pods_keep_their_field_terms():
    pod = pod_in(one_pod(spec=pinned()))
    assert pod["pinned_node"] is None
    assert pod["spec"]["required_node_affinity"][0]["fields"] == [is_in("metadata.name", "a1")]


def test_spread_label_keys_are_left_for_sql_to_merge():
    items = one_pod(labels={"v": "1"}, spread=[{"topologyKey": "zone", "matchLabelKeys": ["v"]}])
    (constraint,) = find(items, "Pod", "web-0")["spec"]["topologySpreadConstraints"]
    constraint["labelSelector"]["matchExpressions"] = [is_in("v", "1")]
    pod = pod_in(items)
    (found,) = pod["spec"]["spread_constraints"]
    assert (found["selector"], found["match_label_keys"]) == ([is_in("app", "web")], ["v"])
    assert pod["spec_id"] == pod["replacement_spec_id"]


@pytest.mark.parametrize(
    ("seen_by_a_server", "added"), [({}, [is_in("v", "1")]), ({"dnsPolicy": "ClusterFirst"}, [])]
)
def test_affinity_label_keys_are_merged_only_once(seen_by_a_server, added):
    term = {"topologyKey": "host", "matchLabelKeys": ["v"]}
    pod = pod_in(one_pod(labels={"v": "1"}, avoid=[term], podOnly=seen_by_a_server))
    assert pod["spec"]["pod_affinity"][0]["selector"] == [is_in("app", "web"), *added]


def test_only_annotations_that_steer_eviction_are_kept_and_no_free_text():
    annotations = {
        "kubectl.kubernetes.io/last-applied-configuration": "password",
        "descheduler.alpha.kubernetes.io/prefer-no-eviction": "ask the night shift",
        "karpenter.sh/do-not-disrupt": "30m",
        "cluster-autoscaler.kubernetes.io/safe-to-evict": "False",
        "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes": "tmp, password",
        "controller.kubernetes.io/pod-deletion-cost": "-5",
    }
    pod = pod_in(one_pod(annotations=annotations, spec={"volumes": [{"name": "tmp"}]}))
    assert {key.split("/")[1]: value for key, value in pod["annotations"].items()} == {
        "prefer-no-eviction": "",
        "do-not-disrupt": "30m",
        "safe-to-evict": "false",
        "safe-to-evict-local-volumes": "tmp",
        "pod-deletion-cost": "-5",
    }


@pytest.mark.parametrize(
    ("spec", "priority", "policy"),
    [
        ({}, 5, "PreemptLowerPriority"),
        ({"priorityClassName": "polite"}, 100, "Never"),
        ({"priorityClassName": "polite", "priority": 7}, 7, "Never"),
        ({"priorityClassName": "system-node-critical"}, 2_000_001_000, "PreemptLowerPriority"),
        ({"priorityClassName": "unheard-of"}, None, "PreemptLowerPriority"),
    ],
)
def test_priority_comes_from_the_class_where_a_dump_lacks_it(spec, priority, policy):
    api = "scheduling.k8s.io/v1"
    classes = [
        manifest(api, "PriorityClass", "usual", value=5, globalDefault=True),
        manifest(api, "PriorityClass", "polite", value=100, preemptionPolicy="Never"),
    ]
    pod = pod_in(one_pod(spec=spec) + classes)
    assert (pod["priority"], pod["replacement"]["preemption_policy"]) == (priority, policy)


def test_a_bound_pod_without_status_or_uids_still_finds_its_owner():
    items = one_pod(templateOnly={"nodeSelector": {"disk": "ssd"}})
    pod = find(items, "Pod", "web-0")
    del pod["status"], pod["metadata"]["uid"], pod["metadata"]["ownerReferences"][0]["uid"]
    del find(items, "ReplicaSet", "web")["metadata"]["uid"]
    row = pod_in(items)
    assert (row["phase"], row["is_ready"], len(row["uid"])) == ("Running", True, 36)
    assert row["replacement"]["node_selector"] == {"disk": "ssd"}


@pytest.mark.parametrize("time", ["0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00"])
def test_a_time_beyond_the_calendar_is_unknown(time):
    assert pod_in(one_pod(status={"startTime": time}))["started_at"] is None


def test_container_statuses():
    status = {
        "containerStatuses": [{"restartCount": 3, "state": {"waiting": {"reason": "Backoff"}}}],
        "initContainerStatuses": [{"state": {"terminated": {"reason": "Error", "exitCode": 2}}}],
    }
    found = [tuple(each.values()) for each in pod_in(one_pod(status=status))["containers"]]
    assert found == [("app", 3, "Backoff", None, None), ("init", 0, None, "Error", 2)]
