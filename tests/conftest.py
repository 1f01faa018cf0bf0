import os
import signal

import pytest

from resettle.sql.database import Database
from tests.support import memo
from tests.support.cluster import Cluster
from tests.support.kubelets import TERMINATION_SECONDS

# These go first, so that none of them is left to run alone at the end.
LONGEST = (
    *("tests/workflows/", "tests/apply/test_fault_run.py", "tests/differential/"),
    *("tests/propose/test_chart.py", "tests/propose/test_loop.py", "tests/query/test_report.py"),
)


def pytest_addoption(parser):
    parser.addoption("--afresh", action="store_true", help="remember no result of any SQL")


def pytest_configure():
    # A shell has its background jobs ignore SIGINT, and some tests send one.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    for item in items:
        if "control_plane" in item.fixturenames:
            item.add_marker(pytest.mark.cluster)
    items.sort(key=lambda item: not item.nodeid.startswith(LONGEST))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    is_afresh = item.config.getoption("afresh") or item.get_closest_marker("afresh")
    memo.use(Database if is_afresh else memo.Remembering)


@pytest.fixture(scope="session")
def control_plane():
    """One control plane for the whole run. Tests ask for `cluster`."""
    with Cluster() as started:
        yield started


@pytest.fixture
def cluster(control_plane):
    """The control plane, emptied of what earlier tests made."""
    control_plane.wipe()
    control_plane.kubelets.termination_seconds = TERMINATION_SECONDS
    return control_plane


@pytest.fixture(scope="session", autouse=True)
def _own_allocators():
    """`make test` preloads jemalloc, for DuckDB. The programs that tests start keep their own."""
    os.environ.pop("LD_PRELOAD", None)
