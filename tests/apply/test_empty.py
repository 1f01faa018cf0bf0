"""What apply calls empty, and what it leaves closed when it is cut short."""

import signal

from tests import builders
from tests.apply.stage import on_a1, with_hashes
from tests.apply.test_cordon import NODES, PACK, closed, role  # noqa: F401
from tests.planning.test_empty import volume
from tests.support.processes import wait_for

DISK = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}}


def test_a_node_is_labelled_only_once_the_volume_that_came_in_review_has_gone(stage, role):  # noqa: F811
    stage.cluster.load(builders.manifests(NODES, {"web": {"pods": {"a1": 1, "b1": 1}}}))
    stage.plan(options=["--drain=a1", "--drain=a2", "--until-empty"])
    stage.cluster.create(volume("data", builders.HOST, "a1", **DISK))

    assert "shop/pvc/data keeps a1 in use" in stage.apply().stdout
    assert (stage.states, stage.labelled) == ({"a1": "stuck", "a2": "empty"}, {"a2"})
    assert (stage.evicted, stage.receipt.status) == (["web-0"], "deferred")

    stage.cluster.patch("PersistentVolume", None, "data", {"spec": {"claimRef": None}})
    stage.apply()
    assert (stage.labelled, stage.receipt.status) == ({"a1", "a2"}, "applied")


def test_a_signal_opens_no_node_while_a_replacement_is_on_its_way(stage, role):  # noqa: F811
    workloads = {"db": on_a1(2, kind="StatefulSet"), "pet": {"kind": "Pod", "pods": {"b1": 1}}}
    stage.cluster.load(with_hashes(builders.manifests(NODES, workloads)))
    stage.plan(PACK)
    stage.cluster.kubelets.termination_seconds, usual = (
        3,
        stage.cluster.kubelets.termination_seconds,
    )
    try:
        process = stage.start()
        wait_for(lambda: stage.evicted, "an eviction")
        process.send_signal(signal.SIGTERM)
        process.communicate(timeout=60)
    finally:
        stage.cluster.kubelets.termination_seconds = usual
    assert closed(stage) == dict.fromkeys(["a1", "a2"], (True, "emptying"))

    stage.apply()
    assert (sorted(stage.evicted), stage.labelled) == (["db-0", "db-1"], {"a1", "a2"})
