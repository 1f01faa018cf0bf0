from tests.apply.faults import BREACHES, FaultRun


def test_a_short_fault_run_breaks_no_promise(stage):
    tally = FaultRun(stage, seed=1).run(applies=3)
    assert tally["evictions"]
    assert {name: tally[name] for name in BREACHES if tally[name]} == {}
