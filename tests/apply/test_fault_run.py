from collections import Counter

import pytest

from tests import builders
from tests.apply.faults import BREACHES, WORKLOADS, FaultRun, Witness


@pytest.mark.parametrize("kind", ["mend", "drain"])
def test_a_short_fault_run_breaks_no_promise(stage, kind):
    with stage.cluster.granting("surge"), stage.cluster.granting("cordon"):
        tally = FaultRun(stage, seed=1, kinds=[kind]).run(applies=1)
    assert tally["evictions"]
    assert {name: tally[name] for name in BREACHES if tally[name]} == {}


def test_the_witness_notices_an_unapproved_eviction_and_a_broken_budget():
    tally = Counter()
    witness, pods = Witness(tally), list(builders.pods("web", WORKLOADS["web"]))
    witness.approved = {pods[0]["metadata"]["uid"]}
    for pod in pods:
        witness("ADDED", pod)

    witness("DELETED", pods[0])
    assert +tally == {"evictions": 1}
    witness("DELETED", pods[1])
    assert +tally == {"evictions": 2, "unapproved evictions": 1, "budgets broken": 1}


def test_the_witness_of_a_drain_notices_a_pod_that_leaves_another_node():
    tally = Counter()
    witness, pods = Witness(tally), list(builders.pods("web", WORKLOADS["web"]))
    witness.drained = {"a1"}
    witness("DELETED", pods[0])
    assert +tally == {"evictions": 1}
    witness("DELETED", pods[-1])
    assert +tally == {"evictions": 2, "unapproved evictions": 1}


def test_the_witness_notices_a_service_that_loses_its_only_ready_pod():
    tally = Counter()
    witness, pods = Witness(tally), list(builders.pods("db", WORKLOADS["db"]))
    witness.approved = {pods[0]["metadata"]["uid"]}
    for pod in pods:
        witness("ADDED", pod)
    witness("DELETED", pods[0])
    assert +tally == {"evictions": 1, "Services left with no Ready pod": 1}


def test_the_witness_notices_a_surged_workload_that_loses_its_only_ready_pod():
    tally = Counter()
    witness, (pod,) = Witness(tally), builders.pods("lone", WORKLOADS["lone"])
    witness("ADDED", pod)
    witness("DELETED", pod)
    assert +tally == {"surged workloads below their Ready count": 1, "last Ready pods lost": 1}
