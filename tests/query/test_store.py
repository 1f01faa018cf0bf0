import os
import signal
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import duckdb
import pytest
import yaml

from resettle import api
from resettle.errors import ResettleError
from resettle.query.session import open_session
from resettle.snapshot.folder import open_snapshot
from resettle.store.layout import Write, snapshots_in
from resettle.store.location import MARKER, Store, open_store
from resettle.store.write import add_snapshot
from tests.builders import manifests, policy_document, policy_of, snapshot_of
from tests.query.fleet import ARN, day, query, run

KILLED_WRITER = """
import os, signal, sys
from resettle.cli import main
from resettle.store.location import Store

put = Store.put
def put_or_die(store, path, content):
    if path.startswith("snapshot/"):
        os.kill(os.getpid(), signal.SIGKILL)
    put(store, path, content)
Store.put = put_or_die
main(sys.argv[1:])
"""
PROD_DAYS = "SELECT day(taken_at) FROM snapshots WHERE cluster = 'prod' ORDER BY ALL"


def files_in(folder):
    return {file for file in folder.rglob("*") if file.is_file()}


def test_any_hive_reader_sees_cluster_and_time(fleet_store):
    sql = "SELECT cluster, count(DISTINCT taken_at) FROM read_parquet($1) GROUP BY ALL ORDER BY ALL"
    files = f"{fleet_store}/nodes/*/*/*.parquet"
    assert duckdb.connect().execute(sql, [files]).fetchall() == [(ARN, 1), ("prod", 4)]


@pytest.mark.parametrize("name", [ARN, "..", "../../x", "NULL", "a=b%2F c+é", "*"])
def test_a_cluster_name_is_one_path_segment_and_comes_back(name):
    write = Write.new(name, datetime(2026, 1, 2, 3, 4, 5, 678, UTC))
    assert write.file("pods").count("/") == 3
    assert Write.of_file(write.file("pods")) == write


def test_rules_are_evaluated_within_each_snapshot_stored_or_not(fleet_store):
    stored = query(
        fleet_store, "SELECT cluster, day(taken_at), pods, skew FROM spread_skew ORDER BY ALL"
    )
    assert stored == [
        (ARN, 3, 3, 0),
        *(("prod", d, 6, s) for d, s in [(2, 4), (3, 0), (4, 3), (5, 5)]),
    ]
    internal = """
        SELECT cluster, day(taken_at), pods, skew FROM spread_skews WHERE taken_at = $t ORDER BY ALL
    """
    assert query(fleet_store, internal, "-p", "t=2026-01-03") == [stored[0], stored[2]]


def test_a_view_that_an_older_writer_did_not_store_is_evaluated(own_store):
    sql = "FROM node_utilization ORDER BY ALL"
    expected = query(own_store, sql)
    min(files_in(own_store / "node_utilization")).unlink()
    assert query(own_store, sql) == expected


def test_a_snapshot_keeps_the_policy_that_it_was_added_with(shop_folder, tmp_path):
    store, policy = tmp_path / "store", tmp_path / "policy.yaml"
    add_snapshot(
        open_store(str(store)), open_snapshot(shop_folder), policy_of({"RemoveDuplicates": {}})
    )
    assert query(store, "SELECT DISTINCT rule FROM findings") == [("RemoveDuplicates",)]
    assert query(store, "SELECT rule FROM policy_strategies") == [("RemoveDuplicates",)]
    policy.write_text(yaml.safe_dump(policy_document({"RemovePodsViolatingNodeTaints": {}})))
    assert query(store, "SELECT pod FROM findings WHERE pod > ''", "--policy", policy) == [
        ("cart-0",)
    ]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*) FROM nodes WHERE cluster = 'prod' AND taken_at >= '2026-01-05'",
        "SELECT count(*) FROM nodes n WHERE n.cluster LIKE 'p%' AND day(n.taken_at) IN (5, 6)",
        "SELECT count(*) FROM nodes WHERE taken_at = (SELECT max(taken_at) FROM snapshots)",
        """SELECT count(*) FROM node_utilization
           JOIN node_facts USING (cluster, taken_at, node_name)
           WHERE taken_at > '2026-01-04' AND node_name > ''""",
        """SELECT count(DISTINCT name) FROM nodes LEFT JOIN node_taints USING (cluster, taken_at)
           WHERE taken_at > '2026-01-04'""",
        "WITH every AS (FROM nodes) SELECT count(*) FROM every WHERE taken_at > '2026-01-04'",
    ],
)
def test_only_the_partitions_that_a_filter_names_are_read(own_store, sql):
    for file in own_store.glob("*/*/*/*.parquet"):
        if "2026-01-05" not in file.parent.name:
            file.write_text("reading this would fail")
    assert query(own_store, sql) == [(4,)]
    assert ".parquet" in run("query", own_store, "SELECT max(name) FROM nodes", code=2).stderr


@pytest.mark.parametrize(
    "sql",
    [
        "FROM nodes WHERE cluster = 'prod' OR name = 'a1'",
        "FROM nodes WHERE cluster = 'none'",
        "FROM nodes a, nodes b WHERE a.cluster = 'prod' AND b.cluster <> 'prod'",
        "FROM snapshots s LEFT JOIN findings f USING (cluster, taken_at) WHERE f.cluster IS NULL",
        "FROM nodes LEFT JOIN findings USING (cluster, taken_at) WHERE taken_at = '2026-01-05'",
        "FROM nodes LEFT JOIN namespace_skew USING (taken_at) WHERE nodes.cluster <> 'prod'",
        """FROM snapshots s LEFT JOIN findings f ON f.taken_at = s.taken_at
           WHERE f.taken_at IS NULL OR f.taken_at > '2026-01-04'""",
        "FROM nodes a FULL JOIN findings b USING (cluster, taken_at) WHERE day(a.taken_at) < 4",
        """FROM snapshots s ASOF JOIN namespace_skew n
           ON s.cluster = n.cluster AND s.taken_at > n.taken_at
           WHERE n.taken_at = '2026-01-02'""",
        "FROM nodes AS n (taken_at, cluster) WHERE taken_at = 'prod'",
        "FROM nodes n WHERE cluster = 'x' OR n::VARCHAR LIKE '%retiring%'",
        "FROM nodes WHERE taken_at = (SELECT min(taken_at) FROM findings WHERE pod > '')",
        """FROM (WITH snapshots AS (SELECT 'prod' AS cluster)
           FROM nodes WHERE cluster NOT IN (SELECT cluster FROM snapshots))""",
        "FROM (FROM nodes WHERE cluster = 'prod' UNION ALL FROM nodes)",
        "FROM (FROM nodes ORDER BY taken_at, cluster LIMIT 5) WHERE cluster = 'prod'",
        "FROM nodes n ANTI JOIN findings USING (cluster) WHERE taken_at = '2026-01-03'",
    ],
)
def test_pruning_never_changes_an_answer(fleet_store, sql):
    unpruned = open_session([str(fleet_store)])
    unpruned.attach(["nodes", "findings", "namespace_skew"])
    counting = f"SELECT count(*) {sql}"
    assert query(fleet_store, counting) == unpruned.connection.execute(counting).fetchall()


def test_a_killed_writer_leaves_nothing_that_a_reader_sees(own_store, shop_folder):
    before, counts = (
        files_in(own_store),
        "SELECT cluster, count(*) FROM pods GROUP BY ALL ORDER BY ALL",
    )
    expected = query(own_store, counts)
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_WRITER, "store", "add", own_store, shop_folder]
    )
    assert killed.returncode == -signal.SIGKILL
    assert query(own_store, counts) == expected

    left = files_in(own_store) - before
    run("store", "prune", own_store, "--keep-last", 9)
    assert left
    assert left < files_in(own_store), "they might be those of a writer that is still at work"
    for file in files_in(own_store):
        os.utime(file, (0, 0))
    run("store", "prune", own_store, "--keep-last", 9)
    assert files_in(own_store) == before


def test_writing_a_time_again_replaces_it_in_one_step(own_store, default_policy, monkeypatch):
    seen, put, files = [], Store.put, len(files_in(own_store))

    def put_and_look(store, path, content):
        put(store, path, content)
        if path.startswith(("nodes/", "workloads/", "snapshot/")):
            seen.extend(query(own_store, "SELECT count(*) FROM nodes WHERE cluster LIKE 'arn%'"))

    monkeypatch.setattr(Store, "put", put_and_look)
    again = snapshot_of(manifests({"a1": {}}), ARN, day(3))
    add_snapshot(open_store(str(own_store)), again, default_policy)
    assert seen == [(3,), (3,), (1,)]
    assert len(files_in(own_store)) == files


def test_a_write_that_fails_takes_its_files_back(own_store, default_policy):
    (own_store / "pods" / "cluster=new").write_text("a file, where a folder has to go")
    before = files_in(own_store)
    with pytest.raises(ResettleError, match="cannot write"):
        add_snapshot(open_store(str(own_store)), snapshot_of(manifests({}), "new"), default_policy)
    assert files_in(own_store) == before


def test_clusters_write_to_a_new_store_at_once(folder_of, tmp_path):
    names, store = ["one", "two", "two"], tmp_path / "store"
    folders = [folder_of({"a1": {}}, name=name, cluster=name) for name in names]
    command = [sys.executable, "-m", "resettle", "store", "add", store]
    writers = [subprocess.Popen([*command, folder]) for folder in folders]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert query(store, "SELECT cluster FROM nodes ORDER BY ALL") == [("one",), ("two",)]


def test_prune(own_store):
    since_day_4 = datetime.now(UTC) - day(4) + timedelta(hours=1)
    older_than = ("--older-than", f"{since_day_4.total_seconds():.0f}s")
    rehearsal = run("store", "prune", own_store, *older_than, "--dry-run")
    assert "Would remove 2 of 5 snapshots" in rehearsal.stderr
    assert len(snapshots_in(open_store(str(own_store)))) == 5

    (own_store / "pods" / "notes.txt").write_text("not ours")
    assert run("store", "prune", own_store, *older_than).stdout == rehearsal.stdout
    assert query(own_store, PROD_DAYS) == [(4,), (5,)]
    assert not list(own_store.glob("*/*/taken_at=2026-01-02*"))
    run("store", "prune", own_store, "--keep-last", 0, "--cluster", "prod")
    assert run("store", "list", own_store, "--format", "csv").stdout == (
        f"cluster,taken_at\n{ARN},2026-01-03T00:00:00Z\n"
    )
    run("store", "prune", own_store, "--keep-last", 0)
    assert {file.name for file in files_in(own_store)} == {MARKER, "notes.txt"}
    assert query(own_store, "SELECT count(*) FROM pods") == [(0,)]


def test_a_snapshot_comes_back_out(fleet_store, tmp_path):
    run(
        "store",
        "get",
        fleet_store,
        "--cluster",
        "prod",
        "--at",
        "2026-01-03T12:00",
        "--out",
        tmp_path,
    )
    original = api.open(fleet_store).sql("FROM pods WHERE cluster = 'prod' AND day(taken_at) = 3")
    assert api.open(tmp_path).view("pods").equals(original)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["prune", "STORE"], "Give --older-than, --keep-last or both"),
        (["prune", "STORE", "--older-than", "soon"], "expected a duration"),
        (
            ["prune", "STORE", "--keep-last", "1", "--cluster", "prd"],
            "no snapshot is of the cluster",
        ),
        (["prune", "SNAPSHOT", "--keep-last", "1"], "is not a store"),
        (["add", "SNAPSHOT", "SNAPSHOT"], "holds something other than a store"),
        (["get", "STORE", "--out", "unused"], "choose one with --cluster"),
        (["list", "gs://bucket"], "a store is a folder or s3://"),
        (["list", "s3://"], "a store is a folder or s3://"),
        (["list", "s3://key:hunter2@bucket/"], "takes no credentials"),
    ],
)
def test_bad_input_is_named(fleet_store, shop_folder, arguments, message):
    places = {"STORE": fleet_store, "SNAPSHOT": shop_folder}
    refused = run("store", *(places.get(each, each) for each in arguments), code=2)
    assert message in refused.stderr
    assert "hunter2" not in refused.stderr


def test_a_newer_store_is_refused(own_store):
    (own_store / MARKER).write_text('{"format_version": 2}')
    assert "upgrade resettle" in run("query", own_store, "SELECT 1", code=2).stderr
