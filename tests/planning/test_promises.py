"""A few seeds of tests/planning/promises.py, and proof that its checks can fail."""

import random

import pytest

from tests.planning.promise_checks import Going, losses, make_moves
from tests.planning.promised_worlds import World, name_of, workload_of
from tests.planning.promises import KINDS, Play


@pytest.mark.parametrize("seed", range(len(KINDS)), ids=list(KINDS))
def test_no_promise_is_broken_by_a_plan_or_after_the_cluster_has_changed(seed):
    play = Play(seed)
    assert play.breaches == []
    assert play.tally["plan: evict"] + play.tally["plan: surge"]


def test_the_checks_notice_every_harm_of_moving_all_pods_and_deleting_all_nodes():
    found = set()
    for seed in range(30):
        world = World(random.Random(seed), has_drift=False)
        moves = [
            Going(name_of(p), False, "b3") for p in world.all("Pod") if workload_of(p) != "store"
        ]
        found.update(harm for _, harm in make_moves(world, moves))
        found.update(losses(world, set(map(name_of, world.all("Node"))), is_consolidation=True))

    assert found == {
        *("workload dark", "Service dark", "budget broken", "image deployed", "data lost"),
        *("only on spot", "a pod", "a volume", "the control plane", "the node of the CronJob"),
        *("a zone of the reserved pool", "the budget of the daemon", "a daemon pod that opted out"),
    }
