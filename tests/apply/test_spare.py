"""Apply asks whether the cluster can do without a node: before it closes one, and at the end."""

from tests import builders
from tests.apply.stage import on_a1
from tests.apply.test_cordon import closed, cordons, role, set_cordon  # noqa: F401

NODES = {"a1": {}, "b1": {}}
TAINT = {"key": "system", "effect": "NoSchedule"}


def test_a_node_that_the_load_came_to_need_meanwhile_is_opened_again(stage, role):  # noqa: F811
    workloads = {"web": on_a1(), "pet": {"kind": "Pod", "pods": {"b1": 1}}}
    stage.prepare(workloads, NODES, {"ConsolidateNodes": {"headroomPercent": 20}})
    big = {"kind": "Pod", "pods": {"b1": 1}, "cpu": 7}
    stage.on_eviction(lambda: stage.cluster.load(builders.pods("big", big)))
    assert "a1 can no longer be spared" in stage.apply().stderr
    assert (stage.evicted, cordons(stage)) == (["web-0"], {"a1": ("lifted", "node-stays")})
    assert (closed(stage), stage.labelled) == ({}, set())


def test_a_drain_neither_closes_nor_labels_the_last_open_node(stage, role):  # noqa: F811
    stage.cluster.load(builders.manifests(NODES, {"web": {"pods": {"a1": 1, "b1": 1}}}))
    stage.plan(options=["--drain=a1", "--until-empty"])
    set_cordon(stage, "b1", True)
    assert "no other node is open" in stage.apply(exits=1).stderr
    assert (stage.receipt.reason, closed(stage).keys()) == ("last-open-node", {"b1"})

    set_cordon(stage, "b1", None)
    stage.apply()
    assert (stage.evicted, stage.labelled) == (["web-0"], {"a1"})

    (stage.folder / "receipt.json").unlink()
    stage.cluster.patch("Node", None, "b1", {"spec": {"taints": [TAINT]}})
    stage.apply(exits=1)
    assert (stage.receipt.reason, stage.labelled) == ("last-open-node", set())
