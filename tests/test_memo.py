"""What tests remember is what the product works out."""

import pytest

from resettle.policy.load import load_policy
from resettle.sql import catalog
from resettle.sql.database import Database
from tests.builders import manifests, snapshot_of
from tests.query import fleet
from tests.support import memo

NODES = {"a1": {}, "b1": {}}
POLICY = load_policy(None, pytest.fail)


def rows_of_every_view(kind, snapshot):
    memo.use(kind)
    database = Database(snapshot, POLICY)
    assert type(database) is kind
    return {
        name: sorted(database.values(f"SELECT t::VARCHAR FROM {name} t"))
        for name in catalog.views()
    }


def test_each_view_has_the_rows_that_it_has_afresh():
    """From one snapshot to the next, only some columns change, or some tables fill."""
    web = {"kind": "Deployment", "pods": {"a1": 2}}
    snapshots = [
        snapshot_of(manifests(NODES, {"web": web})),
        snapshot_of(manifests(NODES | {"a1": {"taints": ["retiring"]}}, {"web": web | {"cpu": 2}})),
        fleet.shop(),
    ]
    expected = [rows_of_every_view(Database, each) for each in snapshots]
    for index in (0, 1, 2, 0):
        assert rows_of_every_view(memo.Remembering, snapshots[index]) == expected[index]


def test_a_query_of_a_temporary_table_is_never_remembered():
    database = Database(snapshot_of([]), POLICY)
    for number in (1, 2):
        database.sql(f"CREATE OR REPLACE TEMP TABLE given AS SELECT {number}")
        assert database.values("FROM given") == [number]
