"""The quick ways through a failure give what the plain ones do."""

import random

import pytest

from resettle.model import ledger
from resettle.model.failure import Failure
from resettle.model.queue import Queue
from resettle.simulate.run import Question, simulate
from resettle.sql.database import Database
from tests.builders import manifests, policy_of, snapshot_of

RULES = [
    {},
    {"spread": [{"topologyKey": "zone"}]},
    {"spread": [{"topologyKey": "host"}]},
    {"avoid": [{"topologyKey": "host"}]},
    {"avoid": [{"topologyKey": "zone", "app": "w0"}]},
    {"follow": [{"topologyKey": "zone", "app": "w1"}]},
    {"require": {"pool": ["small"]}, "cpu": 3},
    {"kind": "StatefulSet", "zonalDisk": True, "spread": [{"topologyKey": "zone"}]},
    {"spec": {"tolerations": [{"operator": "Exists", "tolerationSeconds": 1}]}},
    {"spec": {"priority": 10}, "cpu": 7},
]


def world(seed):
    dice = random.Random(seed)
    pool = {"labels": {"pool": "small"}}
    nodes = {f"{'abc'[n % 3]}{n}": pool if n < 3 else {} for n in range(45)}
    workloads = {
        f"w{number}": dice.choice(RULES) | {"pods": dict.fromkeys(dice.sample(list(nodes), 3), 1)}
        for number in range(45)
    }
    return Database(snapshot_of(manifests(nodes, workloads)), policy_of({}))


@pytest.mark.parametrize("seed", range(3))
def test_placing_without_scores_and_undoing_at_once_change_no_outcome(seed, monkeypatch):
    database, question, unscored = world(seed), Question(lose_each="node"), []
    any_node = Queue._any_node_for
    monkeypatch.setattr(Queue, "_any_node_for", lambda *a: unscored.append(a) or any_node(*a))
    monkeypatch.setattr(ledger, "_FEW_CHANGES", 1)
    quick = simulate(database, question)
    assert len(unscored) > 20

    monkeypatch.setattr(Failure, "play_unscored", lambda *_: None)
    monkeypatch.setattr(ledger, "_FEW_CHANGES", 10**9)
    monkeypatch.setattr(ledger, "_FEW_NODES", -1)
    assert simulate(database, question) == quick
