"""The clusters that the query, store and report tests share, and ways to ask about them."""

import json
from datetime import UTC, datetime

from click.testing import CliRunner

from resettle.cli import main
from tests.builders import manifest, manifests, snapshot_of
from tests.groups import node_pool

ARN = "arn:aws:eks:eu-west-1:123456789012:cluster/edge"
BY_ZONE = [{"topologyKey": "zone"}]


def day(number):
    return datetime(2026, 1, number, tzinfo=UTC)


def history():
    """In prod, web is skewed, mended, and skewed twice more, while api only scales up."""
    nodes = {"a1": {}, "b1": {}, "c1": {}}
    last_nodes = nodes | {"b1": {"taints": ["retiring"], "labels": {"tier": "old"}}, "c2": {}}
    days = [
        ("prod", 2, nodes, (4, 2, 0), 1),
        ("prod", 3, nodes, (2, 2, 2), 2),
        ("prod", 4, nodes, (4, 1, 1), 3),
        ("prod", 5, last_nodes, (5, 1, 0), 3),
        (ARN, 3, nodes, (1, 1, 1), 1),
    ]
    for cluster, number, given_nodes, web, api in days:
        workloads = {
            "web": {
                "kind": "Deployment",
                "pods": dict(zip(nodes, web, strict=True)),
                "spread": BY_ZONE,
            },
            "api": {"pods": {"c1": api}, "namespace": "bank"},
        }
        yield snapshot_of(manifests(given_nodes, workloads), cluster, day(number))


def shop():
    """One cluster with something for each view and recipe to say."""
    nodes = {"a1": {"taints": ["retiring"]}, "a2": {}, "b1": {"cpu": 2}, "c1": {"cpu": 4}}
    workloads = {
        "web": {"kind": "Deployment", "pods": {"a2": 3, "b1": 1}, "spread": BY_ZONE},
        "cart": {"pods": {"a1": 1, "a2": 1}, "budget": {"maxUnavailable": 0}},
        "db": {
            "pods": {"b1": 2},
            "cpu": "900m",
            "namespace": "bank",
            "budget": {"minAvailable": 1},
        },
        "logs": {"kind": "DaemonSet", "pods": {"c1": 1}},
        "gpu": {"pending": 1, "require": {"accelerator": ["big"]}},
        "huge": {"pending": 2, "cpu": 9},
        "idle": {},
    }
    second_budget = manifest(
        "policy/v1",
        "PodDisruptionBudget",
        "db-again",
        "bank",
        spec={"selector": {"matchLabels": {"app": "db"}}, "maxUnavailable": 1},
        status={
            "observedGeneration": 1,
            "expectedPods": 2,
            "desiredHealthy": 1,
            "disruptionsAllowed": 1,
        },
    )
    return snapshot_of(
        manifests(nodes, workloads, [second_budget, node_pool("batch", replicas=0)]),
        "shop",
        captured="all",
    )


def tangled():
    """Nodes and workloads in which one move ends several findings, and one finding needs two."""
    workloads = {
        "web": {"pods": {"a1": 3}, "spread": BY_ZONE},
        "dns": {"pods": {"b1": 2, "t1": 1}, "avoid": [{"topologyKey": "host"}], "spread": BY_ZONE},
        "api": {"pods": {"t1": 1, "a1": 1}, "require": {"zone": ["a", "b"]}},
    }
    return {"a1": {}, "b1": {}, "c1": {}, "t1": {"taints": ["old"], "zone": "c"}}, workloads


def run(*arguments, code=0, stdin=None):
    result = CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def query(*arguments):
    """The rows, as tuples."""
    rows = json.loads(run("query", *arguments, "--format", "json").stdout)
    return [tuple(row.values()) for row in rows]


def rows(frame):
    """A frame of one snapshot, without the columns that say which."""
    return frame.drop("cluster", "taken_at", strict=False).rows()
