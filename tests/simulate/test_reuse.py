"""What the model keeps between questions is what it would work out anew."""

import random

import numpy as np
import pytest

from benchmarks.shapes import SHAPES
from resettle.model import avoiders, parked, tally
from resettle.model.arrays import NOWHERE
from resettle.model.cluster import ClusterModel
from resettle.model.constraints import ZONE
from resettle.model.preemption import Preemption
from resettle.model.scheduler import Scheduler
from resettle.model.specs import CPU
from resettle.simulate.run import Question, simulate
from resettle.sql.database import Database
from tests.builders import manifests, policy_of, snapshot_of

BY_ZONE = {"topologyKey": "zone"}
SHARED = {"labels": {"app": "all"}, "spread": [BY_ZONE | {"app": "all", "maxSkew": 3}]}
RULES = [
    {},
    {"spread": [BY_ZONE]},
    {"spread": [BY_ZONE, {"topologyKey": "host"}]},
    {"spread": [BY_ZONE | {"minDomains": 4}]},
    {"spread": [BY_ZONE | {"nodeTaintsPolicy": "Honor"}]},
    {"avoid": [{"topologyKey": "host"}]},
    SHARED,
    SHARED | {"spec": {"tolerations": [{"operator": "Exists", "tolerationSeconds": 1}]}},
]


def database_of(items):
    return Database(snapshot_of(items, captured="all"), policy_of({}))


def crowded(seed):
    dice = random.Random(seed)
    nodes, workloads = {f"{'abc'[n % 3]}{n}": {} for n in range(9)}, {}
    for number in range(24):
        given = dice.choice(RULES) | {"cpu": f"{dice.choice([200, 500, 900, 1300])}m"}
        spec = given.get("spec", {}) | {"priority": dice.choice([0, 0, 5, 9])}
        homes = dict.fromkeys(dice.sample(list(nodes), 3), 1)
        workloads[f"w{number}"] = given | {"pods": homes, "spec": spec}
    return database_of(manifests(nodes, workloads))


def shaped(shape, nodes):
    return database_of(list(SHAPES[shape](nodes, 3).manifests()))


@pytest.mark.parametrize("seed", [0, 1, 2, "packed"])
def test_parking_changes_no_outcome(seed, monkeypatch):
    database = shaped(seed, 9) if seed == "packed" else crowded(seed)
    has, answers = parked.Parked.has, []
    monkeypatch.setattr(parked.Parked, "has", lambda *a: answers.append(has(*a)) or answers[-1])
    quick = simulate(database, Question(lose_each="zone"))
    assert any(answers)
    monkeypatch.setattr(parked.Parked, "has", lambda *_: False)
    assert simulate(database, Question(lose_each="zone")) == quick


@pytest.mark.parametrize("seed", range(3))
def test_the_fewest_victims_are_those_that_trying_every_node_finds(seed, monkeypatch):
    cluster = ClusterModel(crowded(seed))
    pods, preemption = cluster.pods, Scheduler(cluster).preemption

    def choices():
        movable = np.flatnonzero(cluster.specs.amounts(np.arange(pods.count))[:, CPU] < 900)
        rows = range(pods.count, 2 * pods.count, 3)
        return [preemption.fewest(row, movable, most) for row in rows for most in (1, 9)]

    cluster.ledger.free[CPU] = 50
    quick, bounds = choices(), Preemption._least_losses
    assert {len(each.rows) for each in quick if each} > {1}
    monkeypatch.setattr(Preemption, "_least_losses", lambda *a: bounds(*a) * [0, 0, 0, 0, 1])
    assert choices() == quick


def test_a_family_of_terms_bars_the_nodes_that_its_terms_do(monkeypatch):
    database = shaped("tenants", 50)

    def barred():
        cluster = ClusterModel(database)
        found = [cluster.constraints.avoiding(row) for row in range(0, cluster.pods.count, 7)]
        has_family = any(isinstance(each, tally.Difference) for own in found for each in own)
        return has_family, [np.any([e.holding() for e in own], axis=0).tolist() for own in found]

    has_family, plain = barred()
    monkeypatch.setattr(avoiders, "MANY_ROWS", 1)
    assert not has_family and barred() == (True, plain)


def test_running_counts_follow_every_change_and_its_undoing(monkeypatch):
    monkeypatch.setattr(tally, "MANY_ROWS", 1)
    monkeypatch.setattr(tally, "_ROWS_A_STEP", 2)
    cluster, dice = ClusterModel(crowded(0)), random.Random(0)
    ledger, zones, rows = cluster.ledger, cluster.nodes.topology(ZONE), np.arange(0, 144, 2)
    counted, versions = tally.Tally(ledger, rows, zones), {}

    def play(depth):
        for _ in range(dice.choice([1, 2, 60] if depth else [150])):
            row, node = dice.randrange(144), dice.randrange(9)
            if depth < 2 and dice.random() < 0.1:
                with ledger.what_if():
                    play(depth + 1)
            elif ledger.bound_node[row] == NOWHERE:
                ledger.place(row, node)
            elif dice.random() < 0.5:
                ledger.delete(row)
            else:
                ledger.terminate(row)
                ledger.revive(row, dice.choice([NOWHERE, ledger.bound_node.item(row)]))
            assert versions.setdefault(ledger.live_version, [*ledger.live]) == [*ledger.live]
            if dice.random() < 0.2:
                lesser = np.flatnonzero((cluster.pods.priority < 9) & (ledger.live != NOWHERE))
                assert (ledger.held_below(9) == ledger.held_by(lesser)).all()
                assert (counted.counts() == zones.count(ledger.live[rows])).all()
                assert (counted.holding() == zones.count(ledger.bound_node[rows])).all()
                assert ledger.live_on(node) == np.flatnonzero(ledger.live == node).tolist()

    play(0)
