"""The parts that evict, with the real scheduler and controllers."""

import json
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Callable
from itertools import cycle
from math import ceil
from pathlib import Path

from benchmarks.drift import (
    PODS_A_NODE,
    POLICY,
    Scenario,
    drifted,
    fewest_evictions,
    numbered,
    plain_nodes,
)
from benchmarks.lifelike import with_history
from benchmarks.loading import load_quickly
from benchmarks.measure import COST_COLUMNS, Workbench, progress, show
from benchmarks.oracle import violations
from tests.support.cluster import Cluster
from tests.support.proxy import Proxy, Request

_MOST_RUNS = 3
_QUIET_SECONDS = 3


class _Loaded(Cluster):
    """Filled by the quick loader, before the scheduler and the controllers start."""

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(controllers=("replicaset", "disruption"))
        self._scenario = scenario

    def _start_api(self) -> None:
        super()._start_api()
        load_quickly(self, with_history(self._scenario.manifests()))


def apply(bench: Workbench, options: Namespace) -> None:
    """One apply in a large cluster, and how long it leaves events unseen."""
    scenario, file = drifted(options.apply_nodes, options.seed), bench.folder / "pauses.json"
    for given in scenario.workloads.values():
        if given.pop("zonalDisk", None):
            del given["kind"]  # the StatefulSet controller would not know the loaded pods
    bench.use(POLICY | {"maxNoOfPodsToEvictTotal": options.evictions})
    progress(f"loading {scenario.pod_count} pods")
    with _Loaded(scenario) as cluster:
        cluster.settle(_QUIET_SECONDS)
        bench.export("--kubeconfig", cluster.exporter)
        bench.plan()
        progress("applying")
        timed = (sys.executable, Path(__file__).with_name("timed_apply.py"), file)
        cost = bench.run(*timed, bench.plan_folder, "--kubeconfig", cluster.applier)
    pauses = json.loads(file.read_text())
    long = [pause for pause in pauses if pause > 1]
    show(
        f"Applying {bench.outcome()[0]:,} evictions among {scenario.pod_count:,} pods",
        (*COST_COLUMNS, "longest pause, seconds", "pauses over a second", "their sum"),
        [(*cost.cells(), f"{max(pauses):.2f}", len(long), f"{sum(long):.1f}")],
        bench.log.read_text().strip().rpartition("\n")[2],
    )


def requests(bench: Workbench, options: Namespace) -> None:
    """What one large apply asks of the API server."""
    scenario = _retiring(options.evictions)
    with Cluster() as cluster:
        progress(f"loading {scenario.pod_count} pods")
        cluster.load(scenario.manifests())
        cluster.settle(_QUIET_SECONDS)
        bench.export("--kubeconfig", cluster.exporter)
        bench.plan()
        with Proxy(cluster) as proxy:
            cost = bench.resettle("apply", bench.plan_folder, "--kubeconfig", proxy.kubeconfig)
    show(
        f"Applying {len(proxy.evictions):,} evictions among {scenario.pod_count:,} pods",
        ("request", "count"),
        sorted(Counter(map(_sort_of, proxy.requests)).items()),
        "apply takes {} s, {} s of processor time and {} MiB.".format(*cost.cells()),
    )


def _retiring(evictions: int) -> Scenario:
    """Workloads with a pod in each zone. Zone a is tainted, so each takes one eviction."""
    nodes = plain_nodes(3 * ceil(evictions / PODS_A_NODE))
    names, workloads = list(nodes), {}
    for number, first in zip(range(evictions), cycle(range(0, len(names), 3))):
        nodes[names[first]]["taints"] = ["retiring"]
        pods = dict.fromkeys(names[first : first + 3], 1)
        given = {"namespace": numbered("team", number % 10), "pods": pods}
        workloads[numbered("app", number)] = given
    return Scenario(nodes, workloads)


def _sort_of(request: Request) -> str:
    path, _, query = request.path.partition("?")
    if request.is_eviction:
        return "eviction"
    if request.is_watch:
        return "WATCH"
    if request.method == "GET" and path.endswith("/pods"):
        return "further page of a pod LIST" if "continue=" in query else "pod LIST"
    if path == "/api/v1/namespaces" and "fieldSelector=" in query:
        return "read of kube-system, for the pause flag"
    if "/namespaces/" not in path:
        return "other LIST"
    resource = path.partition("/namespaces/")[2].split("/")[1:2] or ["namespaces"]
    return f"{request.method} {resource[0]}"


def quality(bench: Workbench, options: Namespace) -> None:
    rows = []
    with Cluster() as cluster:
        tools: dict[str, Callable[[], object]] = {"resettle": lambda: bench.mend(cluster)}
        if options.peer:
            tools["peer"] = lambda: bench.peer(options.peer, cluster.kubeconfig)
        for seed in range(options.seed, options.seed + options.quality_seeds):
            scenario = drifted(options.quality_nodes, seed)
            for name, tool in tools.items():
                rows.append((seed, name, *_play(cluster, scenario, tool)))
                progress(str(rows[-1]))
    show(
        f"On the real scheduler: {options.quality_nodes:,} nodes",
        ("seed", "tool", "floor", "evictions", "repeats", "Pending", "broken before", "after"),
        rows,
    )


def _play(cluster: Cluster, scenario: Scenario, tool: Callable[[], object]) -> tuple[int, ...]:
    """Evictions after the tool's first run are repeats."""
    cluster.wipe()
    cluster.load(scenario.manifests())
    cluster.settle(_QUIET_SECONDS)
    nodes = cluster.items("Node")
    before = violations(nodes, cluster.items("Pod"))
    runs, pods = evictions_by_run(cluster, tool), cluster.items("Pod")
    pending = sum(not pod["spec"].get("nodeName") for pod in pods)
    floor = fewest_evictions(scenario)
    return floor, sum(runs), sum(runs[1:]), pending, before, violations(nodes, pods)


def evictions_by_run(
    cluster: Cluster, tool: Callable[[], object], quiet: float = _QUIET_SECONDS
) -> list[int]:
    """Run the tool until it evicts nothing, but not for ever."""

    def uids() -> set[str]:
        return {pod["metadata"]["uid"] for pod in cluster.items("Pod")}

    runs: list[int] = []
    while len(runs) < _MOST_RUNS and runs[-1:] != [0]:
        before = uids()
        tool()
        cluster.settle(quiet)
        runs.append(len(before - uids()))
    return runs
