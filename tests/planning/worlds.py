"""Small random clusters, with the rules written out the slow way and none of the product's code.

A state gives, for each workload, its pod count on each node.
"""

import random
from dataclasses import dataclass
from functools import cached_property

from tests.builders import manifests


@dataclass(frozen=True)
class Node:
    name: str
    zone: str
    cpu: int
    has_ssd: bool
    is_tainted: bool

    def domain(self, key):
        return self.zone if key == "zone" else self.name


@dataclass(frozen=True)
class Workload:
    cpu: int
    needs_ssd: bool
    spreads: tuple  # of (key, maxSkew)
    avoids: tuple  # of (key, the index of a workload)


class World:
    def __init__(self, seed):
        dice = random.Random(seed)
        self.name = f"world-{seed}"
        self.nodes = [
            Node(
                f"n{n}.{self.name}",
                zone,
                dice.randint(3, 8),
                dice.random() < 0.6,
                dice.random() < 0.1,
            )
            for n, zone in enumerate(dice.choice(["abc", "aab", "aabb", "aabc", "aabbc"]))
        ]
        count = dice.randint(1, 3)
        self.workloads = [self._workload(dice, count) for _ in range(count)]
        state = [[0] * len(self.nodes) for _ in range(count)]
        for _ in range(dice.randint(3, 8)):
            workload, node = dice.randrange(count), int(len(self.nodes) * dice.random() ** 1.7)
            if self._has_room(state, workload, node):
                state[workload][node] += 1
        self.start = tuple(map(tuple, state))

    @staticmethod
    def _workload(dice, count):
        keys = dice.choice([(), ("zone",), ("zone",), ("host",), ("zone", "host")])
        avoids = [(dice.choice(["host", "host", "zone"]), dice.randrange(count))]
        return Workload(
            dice.choice([1, 1, 2]),
            dice.random() < 0.25,
            tuple((key, dice.choice([1, 1, 1, 2])) for key in keys),
            tuple(avoids if dice.random() < 0.3 else ()),
        )

    def _has_room(self, state, workload, node):
        used = sum(row[node] * each.cpu for row, each in zip(state, self.workloads, strict=True))
        return used + self.workloads[workload].cpu <= self.nodes[node].cpu

    def _selects(self, workload, node):
        return self.nodes[node].has_ssd or not self.workloads[workload].needs_ssd

    def _counts(self, state, workload, key):
        counts = {}
        for index, node in enumerate(self.nodes):
            if self._selects(workload, index):
                counts[node.domain(key)] = counts.get(node.domain(key), 0) + state[workload][index]
        return counts

    def _near(self, state, workload, node, key):
        domain = self.nodes[node].domain(key)
        return sum(
            n for n, at in zip(state[workload], self.nodes, strict=True) if at.domain(key) == domain
        )

    def fits(self, state, workload, node):
        if self.nodes[node].is_tainted or not self._selects(workload, node):
            return False
        for key, max_skew in self.workloads[workload].spreads:
            counts = self._counts(state, workload, key)
            if counts[self.nodes[node].domain(key)] + 1 - min(counts.values()) > max_skew:
                return False
        for owner, each in enumerate(self.workloads):
            for key, avoided in each.avoids:
                if owner == workload and self._near(state, avoided, node, key):
                    return False
                if avoided == workload and self._near(state, owner, node, key):
                    return False
        return self._has_room(state, workload, node)

    def is_sound(self, state):
        for index, workload in enumerate(self.workloads):
            homes = [node for node, count in enumerate(state[index]) if count]
            if any(self.nodes[node].is_tainted or not self._selects(index, node) for node in homes):
                return False
            for key, avoided in workload.avoids:
                if any(
                    self._near(state, avoided, node, key) > (avoided == index) for node in homes
                ):
                    return False
            for key, max_skew in workload.spreads:
                counts = self._counts(state, index, key).values()
                if counts and max(counts) - min(counts) > max_skew:
                    return False
        return True

    def places(self, state, workload):
        return [node for node in range(len(self.nodes)) if self.fits(state, workload, node)]

    @cached_property
    def fewest_evictions(self):
        """Breadth first, choosing each landing freely. None if no sequence mends everything."""
        seen, level, depth = {self.start}, [self.start], 0
        while level:
            if any(map(self.is_sound, level)):
                return depth
            level = {after for state in level for after in self._moves(state)} - seen
            seen |= level
            depth += 1
        return None

    def _moves(self, state):
        for workload, counts in enumerate(state):
            for source in (node for node, count in enumerate(counts) if count):
                without = changed(state, workload, source, -1)
                for target in self.places(without, workload):
                    yield changed(without, workload, target, 1)

    def locate(self, move):
        """A planned move as (workload, source, predicted target)."""
        names = [node.name for node in self.nodes]
        workload = int(move.workload.rpartition("w")[2])
        return workload, names.index(move.node), names.index(move.predicted_node)

    def manifests(self, state):
        """A namespace and a node label keep it apart, so that many worlds share one snapshot."""
        nodes = {
            node.name: {
                "zone": node.zone,
                "cpu": node.cpu,
                "labels": {"world": self.name, "disk": "ssd" if node.has_ssd else None},
                "taints": ["retiring"] * node.is_tainted,
            }
            for node in self.nodes
        }
        workloads = {}
        for index, workload in enumerate(self.workloads):
            given = workloads[f"w{index}"] = {
                "namespace": self.name,
                "cpu": workload.cpu,
                "pods": dict(zip(nodes, state[index], strict=True)),
                "require": {"world": [self.name]}
                | ({"disk": ["ssd"]} if workload.needs_ssd else {}),
                "spread": [{"topologyKey": key, "maxSkew": skew} for key, skew in workload.spreads],
            }
            if workload.avoids:
                given["avoid"] = [{"topologyKey": k, "app": f"w{to}"} for k, to in workload.avoids]
        return manifests(nodes, workloads)


def changed(state, workload, node, by):
    counts = list(state[workload])
    counts[node] += by
    return (*state[:workload], tuple(counts), *state[workload + 1 :])
