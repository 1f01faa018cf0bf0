"""A snapshot and a store that commit 5991d3b wrote open whole. Never write format-2/ again.

Their cluster has the nodes a1, which is tainted, and b1, with a pod of the Deployment shop/web on
each, behind a Service.
"""

import json
import shutil
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from resettle.snapshot.folder import in_memory, open_snapshot, write_snapshot
from resettle.snapshot.rows import TABLES
from tests.builders import TAKEN_AT, manifest, snapshot_of
from tests.export.helpers import one_pod, run

OLD = Path(__file__).with_name("format-2")


def query(location, sql):
    result = run("query", location, sql, "--format", "json")
    assert result.exit_code == 0, result.output
    return [tuple(row.values()) for row in json.loads(result.stdout)]


@pytest.mark.parametrize("is_stored", [False, True])
def test_every_row_and_finding_is_kept(is_stored, tmp_path):
    folder = tmp_path / "snapshot" if is_stored else OLD / "snapshot"
    if is_stored:
        run("store", "get", OLD / "store", "--out", folder)
    snapshot = open_snapshot(folder)
    assert snapshot.info.format_version == 2
    for name, row_type in TABLES.items():
        assert tuple(in_memory(snapshot.tables[name]).column_names) == row_type.__struct_fields__
    for file in (OLD / "snapshot").iterdir():
        written, read = pq.read_table(file), in_memory(snapshot.tables[file.stem])
        assert pa.Table.from_pylist(read.to_pylist(), written.schema).equals(written)
    assert query(folder, "SELECT pod FROM findings WHERE is_hard") == [("web-0",)]


def test_a_store_takes_new_snapshots_beside_its_old_one(tmp_path):
    store = shutil.copytree(OLD / "store", tmp_path / "store")
    items = one_pod(spec={"tolerations": [{"operator": "Exists", "tolerationSeconds": 9}]})
    items.append(manifest("v1", "Service", "web", "shop"))
    write_snapshot(snapshot_of(items, "prod", TAKEN_AT + timedelta(1)), tmp_path / "new")
    run("store", "add", store, tmp_path / "new")
    assert query(store, "SELECT type FROM services ORDER BY taken_at") == [(None,), ("ClusterIP",)]
    seconds = "SELECT tolerations[1].seconds FROM pod_specs ORDER BY taken_at"
    assert query(store, seconds) == [(None,), (9,)]
    assert query(store, "SELECT count(*) FROM autoscalers") == [(0,)]
    assert query(store, "SELECT count(*) FROM pods") == [(3,)]
