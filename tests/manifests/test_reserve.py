"""The reserve, on snapshots. tests/differential/reserve.py tries it under the real autoscalers."""

import copy
import json
import re

import pytest
import yaml

from resettle import api
from resettle.snapshot.folder import write_snapshot
from tests.builders import HOST, ZONE, manifests, policy_document, reference, snapshot_of
from tests.groups import POOL, in_group, in_pool, node_pool, scaling_group, status
from tests.query.fleet import run
from tests.support.processes import wait_for

TYPE = "karpenter.sh/capacity-type"
NODES = {f"{zone}{number}": in_pool("main") for zone in "abc" for number in (1, 2)}
MAIN = node_pool("main", zones="abc")


def packed(nodes=NODES):
    """Each node holds a pod of 5 cpu and three of 1."""
    return {
        "large": {"pods": dict.fromkeys(nodes, 1), "cpu": 5},
        "web": {"pods": dict.fromkeys(nodes, 3), "cpu": 1},
    }


class Advice:
    def __init__(self, folder, items, *arguments):
        self.snapshot, out = folder / "snapshot", folder / "advice"
        write_snapshot(snapshot_of(items), self.snapshot)
        self.printed = run("advise", self.snapshot, "--reserve", *arguments, "--out", out).stdout
        self.readme, file = (out / "README.md").read_text(), out / "reserve.yaml"
        self.text = file.read_text() if file.exists() else None
        self.objects = list(yaml.safe_load_all(self.text or ""))
        self.deployments = [each for each in self.objects if each["kind"] == "Deployment"]

    def specs(self):
        return [each["spec"]["template"]["spec"] for each in self.deployments]

    def replicas(self, word=""):
        return sum(d["spec"]["replicas"] for d in self.deployments if word in d["metadata"]["name"])

    def at_rest(self):
        """Its objects, with their pods on as few new nodes of 8 cpu as will hold them."""
        made, free = copy.deepcopy(self.objects), {}
        for deployment in self.deployments:
            name, namespace = (deployment["metadata"][key] for key in ("name", "namespace"))
            meta = {
                "namespace": namespace,
                "ownerReferences": [reference("Deployment", name, namespace)],
            }
            next(m for m in made if m["metadata"]["name"] == name)["metadata"]["uid"] = meta[
                "ownerReferences"
            ][0]["uid"]
            spec = deployment["spec"]["template"]["spec"]
            zone = spec["nodeSelector"][ZONE]
            cpu = int(spec["containers"][0]["resources"]["requests"]["cpu"].rstrip("m"))
            for index in range(deployment["spec"]["replicas"]):
                fitting = (node for node in free if node[0] == zone and free[node] >= cpu)
                node = next(fitting, f"{zone}-new-{len(free)}")
                free[node] = free.get(node, 8000) - cpu
                pod = {"metadata": meta | {"name": f"{name}-{index}", "uid": f"{name}-{index}"}}
                pod |= {"spec": spec | {"nodeName": node}, "status": {"phase": "Running"}}
                made.append({"apiVersion": "v1", "kind": "Pod", **pod})
        nodes = manifests({node: in_pool("main") for node in free})
        return made + [each for each in nodes if each["kind"] == "Node"]


@pytest.fixture
def advise(tmp_path, monkeypatch):
    """These pods are much alike, so a few orders of arrival tell as much as all."""
    monkeypatch.setattr("resettle.advise.reserve.arrivals._MOST_ORDERS", 5)

    def ask(nodes, workloads, objects, *arguments, more=()):
        items = [*manifests(nodes, workloads, objects), *more]
        return Advice(tmp_path, items, *(arguments or ["zone"]))

    return ask


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    prices = {"prices": [{"nodeSelector": f"{POOL}=main", "hourly": 0.5}]}
    policy = folder / "policy.yaml"
    policy.write_text(json.dumps(policy_document({"RemoveFailedPods": {}}, resettle=prices)))
    return Advice(folder, manifests(NODES, packed(), [MAIN]), "zone", "--policy", policy)


def stranded(advice):
    cluster = api.open(advice.snapshot)
    rows = cluster.simulate(lose_each="zone", no_new_nodes=True)
    return rows["pending"].sum(), cluster.sql(
        "SELECT rule FROM findings WHERE rule ^@ 'Reserve'"
    ).rows()


def test_it_takes_a_node_a_zone_and_keeps_the_large_pods_room_longest(first):
    assert "Nodes: 6 today, 9 then, 1,095.00 more a month; the lower bound is 9." in first.printed
    assert "| Lower bound | 9 | 3,285.00 |" in first.readme
    assert "minSize" not in first.readme
    values = {each["metadata"]["name"]: each.get("value") for each in first.objects}
    ranks = {
        spec["containers"][0]["resources"]["requests"]["cpu"]: values[spec["priorityClassName"]]
        for spec in first.specs()
    }
    assert ranks == {"5000m": -1, "2400m": -9}
    assert first.replicas("large") == 3
    assert {spec["nodeSelector"][ZONE] for spec in first.specs()} == {*"abc"}


def test_a_second_run_changes_nothing_and_a_pod_less_changes_nothing_either(first, advise):
    second = advise(NODES, packed(), [MAIN], more=first.at_rest())
    assert second.text == first.text
    assert "no change" in second.printed
    assert stranded(second) == (0, [])
    drain = ("--drain", "a-new-0", "--out", second.snapshot.with_name("plan"))
    assert "will not be emptied" not in run("plan", second.snapshot, *drain).stdout
    fewer = packed()
    fewer["web"]["pods"]["a1"] = 2
    assert advise(NODES, fewer, [MAIN], more=first.at_rest()).text == first.text


def test_a_reserve_that_is_outgrown_is_found_and_enlarged(first, advise):
    nodes = NODES | {"a3": in_pool("main")}
    grown = advise(nodes, packed(nodes), [MAIN], more=first.at_rest())
    assert stranded(grown)[1] == [("ReserveTooSmall",)]
    printed = run("check", grown.snapshot, "--details", "--fail-on-findings", code=3).stdout
    assert f"losing {ZONE}=a would leave at least 2 pods" in " ".join(printed.split())
    run("plan", grown.snapshot, "--out", plan := grown.snapshot.with_name("plan"))
    assert "the reserve is too small" in (plan / "README.md").read_text().lower()
    assert grown.replicas("large") == 4
    assert "10 today, 11 then" in grown.printed


def test_what_is_no_longer_needed_is_scaled_to_zero(first, advise):
    small = {"web": packed()["web"]}
    shrunk = advise(NODES, small, [MAIN], more=first.at_rest())
    names = [{each["metadata"]["name"] for each in one.deployments} for one in (first, shrunk)]
    assert names[0] <= names[1]
    assert shrunk.replicas("large") == 0
    assert shrunk.replicas("side") > 0


def test_the_api_server_takes_it_and_the_scheduler_spares_the_large_placeholder(first, cluster):
    """The namespace enforces Pod Security `restricted`."""
    nodes = NODES | {f"{zone}3": {} for zone in "abc"}
    cluster.load(manifests(nodes, packed()))
    for each in first.objects:
        cluster.create(each)

    def bound(word):
        pods = [pod for pod in cluster.items("Pod") if word in pod["metadata"]["name"]]
        return sum(pod["spec"].get("nodeName", "a")[0] != "a" for pod in pods)

    held = first.replicas("zone-b") + first.replicas("zone-c")
    wait_for(lambda: bound("zone-") == held, "the placeholders")
    for name in ("a1", "a2", "a3"):
        cluster.patch("Node", None, name, {"spec": {"unschedulable": True}})
    for workload, count in (("web", 18), ("large", 6)):  # the small pods come first
        for index in range(count // 3):
            cluster.delete("Pod", "shop", f"{workload}-{index}")
        wait_for(lambda: bound(workload) - bound(f"-{workload}-") == count, workload)  # noqa: B023


def test_the_scheduler_keeps_fillers_to_under_half_a_node_and_off_a_sides(advise, cluster):
    """Cluster Autoscaler can then remove a node that fillers took before its block came."""
    workloads = packed()
    workloads["web"]["pods"] = dict.fromkeys(NODES, 2)
    advice = advise(NODES, workloads, [MAIN])
    cluster.load(manifests({"a8": {}, "a9": {}}))
    for each in advice.objects:
        if each["kind"] != "Deployment":
            cluster.create(each)

    def landed(role, replicas):
        named = {each["metadata"]["name"]: each for each in advice.deployments}
        (name,) = [each for each in named if re.fullmatch(f"zone-a.*-{role}", each)]
        cluster.create(named[name] | {"spec": named[name]["spec"] | {"replicas": replicas}})

        def tried():
            pods = [pod for pod in cluster.items("Pod") if name in pod["metadata"]["name"]]
            return sum(bool(pod["status"].get("conditions")) for pod in pods) == replicas and pods

        return sum("nodeName" in pod["spec"] for pod in wait_for(tried, name))

    assert (landed("side", 1), landed("small", 9)) == (1, 7)


def test_the_last_room_of_each_zone_goes_in_steps_where_pods_are_tied_to_it(advise):
    """Without the steps, the free pods could use up one zone before the tied ones arrive."""
    nodes = {f"{zone}{number}": in_pool("main") for zone in "abc" for number in range(6)}
    spread = [{"topologyKey": "zone", "nodeTaintsPolicy": "Honor"}]
    free = {"pods": dict.fromkeys(nodes, 4), "cpu": 1}
    advice = advise(nodes, {"free": free, "tied": free | {"spread": spread}}, [MAIN])
    for zone in "abc":
        own = [each for each in advice.specs() if each["nodeSelector"][ZONE] == zone]
        assert sorted({each["priorityClassName"][-1] for each in own}) == [*"1234"]
    assert "Every pod comes back, whichever zone is lost." in advice.readme
    assert "18 today, 30 then; the lower bound is 27" in advice.printed  # with slack for the ties
    untied = advise(nodes, {"free": free, "other": free}, [MAIN])
    assert "18 today, 27 then" in untied.printed and not untied.replicas("last")


def test_among_nodes_of_two_sizes_the_shapes_follow_the_larger(advise):
    """Most of the cpu is on small nodes, but only until the reserve has added its own."""
    nodes = {f"{zone}{number}": in_pool("main", cpu=4) for zone in "abc" for number in range(3)}
    workloads = {
        "web": {"pods": dict.fromkeys(nodes, 4) | {"a8": 8, "b8": 8, "c8": 8}, "cpu": 1},
    }
    nodes |= {f"{zone}8": in_pool("main") for zone in "abc"}
    advice = advise(nodes, workloads, [MAIN])
    assert advice.replicas("node-11") >= 3 and "2400m" in advice.text


def test_each_size_of_large_pod_has_a_rank_of_its_own(advise):
    """Or the lean pod could take the place of the one that needs the memory."""
    workloads = packed()
    workloads["large"] |= {"pods": dict.fromkeys(("a1", "b1", "c1"), 1), "memory": "1Gi"}
    workloads["wide"] = {"pods": dict.fromkeys(("a2", "b2", "c2"), 1), "cpu": 5, "memory": "46Gi"}
    ranks = {
        spec["containers"][0]["resources"]["requests"]["memory"]: spec["priorityClassName"][-1]
        for spec in advise(NODES, workloads, [MAIN]).specs()
    }
    assert (ranks["47104Mi"], ranks["1024Mi"]) == ("9", "8")


def test_a_node_among_many_gaps_is_held_without_filling_them(advise):
    """No gap has room for the pod of 2.5 cpu, and together they have twenty times as much."""
    nodes = {f"a{number}": in_pool("main") for number in range(25)}
    workloads = {
        "stay": {"kind": "DaemonSet", "pods": dict.fromkeys(nodes, 1), "cpu": "100m"},
        "fixed": {"kind": "Pod", "pods": dict.fromkeys(nodes.keys() - {"a0"}, 1), "cpu": "5900m"},
        "lone": {"kind": "Pod", "pods": {"a0": 1}, "cpu": 5},
        "web": {"pods": {"a0": 1}, "cpu": "2500m"},
    }
    advice = advise(nodes, workloads, [node_pool("main", "a")], "node")
    assert "25 today, 26 then" in advice.printed
    assert advice.replicas("node-11") == 1 and advice.replicas() <= 8


def test_with_time_for_few_orders_it_adds_spare_nodes(advise, monkeypatch):
    monkeypatch.setattr("resettle.advise.reserve.arrivals._PODS_PLAYED", 1)
    nodes = {f"{zone}{number}": in_pool("main") for zone in "abc" for number in range(12)}
    advice = advise(nodes, {"web": {"pods": dict.fromkeys(nodes, 4), "cpu": 2}}, [MAIN])
    assert "36 today, 56 then; the lower bound is 54" in advice.printed
    assert "arriving in 1 order." in advice.readme


def test_placeholders_suit_the_pool_and_what_cannot_come_back_is_said(advise):
    gpu = in_pool("gpu", taints=["gpu"])
    tolerant = {
        "tolerations": [{"key": "gpu", "operator": "Exists"}],
        "nodeSelector": {POOL: "gpu"},
    }
    workloads = packed() | {
        "train": {"pods": {"a9": 1}, "cpu": 7, "spec": tolerant},
        "db": {"kind": "StatefulSet", "pods": {"b1": 1}, "zonalDisk": True, "cpu": 0},
        "even": {
            "pods": {"a1": 2, "b1": 2, "c1": 2},
            "cpu": 0,
            "spread": [{"topologyKey": "zone"}],
        },
        "meek": {"pods": {"c1": 1}, "cpu": 0, "memory": "60Gi", "spec": {"priority": -100}},
    }
    pools = [node_pool("main", "abc", limits={"cpu": "64"}), node_pool("gpu", taints=["gpu"])]
    advice = advise(NODES | {"a9": gpu}, workloads, pools)
    own = [each for each in advice.specs() if "tolerations" in each]
    assert own
    for spec in own:
        assert spec["nodeSelector"] == {POOL: "gpu", ZONE: "b"}
        assert spec["tolerations"] == [{"key": "gpu", "operator": "Equal", "effect": "NoSchedule"}]
    for cause in ("its volume", "hard spread", "would have to exceed its limit of 64 cpu"):
        assert cause in advice.readme
    assert "7 today, 10 then" in advice.printed


def test_a_pod_that_cannot_preempt_gets_no_placeholder(advise):
    meek = {"meek": {"pods": dict.fromkeys(NODES, 1), "cpu": 7, "spec": {"priority": -100}}}
    advice = advise(NODES, meek, [MAIN])
    assert advice.deployments == []
    assert "it cannot preempt a placeholder" in advice.readme


def test_replicas_that_keep_apart_get_nodes_of_their_own(advise):
    apart = {"apart": {"pods": dict.fromkeys(NODES, 1), "avoid": [{"topologyKey": "host"}]}}
    advice = advise(NODES, apart, [MAIN])
    assert "Every pod comes back" in advice.readme
    assert "6 today, 9 then" in advice.printed
    assert HOST in advice.text


def test_for_one_namespace_it_is_smaller_and_says_who_could_take_it(advise):
    workloads = packed()
    workloads["web"]["namespace"] = "bank"
    advice = advise(NODES, workloads, [MAIN], "zone", "-n", "bank")
    assert advice.replicas("large") == 0
    assert "reserve-namespaces: bank" in advice.text
    assert "could take this room first" in advice.readme
    assert "those of shop" in advice.readme


def test_for_a_node_they_are_not_pinned(advise):
    advice = advise(NODES, packed(), [MAIN], "node")
    assert "6 today, 7 then; the lower bound is 7" in advice.printed
    assert "nodeSelector" not in advice.text and "nodeAffinity" not in advice.text


def test_for_the_capacity_type_only_spot_is_lost(advise):
    kinds = {"a1": "spot", "b1": "spot", "c1": "on-demand", "c2": "on-demand", "c3": "on-demand"}
    nodes = {name: in_pool("main", labels={TYPE: kind}) for name, kind in kinds.items()}
    advice = advise(nodes, packed(nodes), [MAIN], TYPE)
    assert "5 today, 7 then" in advice.printed
    assert [spec["nodeSelector"] for spec in advice.specs()] == [{TYPE: "on-demand"}] * 2


def test_cluster_autoscaler_gets_minimum_sizes_and_an_empty_group_is_used(advise):
    nodes = {f"{zone}{number}": in_group(f"web-{zone}") for zone in "ab" for number in (1, 2)}
    sizes = {scaling_group(f"web-{zone}"): (0, 2 * (zone != "c"), 9) for zone in "abc"}
    advice = advise(nodes, {"web": {"pods": dict.fromkeys(nodes, 8), "cpu": 1}}, [status(sizes)])
    assert "4 today, 6 then" in advice.printed
    assert "is taken to be like" in advice.readme
    assert f"| `{scaling_group('web-c')}` | 2 |" in advice.readme


def test_with_no_autoscaler_it_names_the_nodes_to_add(advise):
    nodes = {name: {} for name in NODES}
    workloads = {"web": {"pods": dict.fromkeys(nodes, 8), "cpu": 1}}
    advice = advise(nodes, workloads, [])
    assert advice.text is None
    assert "Add 3 nodes instead" in advice.printed
    assert "| 1 | b | 8 | 64 | **You**, like `b1` |" in advice.readme
    roomy = advise(nodes, {"web": {"pods": dict.fromkeys(nodes, 5), "cpu": 1}}, [])
    assert "No node needs adding" in roomy.printed


def test_the_lower_bound_knows_that_pods_cannot_be_split(advise):
    """By their totals, three more nodes in each zone would do."""
    nodes = {f"{zone}{number}": in_pool("main") for zone in "ab" for number in range(6)}
    workloads = {name: {"pods": dict.fromkeys(nodes, 1), "cpu": 3} for name in ("web", "api")}
    advice = advise(nodes, workloads, [node_pool("main")])
    assert "12 today, 24 then; the lower bound is 24" in advice.printed


def test_room_that_no_failure_needs_is_not_held(advise):
    nodes = {f"{zone}{number}": in_pool("main") for zone in "abc" for number in range(4)}
    workloads = {
        "web": {"pods": dict.fromkeys(nodes.keys() - {"a0"}, 1), "cpu": "500m"},
        "whole": {"pods": {"a0": 1}, "cpu": 8},
    }
    advice = advise(nodes, workloads, [MAIN])
    assert "12 today, 13 then" in advice.printed
    assert advice.replicas() <= 6


def test_a_cluster_in_one_zone_needs_another(advise):
    web = {"web": {"pods": {"a1": 7, "a2": 7}, "cpu": 1}}
    assert "| 2 | another |" in advise({"a1": {}, "a2": {}}, web, []).readme
    pooled = advise(dict.fromkeys(("a1", "a2"), in_pool("main")), web, [node_pool("main", "a")])
    assert "add nodes in another domain" in pooled.readme


def test_from_python_and_a_label_that_is_not_there(first, tmp_path):
    frame = api.open(first.snapshot).reserve("zone", out=tmp_path / "advice")
    assert frame.select("nodes", "least_nodes", "hourly").rows() == [(9, 9, None)]
    assert (tmp_path / "advice/reserve.yaml").read_text() == first.text
    refused = run("advise", first.snapshot, "--reserve", "rack", "--out", tmp_path / "x", code=2)
    assert "--reserve: there is no node label 'rack'" in refused.output
