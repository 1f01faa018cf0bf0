"""The benchmark's own yardsticks, on clusters small enough to count by hand."""

import sys

import pytest

from benchmarks.drift import Scenario, drifted, fewest_evictions
from benchmarks.lifelike import with_history
from benchmarks.measure import FailedError, Workbench
from benchmarks.offline import write_dump
from benchmarks.oracle import violations
from benchmarks.shapes import SHAPES
from benchmarks.trace import (
    Size,
    Trace,
    fewest_nodes,
    fewest_surviving,
    half_full,
    most_started,
    named,
    read_trace,
    scenario_of,
    total,
)
from resettle.export.dumps import read_dumps
from tests.builders import TAKEN_AT

NODES = {
    "a1": {"labels": {"pool": "batch"}},
    "b1": {"labels": {"pool": "general"}},
    "c1": {"labels": {"pool": "general"}},
    "c2": {"labels": {"pool": "general"}, "taints": ["retiring"]},
}


@pytest.mark.parametrize(
    ("workload", "broken", "floor"),
    [
        ({"pods": {"a1": 2, "b1": 1, "c1": 1}, "spread": [{"topologyKey": "zone"}]}, 0, 0),
        ({"pods": {"a1": 5, "b1": 1, "c1": 3}, "spread": [{"topologyKey": "zone"}]}, 1, 2),
        ({"pods": {"a1": 3}, "avoid": [{"topologyKey": "host"}]}, 3, 2),
        ({"pods": {"a1": 1, "b1": 2}, "require": {"pool": ["batch"]}}, 2, 2),
        ({"pods": {"c1": 1, "c2": 1}}, 1, 1),
    ],
)
def test_the_oracle_and_the_floor(workload, broken, floor):
    scenario = Scenario(NODES, {"web": workload | {"namespace": "shop"}})
    nodes, pods = (
        [item for item in scenario.manifests() if item["kind"] == kind] for kind in ("Node", "Pod")
    )
    assert (violations(nodes, pods), fewest_evictions(scenario)) == (broken, floor)


def test_the_seed_decides_the_cluster():
    assert drifted(9, 1) == drifted(9, 1) != drifted(9, 2)


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_makes_a_dump_that_export_reads(shape, tmp_path):
    scenario = SHAPES[shape](3, 1)
    capture = read_dumps([write_dump(scenario, tmp_path)], pytest.fail)
    assert capture.snapshot("bench", TAKEN_AT).tables["pods"].num_rows == scenario.pod_count


def test_peak_memory_is_the_commands_own(tmp_path):
    bench = Workbench(tmp_path)
    idle = bench.run(sys.executable, "-c", "pass")
    busy = bench.run(sys.executable, "-c", "b'x' * 100 * 2**20")
    assert busy.mebibytes - idle.mebibytes == pytest.approx(100, abs=10)
    with pytest.raises(RuntimeError, match="exit 1\nno good"):
        bench.run(sys.executable, "-c", "raise SystemExit('no good')")


def test_a_command_is_stopped_at_its_limit_of_processor_time(tmp_path):
    with pytest.raises(FailedError) as stopped:
        Workbench(tmp_path).run(sys.executable, "-c", "while True: pass", limit=1)
    assert stopped.value.cost.processor == pytest.approx(1, abs=0.5)


def test_each_deployment_keeps_ten_empty_replica_sets():
    items = list(
        with_history(Scenario(NODES, {"web": {"namespace": "a", "pods": {"a1": 2}}}).manifests())
    )
    replicas = [item["spec"]["replicas"] for item in items if item["kind"] == "ReplicaSet"]
    assert replicas == [2] + [0] * 10


def test_the_bounds_on_the_nodes_that_are_needed():
    nodes = named([Size(8, 8, 0)] * 9)
    assert fewest_nodes([Size(2, 9, 0), Size(8, 1, 0), Size(4, 1, 0)], Size(10, 9, 0)) == 2
    assert fewest_nodes(list(nodes.values()), Size(32, 1, 0)) == 4
    assert fewest_surviving(nodes, Size(32, 1, 0)) == 6


@pytest.mark.parametrize(
    ("waiting", "most"),
    [([], 0), ([(1, 1, 8), (1, 1, 4), (1, 1, 4)], 2), ([(9, 1, 4)], 0), ([(7, 1, 4)] * 2, 1)],
)
def test_the_bound_on_the_pods_that_could_start(waiting, most):
    nodes, running = [Size(8, 8, 8)] * 2, [Size(1, 1, 2)] * 3
    assert most_started(nodes, running, [Size(*each) for each in waiting]) == most


def test_a_sample_of_a_trace_is_half_full_and_makes_a_cluster():
    nodes, pods = half_full(Trace([Size(8000, 8000, 2)] * 5, [Size(1000, 10, 1)] * 99), 3, 1)
    assert total(size for size, _ in pods) == (12_000, 120, 0)
    homes = [
        i["spec"]["nodeName"] for i in scenario_of(nodes, pods).manifests() if i["kind"] == "Pod"
    ]
    assert sorted(homes) == sorted([*nodes] * 4)


def test_a_file_that_is_no_trace_is_named(tmp_path):
    (file := tmp_path / "nodes.csv").write_text("sn,cpu_milli,memory_mib,gpu\na,1,2,3\nb,1,,3\n")
    with pytest.raises(ValueError, match=r"nodes\.csv: line 3"):
        read_trace(file, file)
