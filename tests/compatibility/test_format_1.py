"""What commit 0d25e39 wrote still opens whole. Never write the files of format-1/ again.

Their cluster has the nodes a1, which is tainted, and b1, with a pod of each workload on each:
shop/web, shop/api, and locked/locked in a namespace that enforces `baseline`. A reviewer vetoed
web-0, and the rest of the plan was applied.
"""

import json
import shutil
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from resettle.cli import main
from resettle.planfile.folder import read_plan
from resettle.planfile.verify import verify_plan
from resettle.records.folder import dump_record, read_receipt, read_records
from resettle.snapshot.folder import in_memory, open_snapshot, write_snapshot
from resettle.snapshot.rows import TABLES
from tests.builders import snapshot_of
from tests.rules.leaving import leaving

OLD = Path(__file__).with_name("format-1")
FINDINGS = json.loads((OLD / "findings.json").read_text())


def run(*words):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def query(location, sql):
    return json.loads(run("query", location, sql, "--format", "json"))


def assert_whole(folder):
    tables = open_snapshot(folder).tables
    for name, row_type in TABLES.items():
        assert tuple(in_memory(tables[name]).column_names) == row_type.__struct_fields__
    for file in (OLD / "snapshot").iterdir():
        written = pq.read_table(file)
        read = in_memory(tables[file.stem]).select(written.column_names)
        # Nested fields that came later are left out.
        assert (
            pa.Table.from_pylist(read.to_pylist(), written.schema).to_pylist()
            == written.to_pylist()
        )


def test_a_snapshot_keeps_its_rows_its_digest_and_its_findings():
    assert_whole(OLD / "snapshot")
    assert open_snapshot(OLD / "snapshot").digest == read_plan(OLD / "plan").snapshot_digest
    found = json.loads(run("check", OLD / "snapshot", "--format", "json"))
    assert [{key: each[key] for key in FINDINGS[0]} for each in found] == FINDINGS


def test_a_snapshot_fails_closed_on_what_it_lacks(tmp_path):
    run("plan", OLD / "snapshot", "--out", tmp_path / "plan")
    plan = read_plan(tmp_path / "plan")
    assert sorted(move.pod for move in plan.moves) == ["api-0", "web-0"]
    assert [(each.pod, each.reason) for each in plan.blocked] == [("locked-0", "unknown")]
    for words in ("lacks the version of Kubernetes", "No LimitRange"):
        assert any(words in note for note in plan.unverified)


def test_a_store_gives_its_snapshot_back(tmp_path):
    run("store", "get", OLD / "store", "--out", tmp_path / "snapshot")
    assert_whole(tmp_path / "snapshot")
    assert query(OLD / "store", f"SELECT {', '.join(FINDINGS[0])} FROM findings ORDER BY ALL") == (
        FINDINGS
    )
    run("report", OLD / "store", "--out", tmp_path / "report.html")


@pytest.mark.parametrize("days", [-1, 1])
def test_a_store_takes_new_snapshots_beside_its_old_one(tmp_path, days):
    store = shutil.copytree(OLD / "store", tmp_path / "store")
    taken_at = open_snapshot(OLD / "snapshot").info.taken_at + timedelta(days)
    write_snapshot(snapshot_of(leaving(version="v1.34.1"), "prod", taken_at), tmp_path / "new")
    run("store", "add", store, tmp_path / "new")

    versions = query(store, "SELECT kubelet_version FROM nodes WHERE name = 'a1' ORDER BY ALL")
    assert [each["kubelet_version"] for each in versions] == ["v1.34.1", None]
    counts = {"findings": 4, "pods": 7, "pod_refusals": 2, "limit_ranges": 0}
    counted = ", ".join(f"(SELECT count(*) FROM {name}) AS {name}" for name in counts)
    assert query(store, f"SELECT {counted}") == [counts]
    run("report", store, "--out", tmp_path / "report.html")
    run("store", "prune", store, "--keep-last", 1)
    assert len(query(store, "FROM snapshot")) == 1


def test_a_plan_is_sound_and_its_receipt_is_of_it():
    reviewed, receipt = verify_plan(OLD / "plan"), read_receipt(OLD / "plan")
    assert sorted(move.pod for move in reviewed.approved) == ["api-0", "locked-0"]
    assert [move.pod for move in reviewed.vetoed] == ["web-0"]
    assert (receipt.plan_digest, receipt.status) == (reviewed.digest, "applied")


def test_a_receipt_and_a_veto_lose_nothing():
    files = sorted((OLD / "records").glob("*/*.json"))
    assert [file.name.partition("-")[0] for file in files] == ["receipt", "veto"]
    for file, record in zip(files, read_records(OLD / "records"), strict=True):
        assert_within(json.loads(file.read_text()), json.loads(dump_record(record)))


def assert_within(written, read):
    if isinstance(written, dict):
        for key in written:
            assert_within(written[key], read[key])
    elif isinstance(written, list):
        for pair in zip(written, read, strict=True):
            assert_within(*pair)
    else:
        assert written == read


@pytest.mark.parametrize(
    ("kind", "held"),
    [("veto", {"web-0": "vetoed"}), ("receipt", {"web-0": "vetoed", "api-0": "cooldown"})],
)
def test_a_record_still_holds_its_workloads(tmp_path, kind, held):
    (file,) = (OLD / "records").glob(f"*/{kind}-*.json")
    (tmp_path / "records").mkdir()
    shutil.copy(file, tmp_path / "records")
    run("plan", OLD / "snapshot", "--records", tmp_path / "records", "--out", tmp_path / "plan")
    blocked = read_plan(tmp_path / "plan").blocked
    assert {each.pod: each.reason for each in blocked if each.namespace == "shop"} == held
