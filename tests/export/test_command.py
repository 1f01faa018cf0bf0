from datetime import UTC, datetime

import pytest

from resettle.snapshot.folder import open_snapshot
from tests.export import forms
from tests.export.helpers import AT, run

pytestmark = pytest.mark.usefixtures("no_ambient_cluster")

DUMP = forms.as_json(forms.cluster())


def export(*arguments, dump=DUMP):
    return run("export", "--from", "-", *arguments, input=dump)


def test_without_options_the_time_is_now_and_the_name_is_cluster(tmp_path):
    before = datetime.now(UTC).replace(microsecond=0)
    result = export("--out", tmp_path / "snapshot")
    assert (result.exit_code, result.stdout) == (0, "")
    info = open_snapshot(tmp_path / "snapshot").info
    assert info.cluster == "cluster"
    assert before <= info.taken_at <= datetime.now(UTC)


@pytest.mark.parametrize("at", [AT, "2026-01-02", "2026-01-02 01:00+01:00"])
def test_the_name_and_the_time_can_be_given(at, tmp_path):
    export("--cluster", "arn:aws:eks:1:cluster/shop", "--at", at, "--out", tmp_path / "snapshot")
    info = open_snapshot(tmp_path / "snapshot").info
    assert info.cluster == "arn:aws:eks:1:cluster/shop"
    assert info.taken_at == datetime(2026, 1, 2, tzinfo=UTC)


def test_several_dumps_in_any_order_give_the_same_bytes(tmp_path):
    items = forms.cluster()
    (tmp_path / "part.yaml").write_text(forms.as_yaml(items[:6][::-1]))
    export("--at", AT, "--out", tmp_path / "whole")
    parts = ("--from", tmp_path / "part.yaml", "--at", AT, "--out", tmp_path / "parts")
    export(*parts, dump=forms.as_json(items[6:]))
    assert open_snapshot(tmp_path / "whole").digest == open_snapshot(tmp_path / "parts").digest


def test_a_failed_export_leaves_the_earlier_snapshot(tmp_path):
    export("--out", tmp_path / "snapshot")
    digest = open_snapshot(tmp_path / "snapshot").digest
    result = export("--out", tmp_path / "snapshot", dump=DUMP[:-500])
    assert (result.exit_code, "standard input: line" in result.stderr) == (2, True)
    assert open_snapshot(tmp_path / "snapshot").digest == digest


def test_a_folder_that_holds_something_else_is_left_alone(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    assert export("--out", tmp_path).exit_code == 2
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "either --out or --store"),
        (["--out", "a", "--store", "b"], "either --out or --store"),
        (["--out", "a", "--context", "b"], "--from reads no cluster"),
        (["--out", "a", "--at", "01/02/2026"], "is not a time"),
        (["--out", "a", "--cluster", " "], "printable name"),
    ],
)
def test_bad_usage(arguments, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = export(*arguments)
    assert (result.exit_code, words in result.stderr) == (2, True)


def test_a_store_gets_one_snapshot_for_each_cluster_and_time(tmp_path):
    for name in ("arn:aws:eks:1:cluster/shop", "staging"):
        assert export("--cluster", name, "--at", AT, "--store", tmp_path).exit_code == 0
    sql = "SELECT cluster, count(*) AS pods FROM pods GROUP BY ALL ORDER BY ALL"
    assert run("query", tmp_path, sql, "--format", "csv").stdout.split() == [
        "cluster,pods",
        "arn:aws:eks:1:cluster/shop,3",
        "staging,3",
    ]
