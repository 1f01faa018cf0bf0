import shutil
from pathlib import Path

import pytest

from resettle import api
from resettle.policy.load import load_policy
from resettle.snapshot.folder import write_snapshot
from resettle.store.location import open_store
from resettle.store.write import add_snapshot
from tests.builders import manifests, snapshot_of
from tests.query import fleet


@pytest.fixture(scope="session")
def default_policy():
    return load_policy(None, pytest.fail)


@pytest.fixture(scope="session")
def shop_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop") / "snapshot [1] k=v"
    write_snapshot(fleet.shop(), folder)
    return folder


@pytest.fixture(scope="session")
def shop(shop_folder):
    return api.open(shop_folder, policy="hard-rules")


@pytest.fixture(scope="session")
def fleet_store(tmp_path_factory):
    """Only to be read. `own_store` may be changed."""
    folder = tmp_path_factory.mktemp("fleet") / "store"
    policy = load_policy(Path("hard-rules"), pytest.fail)
    for snapshot in fleet.history():
        add_snapshot(open_store(str(folder)), snapshot, policy)
    return folder


@pytest.fixture
def own_store(fleet_store, tmp_path):
    return shutil.copytree(fleet_store, tmp_path / "store")


@pytest.fixture
def folder_of(tmp_path):
    """Writes a snapshot of these nodes and workloads."""

    def write(nodes, workloads=None, objects=(), name="snapshot", **options):
        write_snapshot(
            snapshot_of(manifests(nodes, workloads, objects), **options), tmp_path / name
        )
        return tmp_path / name

    return write
