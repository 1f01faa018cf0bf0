"""A damaged snapshot or store gets a refusal from every command."""

import random
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from resettle.cli import main
from resettle.errors import InputError
from resettle.snapshot.folder import open_snapshot, write_snapshot
from resettle.store.location import MARKER
from tests.builders import snapshot_of
from tests.rules.leaving import leaving

pytestmark = pytest.mark.afresh

OF_SNAPSHOTS = [
    "check IT",
    "plan IT --out OUT",
    "explain IT shop/web-0",
    "simulate IT --lose a1",
    "query IT FROM/**/pods",
    "report IT --out OUT",
    "store add OUT IT",
]
READING_PODS = ["query IT FROM/**/pod_facts", "store get IT --out OUT"]
OF_STORES = [
    *READING_PODS,
    "report IT --out OUT",
    "store list IT",
    "store prune IT --keep-last 1",
    "store add IT WHOLE",
]


def with_column(name, values):
    def damage(file):
        table = pq.ParquetFile(file).read()
        pq.write_table(table.set_column(table.column_names.index(name), name, values), file)

    return damage


def overwritten(file):
    content = file.read_bytes()
    file.write_bytes(content[:4] + b"\xff" * 400 + content[404:])


DAMAGES = {
    "cut short": lambda file: file.write_bytes(file.read_bytes()[:-9]),
    "overwritten inside": overwritten,
    "another type": with_column("labels", pa.array([1])),
    "a null": with_column("uid", pa.array([None], pa.string())),
    "not text": with_column("name", pa.array([b"\xff"]).view(pa.string())),
}


def run(command, **paths):
    return CliRunner().invoke(main, [str(paths.get(word, word)) for word in command.split()])


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    write_snapshot(snapshot_of(leaving()), folder / "snapshot")
    assert run("store add OUT IT", OUT=folder / "store", IT=folder / "snapshot").exit_code == 0
    return folder


def assert_refused(commands, name, whole, damaged):
    for command in commands:
        out = damaged.with_name("out")
        result = run(command, IT=damaged, OUT=out, WHOLE=whole / "snapshot")
        assert (result.exit_code, name in result.stderr) == (2, True), (command, result.output)
        assert not out.exists()


@pytest.mark.parametrize("damage", DAMAGES)
def test_damaged_pods_in_a_snapshot(whole, tmp_path, damage):
    copy = shutil.copytree(whole / "snapshot", tmp_path / "snapshot")
    DAMAGES[damage](copy / "pods.parquet")
    assert_refused(OF_SNAPSHOTS, "pods.parquet: is damaged", whole, copy)


@pytest.mark.parametrize("damage", ["cut short", "overwritten inside"])
def test_damaged_pods_in_a_store(whole, tmp_path, damage):
    copy = shutil.copytree(whole / "store", tmp_path / "store")
    (file,) = copy.glob("pods/*/*/*.parquet")
    DAMAGES[damage](file)
    assert_refused(READING_PODS, file.name, whole, copy)
    assert_refused(["query IT FROM/**/pods"], "error: ", whole, copy)  # Arrow may name no file


@pytest.mark.parametrize(
    "text", [pytest.param("[" * 200_000, id="nested"), '{"format_version": "one"}', "[]", ""]
)
def test_a_damaged_marker(whole, tmp_path, text):
    copy = shutil.copytree(whole / "store", tmp_path / "store")
    (copy / MARKER).write_text(text)
    assert_refused(OF_STORES, f"{MARKER}: is damaged", whole, copy)


def test_one_wrong_byte_is_refused_or_changes_nothing(whole, tmp_path):
    copy = shutil.copytree(whole / "snapshot", tmp_path / "snapshot")
    file, rng, refused = copy / "pods.parquet", random.Random(0), 0
    content, rows = file.read_bytes(), pq.read_table(file).to_pylist()
    pages = len(content) - pq.read_metadata(file).serialized_size
    for _ in range(100):
        changed = bytearray(content)
        changed[rng.randrange(pages)] ^= 1 << rng.randrange(8)
        file.write_bytes(changed)
        try:
            assert pq.read_table(open_snapshot(copy).tables["pods"]).to_pylist() == rows
        except InputError:
            refused += 1
    assert refused > 30


def test_a_table_that_another_tool_rewrote_still_opens(whole, tmp_path):
    copy = shutil.copytree(whole / "snapshot", tmp_path / "snapshot")
    with_column("name", pa.array(["web-0"], pa.large_string()))(copy / "pods.parquet")
    assert "web-0" in run("query IT FROM/**/findings", IT=copy).stdout
