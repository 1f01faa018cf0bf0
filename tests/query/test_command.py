import json
import subprocess
import sys
from datetime import timedelta

import duckdb
import polars as pl
import pyarrow.parquet as pq
import pytest
import yaml

from resettle import api
from tests.builders import TAKEN_AT, policy_document
from tests.query.fleet import query, run

SQL = "SELECT name, labels['topology.kubernetes.io/zone'] AS zone FROM nodes ORDER BY name LIMIT 2"


@pytest.mark.parametrize(
    ("style", "expected"),
    [
        ("table", "name  zone\n----  ----\na1    a\na2    a\n"),
        ("csv", "name,zone\na1,a\na2,a\n"),
        ("json", '[\n  {"name": "a1", "zone": "a"},\n  {"name": "a2", "zone": "a"}\n]\n'),
    ],
)
def test_formats(shop_folder, style, expected):
    assert run("query", shop_folder, SQL, "--format", style).stdout == expected


def test_sql_comes_from_a_file_or_stdin(shop_folder, tmp_path):
    (tmp_path / "q.sql").write_text(f"\ufeff-- zones\n{SQL};\n", encoding="utf-8")
    expected = run("query", shop_folder, SQL).stdout
    assert run("query", shop_folder, "--file", tmp_path / "q.sql").stdout == expected
    assert run("query", shop_folder, f"-- zones, a=b\n{SQL}").stdout == expected
    assert run("query", shop_folder, "-", stdin=SQL).stdout == expected
    assert run("query", shop_folder, stdin=SQL).stdout == expected


def test_parameters_are_values_of_the_type_that_their_place_needs(shop_folder):
    sql = "SELECT name FROM pods WHERE namespace = $ns AND cpu_millicores > $cpu ORDER BY name"
    assert query(shop_folder, sql, "-p", "ns=bank", "-p", "cpu=95") == [("db-0",), ("db-1",)]
    assert query(shop_folder, sql, "-p", "ns=' OR '' = '", "-p", "cpu=0") == []


def test_several_statements_give_the_last_result(shop_folder):
    sql = "CREATE TABLE few AS FROM nodes WHERE name < 'b'; SELECT count(*) FROM few"
    assert query(shop_folder, sql) == [(2,)]


def test_explain_keeps_its_lines(shop_folder):
    assert run("query", shop_folder, "EXPLAIN FROM pods").stdout.count("\n") > 3


def test_intervals_reach_parquet_and_polars(shop, shop_folder, tmp_path):
    sql = "SELECT DISTINCT taken_at - created_at AS age, NULL::INTERVAL, INTERVAL 0 DAY FROM nodes"
    run("query", shop_folder, sql, "--out", tmp_path / "out.parquet")
    expected = [(timedelta(days=1), None, timedelta(0))]
    assert pl.read_parquet(tmp_path / "out.parquet").rows() == shop.sql(sql).rows() == expected


def test_show_tables_lists_the_views(shop_folder):
    assert {("pods",), ("findings",)} <= set(query(shop_folder, "show tables;"))


def test_parquet_keeps_types(shop_folder, tmp_path):
    sql = "SELECT taken_at, name, labels, name FROM nodes WHERE name = 'a1'"
    assert run("query", shop_folder, sql, "--out", tmp_path / "out.parquet").stdout == ""
    (row,) = pq.read_table(tmp_path / "out.parquet").to_pylist()
    assert (row["taken_at"], row["name"], row["name_1"]) == (TAKEN_AT, "a1", "a1")
    assert dict(row["labels"])["kubernetes.io/hostname"] == "a1"


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_query_that_fails_late_leaves_the_old_file(shop_folder, tmp_path, name):
    (tmp_path / name).write_text("old")
    sql = "SELECT if(range = 30000, error('late'), range) FROM range(40000)"
    assert "late" in run("query", shop_folder, sql, "--out", tmp_path / name, code=2).stderr
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("sql", "line", "culprit"),
    [
        ("SELECT name\nFROM pods WHERE nod = 1", "LINE 2: FROM pods WHERE nod = 1", "nod "),
        ("SELEC 1", "LINE 1: SELEC 1", "SELEC"),
        ("FROM finding", "LINE 1: FROM finding", "finding"),
    ],
)
def test_an_error_points_at_its_place(shop_folder, sql, line, culprit):
    result = run("query", shop_folder, sql, code=2)
    *_, shown, carets = result.stderr.splitlines()
    assert (result.stdout, shown, carets.index("^")) == ("", line, line.index(culprit))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["FROM finding"], "did you mean findings?"),
        (["-- nothing"], "there is no SQL to run"),
        (["SELECT $a"], "parameters: a"),
        (["SELECT $a", "-p", "a"], "not of the form NAME=VALUE"),
        (["--file", "missing.sql"], "missing.sql: cannot read"),
        (["--recipe", "zone-failur"], "did you mean zone-failure?"),
        (["--recipe", "zone-failure", "-p", "z=a"], "no parameter 'z'; it takes: zone"),
        (["SELECT 1", "--recipe", "zone-failure"], "cannot be used together"),
        (["SELECT 1", "--format", "parquet"], "needs --out"),
        (["SELECT 1", "--out", "rows.xls"], "Give --format"),
        (
            ["SELECT 1", "--cluster", "prod"],
            "no snapshot is of the cluster 'prod'; there are: 'shop'",
        ),
        (["SELECT 1", "--records", "missing"], "missing: is not a folder of records"),
        (["--describe", "workload"], "did you mean workloads?"),
        (["SELECT error(chr(27) || '[2J')"], "\\x1b[2J"),
    ],
)
def test_bad_input_is_named(shop_folder, arguments, message):
    assert message in run("query", shop_folder, *arguments, code=2).stderr


def test_a_source_must_be_a_snapshot_or_a_store_and_be_given_once(shop_folder, tmp_path):
    assert "is not a snapshot" in run("query", tmp_path, "SELECT 1", code=2).stderr
    twice = run("query", shop_folder, "--with", shop_folder, "SELECT 1", code=2)
    assert "is given twice" in twice.stderr


def test_policy_decides_the_findings(shop_folder, tmp_path):
    policy = tmp_path / "policy.yaml"
    policy.write_text(yaml.safe_dump(policy_document({"RemoveDuplicates": {}})))
    sql = "SELECT DISTINCT rule FROM findings"
    assert query(shop_folder, sql, "--policy", policy) == [("RemoveDuplicates",)]


def test_list_and_describe_need_no_snapshot():
    kinds = {name: kind for name, kind, _ in query("--list")}
    assert [kinds[name] for name in ("workloads", "pods", "zone-failure", "pod_facts")] == [
        "view",
        "table",
        "recipe",
        "internal",
    ]
    assert ("skew", "BIGINT", "most_pods - least_pods.") in query("--describe", "spread_skew")
    assert "FROM replica_places" in run("query", "--describe", "zone-failure").stdout


def test_the_duckdb_file_stands_alone(own_store, tmp_path):
    file = tmp_path / "it's a fleet.duckdb"
    run("query", own_store, "--duckdb", file)
    own_store.rename(tmp_path / "gone")
    with duckdb.connect(file, read_only=True) as other:
        assert other.sql("SELECT count(*), max(worst_skew) FROM namespace_skew").fetchall() == [
            (5, 5)
        ]
        assert other.sql("SELECT count(*) FROM nodes").fetchall() == [(16,)]
        comment = "SELECT comment FROM duckdb_columns() WHERE column_name = 'worst_skew'"
        assert other.sql(comment).fetchall() == [("The greatest skew of any.",)]


def test_the_duckdb_file_replaces_nothing_else(shop_folder, tmp_path):
    (tmp_path / "notes").write_text("precious")
    refused = run("query", shop_folder, "--duckdb", tmp_path / "notes", code=2)
    assert "is not a DuckDB file" in refused.stderr
    assert (tmp_path / "notes").read_text() == "precious"


def test_a_query_of_a_table_imports_nothing_that_it_does_not_need(shop_folder):
    command = [sys.executable, "-X", "importtime", "-m", "resettle", "query", shop_folder]
    done = subprocess.run(
        [*command, "SELECT count(*) AS n FROM pods", "--format", "json"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert json.loads(done.stdout) == [{"n": 12}]
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert not imported & {"polars", "kubernetes", "jinja2", "yaml", "rich", "prompt_toolkit"}


def test_the_api_gives_polars_frames_and_plain_errors(shop_folder):
    with api.open(shop_folder) as cluster:
        frame = cluster.sql("SELECT name FROM pods WHERE node_name IN $text", text=["c1"])
        assert frame.equals(pl.DataFrame({"name": ["logs-0"]}))
        assert cluster.sql("FROM pods WHERE false").schema["priority"] == pl.Int64
        with pytest.raises(api.InputError, match="LINE 1: SELECT nope"):
            cluster.sql("SELECT nope FROM pods")
