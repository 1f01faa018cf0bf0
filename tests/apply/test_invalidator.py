"""A verdict dies with the state that it rested on, and with nothing else."""

import copy
import itertools
import json
import threading

import pytest

from resettle.apply import verdicts
from resettle.apply.executors import Attempt
from resettle.apply.invalidator import Invalidator
from resettle.planfile.document import Move
from tests import builders
from tests.apply.stage import READY, on_a1

NODES = {"a1": {}, "b1": {"cpu": 4}, "c1": {}}
WEB = {"kind": "Deployment", "pods": {"a1": 1, "c1": 1}, "cpu": 2}
UNREADY = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
CORDONED = {"spec": {"unschedulable": True}}
GPU = {"container": {"resources": {"requests": {"example.test/gpu": "1"}}}}
SPREAD = {"spread": [{"topologyKey": "zone"}]}


def pod(node, name="new", **given):
    return next(builders.pods(name, {"pods": {node: 1}} | given))


def change(kind, name, **parts):
    return {"kind": kind, "metadata": {"name": name}, **parts}


@pytest.mark.parametrize(
    ("rules", "event", "bears"),
    [
        ({}, change("Node", "b1", **CORDONED), True),
        ({}, change("Node", "a1", **CORDONED), True),
        ({}, change("Node", "c1", **CORDONED), False),
        ({}, change("Node", "b1"), False),  # a heartbeat
        ({}, builders.node("d1", {}), False),
        (SPREAD, builders.node("d1", {}), True),
        ({}, change("Pod", "web-1", **UNREADY), True),
        ({}, change("Pod", "web-0", **UNREADY), True),
        ({}, change("Pod", "api-0", **UNREADY), False),
        ({"labels": {"workload": "api"}}, change("Pod", "api-0", **UNREADY), True),
        ({}, pod("b1", cpu=2), False),
        ({}, pod("b1", cpu=3), True),
        ({}, pod("c1", cpu=3), False),
        (GPU, pod("b1", **GPU), True),
        ({}, pod("b1", avoid=[{"topologyKey": "host", "app": "web"}]), True),
        ({}, pod("b1", avoid=[{"topologyKey": "host"}]), False),
        ({"avoid": [{"topologyKey": "zone", "app": "new"}]}, pod("b1"), True),
        (SPREAD, pod("b1"), False),
        (SPREAD, pod("b1", labels={"app": "web"}), True),
        (SPREAD, pod("b1", labels={"app": "web"}, namespace="other"), False),
        ({}, change("Deployment", "web", spec={"paused": True}), True),
        ({}, change("Deployment", "web", status={"replicas": 7}), False),
        ({}, change("ReplicaSet", "api", spec={"replicas": 7}), False),
        ({}, builders.manifest("v1", "ResourceQuota", "small", "shop", spec={}), True),
        ({}, builders.manifest("v1", "ResourceQuota", "small", "other", spec={}), False),
    ],
)
def test_a_change_bears_on_a_move_from_a1_to_b1_or_not(rules, event, bears):
    workloads = {"web": WEB | rules, "api": {"pods": {"c1": 1}}}
    items = builders.manifests(NODES, workloads, [builders.service("api", {"workload": "api"})])
    invalidator, capture = Invalidator(), builders.capture_of(items)
    for item in items:
        invalidator.note(item["kind"], json.dumps(item).encode(), is_deleted=False)
    move = Move(
        namespace="shop",
        pod="web-0",
        uid=builders.uid_of("Pod", "web-0", "shop"),
        workload="Deployment/web",
        wave=1,
        replacement="scheduled",
        certainty="certain",
        mends=(),
    )
    attempt = Attempt(move, None, True, (), frozenset(), predicted_node="b1", earlier_shortfall=0)
    invalidator.watch([attempt], capture.snapshot("test", builders.TAKEN_AT), capture.pods())

    if "apiVersion" not in event:
        item = copy.deepcopy(builders.find(items, event["kind"], event["metadata"]["name"]))
        for part in ("spec", "status"):
            item[part] |= event.get(part, {})
        event = item
    invalidator.note(event["kind"], json.dumps(event).encode(), is_deleted=False)

    assert bool(attempt.outdated_by) == bears


def test_no_eviction_follows_the_cordon_of_the_only_destination(stage):
    stage.prepare({f"web{index}": on_a1() for index in range(8)})
    stage.on_eviction(lambda: stage.cluster.patch("Node", None, "b1", CORDONED) and None)

    stage.apply("--rate", "2", "--ready-timeout", "1")

    assert len(stage.evicted) == 1
    assert list(stage.outcomes.values()).count(("skipped", "no-place")) == 7


def test_pods_that_come_and_go_on_the_destination_hold_up_no_move(stage, monkeypatch):
    stage.prepare({f"web{index}": on_a1() for index in range(8)})
    rechecks, real, is_done = [], verdicts.recheck, threading.Event()
    monkeypatch.setattr(verdicts, "recheck", lambda *a, **k: rechecks.append(1) or real(*a, **k))

    def churn():
        for index in itertools.takewhile(lambda _: not is_done.wait(0.05), itertools.count()):
            stage.cluster.create(
                next(builders.pods(f"job{index}", {"kind": "Pod", "pods": {"b1": 1}}))
            )
            stage.cluster.delete("Pod", "shop", f"job{index}-0")

    (thread := threading.Thread(target=churn)).start()
    try:
        stage.apply("--rate", "10")
    finally:
        is_done.set()
        thread.join()

    assert (set(stage.outcomes.values()), len(rechecks)) == ({READY}, 1)


def test_a_move_whose_verdict_never_lasts_is_skipped_in_the_end(stage, monkeypatch):
    stage.prepare({"web": on_a1()})
    count, real = itertools.count(), verdicts.recheck

    def recheck(*arguments, **more):
        stage.cluster.patch("Node", None, "b1", {"metadata": {"labels": {"n": str(next(count))}}})
        return real(*arguments, **more)

    monkeypatch.setattr(verdicts, "recheck", recheck)
    result = stage.apply("--budget-timeout", "0")

    assert (stage.outcomes, stage.evicted) == ({"web-0": ("skipped", "changed")}, [])
    assert "Node b1 keeps changing" in result.stderr
