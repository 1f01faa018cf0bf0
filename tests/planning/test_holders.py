"""A remedy names the pods that hold a replacement's room only if their leaving would let it in."""

import pytest

from tests.planning.plans import BY_ZONE, RETIRING, TAINTS, blocked, plan_for


@pytest.mark.parametrize(("spread", "is_named"), [([], True), (BY_ZONE, False)])
def test_not_where_its_spread_bars_it_once_the_old_pod_has_gone(spread, is_named):
    web = {"pods": {"a1": 1, "b1": 1}, "cpu": 3, "spread": spread, "spec": {"priority": 9}}
    workloads = {"web": web, "batch": {"pods": {"b1": 1}, "cpu": 4}}
    remedy = blocked(plan_for({"a1": RETIRING, "b1": {}}, workloads, TAINTS), "web-0").remedy
    assert ("hold its room on b1: shop/batch-0" in remedy) == is_named
