"""The parts on Alibaba's trace: emptying nodes, and making room for pods that want many GPUs."""

import random
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import yaml

from benchmarks.drift import GPU, Json
from benchmarks.evicting import evictions_by_run
from benchmarks.measure import Workbench, median, progress, show
from benchmarks.offline import save_snapshot
from benchmarks.trace import (
    Size,
    Trace,
    fewest_nodes,
    fewest_surviving,
    half_full,
    most_started,
    named,
    scenario_of,
    total,
)
from resettle.planfile.folder import read_plan
from resettle.quantities import parse_resources
from tests.builders import policy_document
from tests.support.cluster import Cluster

Placed = list[tuple[Size, str | None]]

_QUIET_SECONDS = 12  # the scheduler tries a Pending pod again after at most 10
_MANY_GPUS = 4
_SMALL_SHARE, _WHOLE_SHARE = 0.6, 0.95  # of the GPUs: asked for by small pods, and by all


def _consolidating(**arguments: object) -> Json:
    return policy_document({"ConsolidateNodes": {"headroomPercent": 0, **arguments}})


def packing(bench: Workbench, options: Namespace) -> None:
    """What ConsolidateNodes plans, with and without `survive`."""
    rows, (few, many) = [], options.packing_nodes
    seeds = range(options.seed, options.seed + options.packing_seeds)
    for count, seed in [*((few, seed) for seed in seeds), (many, options.seed)]:
        nodes, pods = half_full(options.trace, count, seed)
        save_snapshot(scenario_of(nodes, pods).manifests(), bench.snapshot)
        wanted = total(size for size, _ in pods)
        default = ("plan", bench.snapshot, "--out", bench.plan_folder)
        plain = median([bench.resettle(*default) for _ in range(options.runs)])
        for survive, needed in (
            ([], fewest_nodes(list(nodes.values()), wanted)),
            (["zone"], fewest_surviving(nodes, wanted)),
        ):
            bench.use(_consolidating(survive=survive))
            cost, plan = (
                median([bench.plan() for _ in range(options.runs)]),
                read_plan(bench.plan_folder),
            )
            emptied = _beside(len(plan.cordons), count - needed)
            times = f"{cost.seconds / plain.seconds:.1f}", f"{cost.processor / plain.processor:.1f}"
            rows.append(
                (
                    count,
                    seed,
                    "".join(survive),
                    count - needed,
                    emptied,
                    len(plan.moves),
                    *cost.cells()[:2],
                    *times,
                )
            )
            progress(str(rows[-1]))
    columns = ("nodes", "seed", "survives", "could go at most", "emptied", "evictions", "seconds")
    ratios = ("processor seconds", "time, in plain plans", "processor time, in plain plans")
    show("Consolidation, as planned", (*columns, *ratios), rows)


def packed(bench: Workbench, options: Namespace) -> None:
    """Consolidation on the real scheduler."""
    nodes, pods = half_full(options.trace, options.packed_nodes, options.seed)
    spare = len(nodes) - fewest_nodes(list(nodes.values()), total(size for size, _ in pods))
    idle = len(nodes.keys() - {node for _, node in pods})
    peer = policy_document({"HighNodeUtilization": {"thresholds": {"cpu": 50, "memory": 50}}})
    rows = []
    with Cluster() as cluster, cluster.granting("cordon"):
        contenders = {"resettle": _consolidating()}
        for name, run, scoring in _contenders(bench, cluster, options, contenders, peer):
            with scoring:
                cluster.wipe()
                cluster.load(scenario_of(nodes, pods).manifests())
                evictions = sum(evictions_by_run(cluster, run, _QUIET_SECONDS))
                homes = [node for _, node in _placed(cluster)]
            emptied = _beside(len(nodes.keys() - homes), spare)
            rows.append((name, emptied, evictions, homes.count(None)))
            progress(str(rows[-1]))
    show(
        f"Consolidation on the real scheduler: {len(nodes)} nodes, {len(pods)} pods",
        ("tool", "nodes emptied", "evictions", "left Pending"),
        rows,
        f"At most {spare} nodes could go, and {idle} are empty at the start.",
    )


def gpus(bench: Workbench, options: Namespace) -> None:
    """How many Pending pods that want 4 or 8 GPUs each tool gets started."""
    plugin = {"MakeRoomForPendingPods": {}}
    contenders = {
        "resettle, steering": policy_document(plugin, resettle={"steer": True}),
        "resettle": policy_document(plugin),
    }
    peer = policy_document({"HighNodeUtilization": {"thresholds": {GPU: 50}}})
    rows = []
    with Cluster() as cluster, cluster.granting("steer"):
        for seed in range(options.seed, options.seed + options.gpu_seeds):
            nodes, running, waiting = _fragmented(cluster, options.trace, options.gpu_nodes, seed)
            bound = most_started(list(nodes.values()), [size for size, _ in running], waiting)
            for name, run, scoring in _contenders(bench, cluster, options, contenders, peer):
                with scoring:
                    cluster.wipe()
                    cluster.load(scenario_of(nodes, running).manifests())
                    _submit(cluster, waiting)
                    evictions = sum(evictions_by_run(cluster, run, _QUIET_SECONDS))
                    pending = [size for size, node in _placed(cluster) if node is None]
                large = sum(size.gpus >= _MANY_GPUS for size in pending)
                figures = len(waiting), bound, len(waiting) - large, evictions, len(pending) - large
                rows.append((seed, name, *figures))
                progress(str(rows[-1]))
    columns = ("Pending", "could start at most", "started", "evictions", "others left Pending")
    show(f"Making room for GPUs: {options.gpu_nodes} nodes", ("seed", "tool", *columns), rows)


def _fragmented(
    cluster: Cluster, trace: Trace, count: int, seed: int
) -> tuple[dict[str, Size], Placed, list[Size]]:
    """The real scheduler places small pods, then large ones. Gives those that run, and the rest."""
    dice = random.Random(seed)
    nodes = named(dice.sample([node for node in trace.nodes if node.gpus], count))
    capacity = total(nodes.values()).gpus

    def draw(choices: list[Size], gpus: float) -> Iterator[Size]:
        while (gpus := gpus - (pod := dice.choice(choices)).gpus) >= 0:
            yield pod

    small = list(draw([p for p in trace.pods if 0 < p.gpus < _MANY_GPUS], _SMALL_SHARE * capacity))
    left = _WHOLE_SHARE * capacity - total(small).gpus
    cluster.wipe()
    cluster.load(scenario_of(nodes, [(pod, None) for pod in small]).manifests())
    cluster.settle()
    _submit(cluster, list(draw([pod for pod in trace.pods if pod.gpus >= _MANY_GPUS], left)))
    placed = _placed(cluster)
    waiting = [size for size, node in placed if node is None and size.gpus >= _MANY_GPUS]
    return nodes, [(size, node) for size, node in placed if node], waiting


def _submit(cluster: Cluster, pods: list[Size]) -> None:
    cluster.load(scenario_of({}, [(pod, None) for pod in pods], "large").manifests())
    cluster.settle(3)


def _placed(cluster: Cluster) -> Placed:
    def size_of(pod: Json) -> Size:
        asked = parse_resources(pod["spec"]["containers"][0]["resources"]["requests"])
        return Size(asked["cpu"], asked["memory"] >> 20, asked.get(GPU, 0))

    return [(size_of(pod), pod["spec"].get("nodeName")) for pod in cluster.items("Pod")]


def _contenders(
    bench: Workbench, cluster: Cluster, options: Namespace, own: dict[str, Json], peer: Json
) -> Iterator[tuple[str, Callable[[], object], AbstractContextManager[object]]]:
    """Each one's name, one run of it, and the scheduler that it runs under."""
    for name, policy in own.items():
        bench.use(policy)
        yield name, lambda: bench.mend(cluster), nullcontext()
    if options.peer:
        bench.use(peer)
        for name, scoring in (
            ("peer", nullcontext()),
            ("peer, MostAllocated scoring", cluster.scheduling_with(_most_allocated(bench.folder))),
        ):
            yield name, lambda: bench.peer(options.peer, cluster.kubeconfig), scoring


def _most_allocated(folder: Path) -> Path:
    """The scoring that the peer's HighNodeUtilization is meant for."""
    resources = [{"name": name, "weight": 1} for name in ("cpu", "memory", GPU)]
    strategy = {"scoringStrategy": {"type": "MostAllocated", "resources": resources}}
    document = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "profiles": [{"pluginConfig": [{"name": "NodeResourcesFit", "args": strategy}]}],
    }
    (folder / "scheduler.yaml").write_text(yaml.safe_dump(document))
    return folder / "scheduler.yaml"


def _beside(figure: int, bound: int) -> str:
    return f"{figure} ({figure / bound:.0%})" if bound else str(figure)
