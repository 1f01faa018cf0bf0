import pytest

from tests.builders import PREFERRED, REQUIRED, find
from tests.export.helpers import container, is_in, one_pod, pod_in

REVISION = "controller-revision-hash"


def replacement(template=None, pod=None, **given):
    items = one_pod(templateOnly=template or {}, podOnly=pod or {}, **given)
    return pod_in(items)["replacement"]


def requiring(*terms):
    required = {"nodeSelectorTerms": [{"matchExpressions": list(term)} for term in terms]}
    return {"affinity": {"nodeAffinity": {REQUIRED: required}}}


def test_a_pod_like_its_template_shares_its_spec():
    pod = pod_in(one_pod(spread=[{"topologyKey": "zone"}], avoid=[{"topologyKey": "host"}]))
    assert pod["replacement_spec_id"] == pod["spec_id"]
    assert (pod["replacement_labels"], pod["replacement_pinned_node"]) == (None, None)


def test_the_template_gets_a_pods_defaults():
    limited = container(limits={"cpu": 2}) | {"ports": [{"containerPort": 80}]}
    made = replacement({"containers": [limited], "hostNetwork": True})
    assert (made["requests"]["cpu"], made["host_ports"][0]["port"]) == (2000, 80)


def test_gates_and_node_name_come_from_the_template():
    pod = pod_in(one_pod(templateOnly={"schedulingGates": [{"name": "wait"}], "nodeName": "a1"}))
    assert not pod["spec"]["has_scheduling_gates"]
    assert pod["replacement"]["has_scheduling_gates"]
    assert pod["replacement_pinned_node"] == "a1"


def test_what_admission_injected_comes_again():
    proxy = container("proxy", cpu="200m") | {"ports": [{"containerPort": 1, "hostPort": 15001}]}
    injected = {
        "containers": [container(cpu="100m"), proxy],
        "initContainers": [container("agent", sidecar=True, cpu="30m")],
        "volumes": [{"name": "envoy", "emptyDir": {"medium": "Memory"}}],
        "overhead": {"cpu": "4m"},
    }
    made = replacement({"containers": [container(cpu=1)]}, injected)
    assert (made["requests"]["cpu"], made["container_count"]) == (1234, 2)
    assert [port["port"] for port in made["host_ports"]] == [15001]
    assert made["local_volumes"] == [{"name": "envoy", "kind": "memory", "mount_paths": []}]


def test_an_injected_sidecar_keeps_its_place_before_an_init_container():
    migrate, proxy = container("migrate", cpu=2), container("proxy", sidecar=True, cpu=1)
    template = {"initContainers": [migrate], "nodeSelector": {"a": "b"}}
    assert replacement(template, {"initContainers": [proxy, migrate]})["requests"]["cpu"] == 3000


def test_each_request_is_the_larger_of_the_two():
    made = replacement(
        {"containers": [container(cpu=2, memory="1Ki")]},
        {"containers": [container(cpu="900m", memory="1Mi")]},
    )
    assert made["requests"] == {"cpu": 2000, "memory": 2**20}


def test_node_selectors_are_united_and_the_template_wins():
    made = replacement({"nodeSelector": {"a": "new"}}, {"nodeSelector": {"a": "old", "b": "added"}})
    assert made["node_selector"] == {"a": "new", "b": "added"}


A, B, C = is_in("a", "1"), is_in("b", "1"), is_in("c", "1")


@pytest.mark.parametrize(
    ("template", "pod", "expected"),
    [
        pytest.param({}, requiring([A]), [[A]], id="the template has none"),
        pytest.param(requiring([A]), {}, [[A]], id="the pod has none"),
        pytest.param(
            requiring([A], [B]), requiring([A, C], [B, C]), [[A, C], [B, C]], id="narrowed"
        ),
        pytest.param(requiring([A]), requiring([B]), [[A]], id="changed"),
        pytest.param(requiring([A, B]), requiring([A]), [[A, B]], id="the template is narrower"),
        pytest.param(requiring([A]), requiring([A], [B]), [[A]], id="the pod has another term"),
        pytest.param(requiring([]), requiring([A]), [[]], id="an empty term matches nothing"),
    ],
)
def test_required_node_affinity(template, pod, expected):
    terms = replacement(template, pod)["required_node_affinity"]
    assert [term["expressions"] for term in terms] == expected


def placement(name):
    term = {"topologyKey": name, "labelSelector": {}}
    preference = {"weight": 1, "preference": {"matchExpressions": [is_in(name, "1")]}}
    return {
        "affinity": {
            "nodeAffinity": {PREFERRED: [preference]},
            "podAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": term}]},
            "podAntiAffinity": {REQUIRED: [term]},
        },
        "topologySpreadConstraints": [term],
        "schedulerName": name,
        "priorityClassName": name,
    }


@pytest.mark.parametrize(
    ("template", "expected"),
    [(placement("new"), "new"), ({"schedulerName": "default-scheduler"}, "old")],
)
def test_other_rules_are_the_templates_or_else_the_pods(template, expected):
    made = replacement(template, placement("old"))
    assert [
        made["preferred_node_affinity"][0]["term"]["expressions"][0]["key"],
        *(term["topology_key"] for term in made["pod_affinity"] + made["spread_constraints"]),
        made["scheduler_name"],
        made["priority_class_name"],
    ] == [expected] * 6


@pytest.mark.parametrize(
    ("kind", "generation", "update_revision", "is_kept"),
    [
        ("ReplicaSet", 1, None, True),
        ("ReplicaSet", 2, None, False),
        ("Deployment", 2, None, True),
        ("StatefulSet", 2, "one", True),
        ("StatefulSet", 2, "two", False),
        ("DaemonSet", 2, None, False),
    ],
)
def test_an_extra_toleration_stays_only_if_the_template_cannot_have_dropped_it(
    kind, generation, update_revision, is_kept
):
    extra = [{"key": "gpu"}, {"key": "node.kubernetes.io/not-ready"}]
    items = one_pod(
        kind=kind,
        labels={REVISION: "one"},
        templateOnly={"tolerations": [{"key": "own"}]},
        podOnly={"tolerations": extra},
        ownerStatus={"updateRevision": update_revision},
    )
    for item in items:
        item["metadata"]["generation"] = generation
    keys = [each["key"] for each in pod_in(items)["replacement"]["tolerations"]]
    assert keys == ["gpu"] * is_kept + ["node.kubernetes.io/not-ready", "own"]


def test_label_keys_are_merged_from_the_labels_that_the_replacement_will_have():
    term = {
        "topologyKey": "host",
        "matchLabelKeys": [REVISION, "absent"],
        "mismatchLabelKeys": ["v"],
    }
    items = one_pod(
        kind="StatefulSet", labels={"v": "new"}, avoid=[term], ownerStatus={"updateRevision": "two"}
    )
    labels = find(items, "Pod", "web-0")["metadata"]["labels"]
    labels |= {REVISION: "one", "v": "old", "injected": "yes"}
    pod = pod_in(items)
    assert pod["replacement_labels"] == labels | {REVISION: "two", "v": "new"}
    assert pod["replacement"]["pod_affinity"][0]["selector"] == [
        is_in("app", "web"),
        is_in(REVISION, "two"),
        is_in("v", "new", operator="NotIn"),
    ]


@pytest.mark.parametrize(
    ("strategy", "first_ordinal", "updated"),
    [("RollingUpdate", 0, [2, 3]), ("RollingUpdate", 1, [3]), ("OnDelete", 0, [0, 1, 2, 3])],
)
def test_pods_below_the_partition_come_back_as_they_are(strategy, first_ordinal, updated):
    items = one_pod(
        kind="StatefulSet",
        pods={"a1": 4},
        templateOnly={"nodeSelector": {"new": "yes"}},
        ownerSpec={
            "updateStrategy": {"type": strategy, "rollingUpdate": {"partition": 2}},
            "ordinals": {"start": first_ordinal},
        },
    )
    found = [n for n in range(4) if pod_in(items, f"web-{n}")["replacement"]["node_selector"]]
    assert found == updated


def test_a_namesake_of_the_owner_is_not_the_owner():
    items = one_pod(templateOnly={"nodeSelector": {"new": "yes"}})
    find(items, "ReplicaSet", "web")["metadata"]["uid"] = "another"
    pod = pod_in(items)
    assert pod["replacement_spec_id"] == pod["spec_id"]


def test_a_daemon_pod_returns_to_its_node_under_the_templates_affinity():
    pod = pod_in(one_pod(kind="DaemonSet", templateOnly=requiring([A])))
    assert pod["replacement_pinned_node"] == "a1"
    assert pod["replacement"]["required_node_affinity"] == [{"expressions": [A], "fields": []}]


def test_claims_come_from_the_template_and_by_ordinal():
    def mounting(**claims):
        volumes = [
            {"name": name, "persistentVolumeClaim": {"claimName": claim}}
            for name, claim in claims.items()
        ]
        return {"volumes": volumes}

    pod = pod_in(
        one_pod(
            kind="StatefulSet",
            templateOnly=mounting(shared="new"),
            podOnly=mounting(shared="old", injected="logs"),
            ownerSpec={"volumeClaimTemplates": [{"metadata": {"name": "data"}}]},
        )
    )
    assert pod["claims"] == ["logs", "old"]
    assert pod["replacement_claims"] == ["data-web-0", "logs", "new"]


def preferring(*terms):
    preferred = [{"weight": 100, "preference": {"matchExpressions": list(term)}} for term in terms]
    return {"affinity": {"nodeAffinity": {PREFERRED: preferred}}}


STEERING = [is_in("zone", "b"), {"key": "resettle.io/steered", "operator": "DoesNotExist"}]


@pytest.mark.parametrize("own", [[], [[is_in("pool", "fast")]]])
def test_a_pod_that_was_steered_is_like_one_that_was_not(own):
    plain = pod_in(one_pod(templateOnly=preferring(*own), podOnly=preferring(*own)))
    steered = pod_in(one_pod(templateOnly=preferring(*own), podOnly=preferring(*own, STEERING)))
    assert steered == plain
    assert len(steered["replacement"]["preferred_node_affinity"]) == len(own)


def test_a_pod_is_steered_until_it_is_bound_and_its_replacement_never():
    items = one_pod(podOnly=preferring(STEERING))
    del find(items, "Pod", "web-0")["spec"]["nodeName"]
    pod = pod_in(items)
    assert len(pod["spec"]["preferred_node_affinity"]) == 1
    assert pod["replacement"]["preferred_node_affinity"] == []


def test_readiness_gates_ephemeral_volumes_and_toleration_seconds_come_again():
    scratch = {"volumeClaimTemplate": {"spec": {"storageClassName": "fast"}}}
    injected = {
        "readinessGates": [{"conditionType": "target-health.elbv2.k8s.aws/web"}],
        "tolerations": [{"key": "a", "tolerationSeconds": 60}, {"key": "a"}],
        "volumes": [{"name": "scratch", "ephemeral": scratch}],
    }
    made = replacement(pod=injected)
    assert made["has_readiness_gates"]
    assert [each["seconds"] for each in made["tolerations"]] == [60, None]
    assert made["ephemeral_volumes"] == [
        {"name": "scratch", "storage_class": "fast", "storage_bytes": 0}
    ]
