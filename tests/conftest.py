import signal

import pytest

from tests.support.cluster import Cluster
from tests.support.kubelets import TERMINATION_SECONDS


def pytest_configure():
    # A shell has its background jobs ignore SIGINT, and some tests send one.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    for item in items:
        if "control_plane" in item.fixturenames:
            item.add_marker(pytest.mark.cluster)
    # The workflows take minutes in one test, which must not be left to run alone at the end.
    items.sort(key=lambda item: item.path.parent.name != "workflows")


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
