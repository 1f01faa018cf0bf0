import pytest

from tests.differential.compare import run


@pytest.mark.cluster
def test_the_model_agrees_with_kube_scheduler_on_every_node_and_score():
    tally = run(range(8))
    print(tally.report())
    assert tally.disagreements == []
    assert tally.untested() == []
    assert tally.steered > 20
