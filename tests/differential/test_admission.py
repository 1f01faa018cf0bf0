from tests.differential.admission import compare


def test_the_refusals_agree_with_the_api_servers_admission(cluster):
    disagreements, tally = compare(cluster, seed=0, namespaces=40, pods_in_each=12)
    assert disagreements == []
    assert tally["admitted"] > 100
    for cause in ("level baseline", "level restricted", "refuses the pod", "below its request"):
        assert any(cause in message for message in tally), cause
