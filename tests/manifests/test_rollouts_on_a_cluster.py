"""What sticks on a real control plane is what was foretold.

RESETTLE_ROLLOUT_SEEDS=100-400 plays those seeds instead of the usual few.
"""

import os

import pytest

from tests.manifests.rollouts import disagreements

AT_ONCE = 25
FIRST, LAST = map(int, os.environ.get("RESETTLE_ROLLOUT_SEEDS", "0-25").split("-"))


@pytest.mark.parametrize("start", range(FIRST, LAST, AT_ONCE))
def test_what_sticks_was_foretold(cluster, tmp_path, start):
    differences, seen = disagreements(cluster, range(start, min(start + AT_ONCE, LAST)), tmp_path)
    print(dict(seen))
    assert differences == {}
    assert seen["sticks"] and seen["fine"]
