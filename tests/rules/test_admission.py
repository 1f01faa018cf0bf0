"""Pod Security and LimitRanges, where tests/differential cannot ask the API server."""

import pytest

from tests.builders import find, manifest, snapshot_of
from tests.planning.plans import TAINTS, plan_of
from tests.rules.leaving import leaving, outcome

ENFORCE = "pod-security.kubernetes.io/enforce"
CONFINED = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
STRICT = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
RESTRICTED = {"spec": {"securityContext": CONFINED}, "container": {"securityContext": STRICT}}


def under(level, pinned=None, **given):
    items = leaving(**given)
    labels = {ENFORCE: level} | ({f"{ENFORCE}-version": pinned} if pinned else {})
    find(items, "Namespace", "shop")["metadata"]["labels"] = labels
    return items


def limit_range(name="small", **limit):
    return manifest(
        "v1", "LimitRange", name, "shop", spec={"limits": [{"type": "Container"} | limit]}
    )


def test_only_what_the_level_forbids_stays():
    assert outcome(under("baseline")) == outcome(under("restricted", **RESTRICTED)) == "moves"
    assert outcome(under("restricted")).startswith("no-place: its replacement could not be created")
    assert "level restricted" in outcome(under("a typo"))


@pytest.mark.parametrize(
    "context", [{"privileged": True}, {"windowsOptions": {"hostProcess": True}}]
)
def test_a_privileged_container_is_below_the_baseline(context):
    given = {"container": {"securityContext": context}}
    assert "a privileged container" in outcome(under("baseline", **given))
    assert outcome(under("privileged", **given)) == "moves"


@pytest.mark.parametrize(
    ("version", "pinned", "moves"),
    [("v1.35.0", None, True), ("v1.35.0", "v1.34", False), ("v1.34.2", "v1.35", False)],
)
def test_root_in_a_user_namespace_is_allowed_from_1_35(version, pinned, moves):
    spec = {"hostUsers": False, "securityContext": CONFINED | {"runAsNonRoot": False}}
    items = under("restricted", pinned, version=version, **RESTRICTED | {"spec": spec})
    assert (outcome(items) == "moves") == moves


def test_what_a_webhook_gave_the_pod_counts_for_and_against_it():
    container = {"name": "app", "image": "example.test/app:1", "securityContext": STRICT}
    mended = {"securityContext": CONFINED, "containers": [container]}
    items = under("restricted", podOnly=mended)
    assert outcome(items) == "moves"
    find(items, "ReplicaSet", "web")["metadata"]["generation"] = 2  # it may have been edited out
    assert "no runAsNonRoot" in outcome(items)

    proxy = {"name": "proxy-init", "securityContext": {"capabilities": {"add": ["NET_ADMIN"]}}}
    assert "added capabilities" in outcome(under("baseline", podOnly={"initContainers": [proxy]}))


def test_a_mended_template_frees_its_old_pod():
    items = under("baseline", podOnly={"hostPID": True})
    assert "a host namespace" in outcome(items)
    find(items, "ReplicaSet", "web")["metadata"]["generation"] = 2
    assert outcome(items) == "moves"


def test_a_snapshot_holds_no_value_that_pod_security_read():
    probe = {
        "httpGet": {"host": "private-host", "path": "/private"},
        "exec": {"command": ["private"]},
    }
    context = {"seLinuxOptions": {"user": "private"}, "capabilities": {"add": ["private"]}}
    items = leaving(
        container={"livenessProbe": probe, "securityContext": context},
        spec={"securityContext": {"sysctls": [{"name": "private", "value": "private"}]}},
        annotations={"container.apparmor.security.beta.kubernetes.io/app": "private"},
    )
    text = str([table.to_pylist() for table in snapshot_of(items).tables.values()])
    assert "an unsafe sysctl" in text
    assert "private" not in text


def test_a_default_request_must_fit():
    given = {"container": {"resources": {}}, "nodes": {"b1": {"cpu": 1}}}
    assert outcome(leaving([limit_range(defaultRequest={"cpu": 1})], **given)) == "moves"
    assert outcome(leaving([limit_range(defaultRequest={"cpu": 2})], **given)).startswith(
        "no-place"
    )


def test_of_two_limit_ranges_either_may_give_the_default():
    def beside_a_default_of_two(cpu):
        ranges = [limit_range("a", default={"cpu": 2}), limit_range("b", default={"cpu": cpu})]
        return outcome(leaving(ranges, cpu="1500m"))

    assert beside_a_default_of_two(3) == "moves"
    assert "LimitRange b give container app a cpu limit below" in beside_a_default_of_two(1)


def test_an_injected_container_is_held_to_the_limit_range():
    sidecar = {"name": "proxy", "resources": {"limits": {"memory": "2Gi"}}}
    items = leaving([limit_range(max={"memory": "1Gi"})], podOnly={"initContainers": [sidecar]})
    assert "container proxy, whose memory limit must be at most 1024Mi" in outcome(items)


def test_limit_ranges_that_were_not_captured_are_not_verified():
    assert any(
        "No LimitRange" in each for each in plan_of(leaving(), TAINTS, captured=()).unverified
    )
    assert plan_of(leaving(), TAINTS).unverified == ()
