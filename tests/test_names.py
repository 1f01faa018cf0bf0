import subprocess

import pytest

from resettle.names import safe_name

ODD = ["", "..", "a/b", "a:b", "a-b", "a--b", "A-b", "a+b", "-a", "a.lock", "é", "x" * 300]


@pytest.mark.parametrize("name", ["prod", "eu-west.1", "gke_shop_europe-west1_prod"])
def test_a_plain_name_is_kept(name):
    assert safe_name(name) == name


def test_an_arn_stays_readable():
    spelled = safe_name("arn:aws:eks:eu-west-1:123456789012:cluster/prod")
    assert spelled.startswith("arn-aws-eks-eu-west-1-123456789012-cluster-prod--")


def test_odd_names_become_distinct_branch_names():
    spellings = [safe_name(name) for name in ODD]
    spellings += [safe_name(spelling) for spelling in spellings if "--" in spelling]
    assert len({spelling.lower() for spelling in spellings}) == len(spellings)
    for spelling in spellings:
        assert "/" not in spelling and len(spelling) < 100
        subprocess.run(["git", "check-ref-format", f"refs/heads/{spelling}"], check=True)
