import pytest

from tests.apply.stage import Stage
from tests.support.proxy import Proxy


@pytest.fixture
def stage(cluster, tmp_path):
    with Proxy(cluster) as proxy:
        yield Stage(cluster, proxy, tmp_path)
