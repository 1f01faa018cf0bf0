"""Playing only the changed namespaces as they were finds what playing the whole cluster does."""

import pytest

from resettle.manifests import survival, untouched
from tests.builders import manifest
from tests.manifests.shapes import BY_ZONE, budget, deployment, judged, snapshot_in, workload

EVERYWHERE = {"a1": 1, "b1": 1, "c1": 1}
HIGH = manifest("scheduling.k8s.io/v1", "PriorityClass", "high", value=100)


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    running = {
        "web": deployment(EVERYWHERE),
        "single": deployment({"c1": 1}),
        "hard": deployment(EVERYWHERE, spread=BY_ZONE, namespace="other"),
        "large": deployment({"a1": 1, "b1": 1}, cpu=3, namespace="other"),
    }
    nodes = {name: {} for name in EVERYWHERE}
    return snapshot_in(tmp_path_factory.mktemp("zones"), nodes, running)


@pytest.mark.parametrize(
    ("documents", "blamed", "is_nearby"),
    [
        ([workload("new", 3, spread=BY_ZONE)], {"new"}, True),
        (
            [workload("new", 3, namespace="fresh", spread=[BY_ZONE[0] | {"maxSkew": 2}])],
            set(),
            True,
        ),
        ([budget("two", "large", "other", minAvailable=2)], {"large"}, True),
        ([workload("new", 3, cpu=3)], {"new", "large"}, False),
        ([HIGH, workload("new", 3, spread=BY_ZONE)], {"new"}, False),
    ],
)
def test_the_same_workloads_are_blamed(snapshot, documents, blamed, is_nearby, monkeypatch):
    whole = judged(snapshot, documents, "--lose-each", "zone", "--only-new")
    assert {name for name, check in whole if check == "survival"} == blamed

    play, played = survival.new_findings, []
    monkeypatch.setattr(survival, "new_findings", lambda *a: played.append(a) or play(*a))
    monkeypatch.setattr(untouched, "FEW_PODS", 0)
    assert judged(snapshot, documents, "--lose-each", "zone", "--only-new") == whole
    assert bool(played) != is_nearby
