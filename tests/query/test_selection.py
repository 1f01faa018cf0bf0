"""Single points of failure, and the nodes and namespaces that arguments mean."""

import json

import pytest

from resettle.check.notices import read_notices
from resettle.check.selection import chosen_nodes
from resettle.errors import InputError
from resettle.snapshot.folder import write_snapshot
from resettle.sql.database import Database
from tests.builders import ZONE, find, manifests, policy_of, reference, snapshot_of
from tests.query.fleet import run

NODES = {
    "a1": {"zone": "eu-west-1a", "labels": {"pool": "web"}},
    "a2": {"zone": "eu-west-1a", "labels": {"pool": "web"}},
    "b1": {"zone": "eu-west-1b", "labels": {"pool": "batch"}},
    "c1": {"zone": "eu-west-1c", "labels": {"pool": "web"}, "ready": False},
}
WORKLOADS = {
    "dns": {"pods": {"a1": 2}, "namespace": "kube-system"},
    "db": {"kind": "StatefulSet", "pods": {"a1": 1, "a2": 1}, "zonalDisk": True},
    "ruled": {"pods": {"a1": 2}, "spread": [{"topologyKey": "zone"}]},
    "by-host": {"pods": {"a1": 3, "a2": 1}, "spread": [{"topologyKey": "host"}]},
    "apart": {"pods": {"a1": 1, "b1": 1}},
    "lone": {"pods": {"a1": 1}},
    "job": {"kind": "Job", "pods": {"a1": 2}},
    "no-other-node": {"pods": {"b1": 2}, "require": {"pool": ["batch"]}},
    "no-other-zone": {"pods": {"a1": 1, "a2": 1}, "require": {"pool": ["web"]}},
}


@pytest.fixture(scope="module")
def database():
    policy = policy_of({"RemovePodsViolatingTopologySpreadConstraint": {}})
    return Database(snapshot_of(manifests(NODES, WORKLOADS)), policy)


def test_single_points_of_failure(database):
    asked = "SELECT workload, scope, domain, has_claims, is_covered FROM single_points_of_failure"
    assert database.sql(asked).fetchall() == [
        ("ReplicaSet/dns", "node", "a1", False, False),
        ("ReplicaSet/by-host", "zone", "eu-west-1a", False, False),
        ("ReplicaSet/ruled", "node", "a1", False, True),
        ("StatefulSet/db", "zone", "eu-west-1a", True, False),
    ]


def test_an_operators_deployments_are_no_replicas_of_each_other():
    counts = {"api": {"a1": 1}, "cache": {"a1": 1}, "dns": {"a2": 2}, "web": {"a1": 1, "b1": 1}}
    items = manifests(
        NODES, {name: {"kind": "Deployment", "pods": on} for name, on in counts.items()}
    )
    for name, operator in zip(counts, ("lone", "lone", "both", "both"), strict=True):
        owner = reference("Operator", operator, api_version="example.com/v1")
        find(items, "Deployment", name)["metadata"]["ownerReferences"] = [owner]
    asked = "SELECT workload, domain, pods FROM single_points_of_failure"
    found = Database(snapshot_of(items), policy_of({})).sql(asked).fetchall()
    assert found == [("Operator/both", "a2", 2)]


def test_the_notice_names_what_no_rule_covers(database):
    on_a_node, in_a_zone, remedy = read_notices(database)
    assert on_a_node.endswith("covers that: kube-system/ReplicaSet/dns.")
    assert in_a_zone.startswith("2 workloads have every replica in one zone")
    assert "extends: recommended" in remedy
    assert len(read_notices(database, {"kube-system"})) == 2
    assert read_notices(database, {"bank"}) == ()


def test_a_notice_does_not_advise_the_policy_that_is_in_force(folder_of):
    folder = folder_of(NODES, {"db": {"kind": "Postgres", "pods": {"a1": 2}}})
    said = run("check", folder, "--policy", "recommended").stderr
    assert "topologySpreadConstraints of their own" in said
    assert "recommended" not in said


def test_a_notice_is_no_finding(folder_of):
    folder = folder_of(NODES, {"dns": WORKLOADS["dns"]})
    result = run("check", folder, "--format", "json", "--fail-on-findings", "--policy=hard-rules")
    assert json.loads(result.stdout) == []
    assert "notice: 1 workload has every replica on one node" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "nodes"),
    [
        (["b1", "a1", "b1"], ("a1", "b1")),
        ([f"pool=web,{ZONE} notin (eu-west-1c)", "b1"], ("a1", "a2", "b1")),
        (["pool"], ("a1", "a2", "b1", "c1")),
    ],
)
def test_nodes_by_name_or_selector(database, arguments, nodes):
    assert chosen_nodes(database, arguments, "--lose") == nodes


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("b11", "there is no node 'b11'; did you mean b1?"),
        ("zone=b", f"there is no node label 'zone'; did you mean {ZONE}?"),
        (f"{ZONE}=b", "matches no node; did you mean eu-west-1b?"),
        (f"pool=batch,{ZONE}=eu-west-1a", "matches no node"),
        ("pool=(", "expected a label selector"),
        ("", "there is no node ''"),
    ],
)
def test_what_means_no_node_is_an_error(database, argument, message):
    with pytest.raises(InputError, match=r"^--lose: ") as raised:
        chosen_nodes(database, [argument], "--lose")
    assert message in str(raised.value)


def test_check_takes_namespaces(tmp_path):
    skewed = WORKLOADS["ruled"]
    items = manifests(NODES, {"web": skewed, "api": skewed | {"namespace": "bank"}})
    find(items, "Namespace", "bank")["metadata"]["labels"] = {"team": "money"}
    write_snapshot(snapshot_of(items), tmp_path / "s")

    def found(*options):
        printed = run("check", tmp_path / "s", "--format", "json", *options).stdout
        return [row["namespace"] for row in json.loads(printed) if row["is_hard"]]

    assert found("-n", "shop") == ["shop"]
    assert found("-n", "shop", "-n", "bank", "--namespace-selector", "team=money") == ["bank"]
    assert found("-n", "kube-system", "--fail-on-findings") == []
    assert "did you mean shop?" in run("check", tmp_path / "s", "-n", "shpo", code=2).stderr
    refused = run("check", tmp_path / "s", "--namespace-selector", "team=mony", code=2)
    assert "did you mean money?" in refused.stderr
