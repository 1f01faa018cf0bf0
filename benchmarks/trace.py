"""Clusters from Alibaba's cluster-trace-gpu-v2023, and bounds on what any tool could do in them."""

import csv
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import ceil
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.drift import GPU, ZONES, Json, Scenario, numbered

_REPLICAS = 5  # the trace names no owners, so pods of one size share ReplicaSets of this many
_MOST_PODS = 110


class Size(NamedTuple):
    millicores: int
    mebibytes: int
    gpus: int


@dataclass(frozen=True)
class Trace:
    nodes: list[Size]
    pods: list[Size]  # a share of a GPU counts as a whole one


def read_trace(nodes: Path, pods: Path) -> Trace:
    return Trace(_sizes(nodes, "gpu"), _sizes(pods, "num_gpu"))


def _sizes(file: Path, gpus: str) -> list[Size]:
    columns = ("cpu_milli", "memory_mib", gpus)
    with file.open(encoding="utf-8-sig", newline="") as stream:
        rows = csv.DictReader(stream)
        try:
            return [Size(*(int(row[column]) for column in columns)) for row in rows]
        except (KeyError, TypeError, ValueError) as error:
            wanted = ", ".join(columns)
            raise ValueError(f"{file}: line {rows.line_num}: no numbers for {wanted}") from error


def named(sizes: Iterable[Size]) -> dict[str, Size]:
    """Nodes, dealt out over the zones. A name starts with its zone."""
    return {numbered(ZONES[n % len(ZONES)], n): size for n, size in enumerate(sizes)}


def scenario_of(
    nodes: dict[str, Size], pods: Iterable[tuple[Size, str | None]], word: str = "task"
) -> Scenario:
    """Each pod comes with its node, or with None if it waits for one."""
    homes = defaultdict(list)
    for size, node in pods:
        homes[size].append(node)
    workloads: Json = {}
    for size, all_of_size in homes.items():
        amounts = {"cpu": f"{size.millicores}m", "memory": f"{size.mebibytes}Mi"}
        gpus = {GPU: str(size.gpus)} if size.gpus else {}
        container = {"resources": {"requests": amounts | gpus, "limits": gpus}}
        for start in range(0, len(all_of_size), _REPLICAS):
            placed = Counter(all_of_size[start : start + _REPLICAS])
            given = {"namespace": "trace", "container": container, "pending": placed.pop(None, 0)}
            workloads[numbered(word, len(workloads))] = given | {"pods": dict(placed)}
    described = {
        name: {"cpu": f"{size.millicores}m", "memory": f"{size.mebibytes}Mi", "gpus": size.gpus}
        for name, size in nodes.items()
    }
    return Scenario(described, workloads)


def half_full(
    trace: Trace, count: int, seed: int
) -> tuple[dict[str, Size], list[tuple[Size, str]]]:
    """Without GPUs. Each pod goes to the emptiest node, until half the cpu or memory is taken."""
    dice = random.Random(seed)
    nodes = named(size._replace(gpus=0) for size in dice.sample(trace.nodes, count))
    names, room = list(nodes), np.array([size[:2] for size in nodes.values()])
    used, counts, pods = np.zeros_like(room), np.zeros(count), []
    for pod in dice.sample(trace.pods, len(trace.pods)):
        if (2 * used.sum(axis=0) >= room.sum(axis=0)).any():
            break
        shares = (used + pod[:2]) / room
        fitting = np.flatnonzero((shares <= 1).all(axis=1) & (counts < _MOST_PODS))
        if len(fitting):
            home = fitting[shares[fitting].sum(axis=1).argmin()]
            used[home] += pod[:2]
            counts[home] += 1
            pods.append((pod._replace(gpus=0), names[home]))
    return nodes, pods


def total(sizes: Iterable[Size]) -> Size:
    return Size(*map(sum, zip(Size(0, 0, 0), *sizes, strict=True)))


def fewest_nodes(nodes: Sequence[Size], wanted: Size) -> int:
    """No fewer hold that much, even if a pod could be split over nodes."""

    def for_one(resource: int) -> int:
        held = accumulate(sorted((node[resource] for node in nodes), reverse=True), initial=0)
        return min(sum(amount < wanted[resource] for amount in held), len(nodes))

    return max(map(for_one, range(len(wanted))))


def fewest_surviving(nodes: dict[str, Size], wanted: Size) -> int:
    """No fewer still hold that much after the loss of any zone.

    What is left of each loss must suffice, and every node is left by all losses but one.
    """
    left = ([size for name, size in nodes.items() if name[0] != lost] for lost in ZONES)
    return ceil(sum(fewest_nodes(each, wanted) for each in left) / (len(ZONES) - 1))


def most_started(nodes: Sequence[Size], running: Sequence[Size], waiting: Sequence[Size]) -> int:
    """No more of the waiting pods can start beside the running ones, however those are moved."""
    possible = [pod for pod in waiting if any(min(np.subtract(node, pod)) >= 0 for node in nodes)]
    free = np.subtract(total(nodes), total(running))
    smallest_first = np.sort(np.reshape(possible, (-1, len(free))), axis=0)
    return int((smallest_first.cumsum(axis=0) <= free).all(axis=1).sum())
