"""Support bundles: their layouts, the other files in them, and the archives that they come in."""

import bz2
import gzip
import io
import json
import lzma
import subprocess
import sys
import tarfile
import zipfile
from collections import defaultdict

import pyarrow as pa
import pytest
import yaml

from resettle.errors import InputError
from resettle.export.dumps import framing, read_dumps
from resettle.export.kinds import BY_NAME
from tests.builders import TAKEN_AT, snapshot_of
from tests.export import forms
from tests.export.helpers import contents

ITEMS = forms.cluster()
GOOD = {"bundle/cluster.json": forms.as_json(ITEMS)}
EVENTS = "apiVersion: v1\nitems:\n- involvedObject:\n    kind: Pod\n  kind: Event\n"


def kindless(item):
    return {key: value for key, value in item.items() if key not in ("kind", "apiVersion")}


def grouped(path):
    files = defaultdict(list)
    for item in ITEMS:
        words = {"namespace": "cluster", "kind": item["kind"].lower()} | item["metadata"]
        files[path.format(plural=BY_NAME[item["kind"]].plural, **words)].append(item)
    return files.items()


def arrays(path):
    return {name: json.dumps(list(map(kindless, items))) for name, items in grouped(path)}


LAYOUTS = {
    "troubleshoot.sh": arrays("bundle/cluster-resources/{plural}/{namespace}.json"),
    "sonobuoy": arrays("resources/ns/{namespace}/core_v1_{plural}.json"),
    "Insights": {
        name: json.dumps(kindless(item))
        for name, (item,) in grouped("config/{kind}/{namespace}/{name}.json")
        if item["kind"] == "Pod"
    }
    | {"rest.json": forms.as_json([item for item in ITEMS if item["kind"] != "Pod"])},
    "lists without a kind": {
        name: yaml.safe_dump({"metadata": {}, "items": list(map(kindless, items))})
        for name, items in grouped("{plural}.yaml")
    },
    "Rancher": {
        name: yaml.safe_dump(forms.as_list(items) | {"metadata": {"continue": "null"}})
        for name, items in grouped("yamls/{namespace}/v1/{plural}.yaml")
    },
}


def tarred(files, mode="w:gz"):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=mode) as archive:
        for name, given in files.items():
            content = given if isinstance(given, bytes) else given.encode()
            header = tarfile.TarInfo(name)
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))
    return packed.getvalue()


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return packed.getvalue()


PACKINGS = {"folder": dict, "tar.gz": tarred, "tar.xz": lambda f: tarred(f, "w:xz"), "zip": zipped}


def read(content, tmp_path):
    warnings = []
    return read_dumps([forms.save(content, tmp_path)], warnings.append), warnings


def assert_whole(capture):
    assert contents(capture.snapshot("test", TAKEN_AT)) == contents(snapshot_of(ITEMS))


@pytest.mark.parametrize("packing", PACKINGS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_bundle_gives_the_same_snapshot(layout, packing, tmp_path):
    capture, warnings = read(PACKINGS[packing](LAYOUTS[layout]), tmp_path)
    assert_whole(capture)
    assert warnings == []


def test_other_files_are_skipped_with_one_warning(tmp_path):
    event = {"metadata": {"name": "e", "namespace": "pods"}, "reason": "Pulled"}
    others = {
        "a.json": '{"metadata":{},"items":[{"metadata":{"name":"x"}}]}',
        "e2e.yaml": "name: e2e\nitems:\n- name: junit\n",
        "deep.json": '{"metadata": ' + "[" * 500,
        "cut/events.yaml": EVENTS,
        "events/pods.json": json.dumps([event]),
        "pods/web-0/history/events.json": json.dumps([event]),
        "nodes.json": json.dumps({"apiVersion": "longhorn.io/v1", "metadata": {"name": "n"}}),
    }
    capture, warnings = read(GOOD | others | {"._a.json": "\0\5"}, tmp_path)
    assert_whole(capture)
    assert len(warnings) == 1
    assert warnings[0].endswith("the same goes for 6 more")


def test_a_namespace_that_is_called_like_a_kind(tmp_path):
    pod = {"metadata": {"name": "p", "namespace": "jobs"}, "spec": {"containers": [{"name": "a"}]}}
    capture, _ = read(GOOD | {"pods/jobs.json": json.dumps([pod])}, tmp_path)
    assert ("jobs", "p") in {(pod.namespace, pod.name) for pod in capture.pods()}


def test_an_empty_list_counts_for_the_kind_that_its_path_names(tmp_path):
    empty = "apiVersion: v1\nitems: []\nkind: List\nmetadata: {continue: 'null'}\n"
    capture, _ = read(GOOD | {"cronjobs.yaml": empty, "podtemplates.yaml": empty}, tmp_path)
    assert set(capture.kinds) - set(snapshot_of(ITEMS).info.kinds) == {"CronJob"}


@pytest.mark.parametrize(
    ("file", "warning"),
    [
        ("cluster-resources/pods-errors.json", "pods may be missing"),
        ("cluster-scoped-resources/a.json", "collect only some pods"),
    ],
)
def test_a_partial_bundle_is_read_with_a_warning(file, warning, tmp_path):
    assert warning in read(GOOD | {file: '["forbidden"]'}, tmp_path)[1][-1]


COMPRESSIONS = {
    "gz": gzip.compress,
    "xz": lzma.compress,
    "bz2": bz2.compress,
    "zst": lambda content: pa.compress(content, "zstd", asbytes=True),
}
PODS = forms.as_json([item for item in ITEMS if item["kind"] == "Pod"])
REST = {"rest.json": forms.as_json([item for item in ITEMS if item["kind"] != "Pod"])}


@pytest.mark.parametrize("compress", [bytes, *COMPRESSIONS.values()], ids=["plain", *COMPRESSIONS])
def test_concatenated_archives_are_all_read(compress, tmp_path):
    joined = b"".join(compress(tarred(files, "w")) for files in (REST, {"pods.json": PODS}))
    capture, warnings = read(joined, tmp_path)
    assert_whole(capture)
    assert warnings == []


@pytest.mark.parametrize("packing", PACKINGS)
@pytest.mark.parametrize("suffix", COMPRESSIONS)
def test_a_compressed_member_is_read(suffix, packing, tmp_path):
    files = REST | {f"pods.json.{suffix}": COMPRESSIONS[suffix](PODS.encode())}
    capture, warnings = read(PACKINGS[packing](files), tmp_path)
    assert_whole(capture)
    assert warnings == []


@pytest.mark.parametrize("packing", ["folder", "tar.gz"])
@pytest.mark.parametrize(
    "name", ["pods.json.lz4", "pods.txt", "pods", "all.yaml.1", "more.tgz", "more.zip", "all.gz"]
)
def test_a_file_that_may_hold_objects_is_never_skipped_in_silence(name, packing, tmp_path):
    files = GOOD | {name: PODS, "logs/app.log.gz": "", "notes.txt": ""}
    capture, (warning,) = read(PACKINGS[packing](files), tmp_path)
    assert warning.endswith(
        f"{name}: not opened; if it holds Kubernetes objects, give it to --from by itself"
    )
    assert capture.lacks_pods == name.startswith("pods")


def test_a_link_that_is_not_followed_is_named(tmp_path):
    folder = forms.save(GOOD, tmp_path)
    (folder / "more").symlink_to(tmp_path, target_is_directory=True)
    with tarfile.open(tmp_path / "dump.tar", "w") as archive:
        archive.add(folder, "dump")
    for path in (folder, tmp_path / "dump.tar"):
        warnings = []
        read_dumps([path], warnings.append)
        assert ["more: not opened" in each for each in warnings] == [True]


@pytest.mark.parametrize(
    ("files", "lacks_pods"),
    [
        ({}, False),
        ({"cluster-resources/pods-errors.json": '["forbidden"]'}, True),
        ({"cluster-resources/jobs-errors.json": '["forbidden"]'}, False),
        ({"cluster-scoped-resources/a.log": ""}, True),
        ({"pods/shop.json": ""}, True),
        ({"a.json": "Error from server (Forbidden): pods is forbidden\n" + PODS}, True),
        ({"a.json": "Error from server (Forbidden): jobs.batch is forbidden\n" + PODS}, False),
    ],
)
def test_a_snapshot_says_whether_it_is_known_to_lack_pods(files, lacks_pods, tmp_path):
    capture, _ = read(GOOD | files, tmp_path)
    assert capture.snapshot("test", TAKEN_AT).info.lacks_pods == lacks_pods


OLD_DUMP = json.dumps(
    {"selfLink": "/api/v1/nodes", "resourceVersion": "7", "Items": [{"name": "a1", "Spec": {}}]},
    indent=4,
)
PLAIN_TAR = tarred(GOOD | {"more.json": "{}"}, "w")
LAST_HEADER = PLAIN_TAR.index(b"more.json")
REFUSED = {
    "cut pods": (tarred(GOOD | {"pods/a.json": '{"ki'}), "dump: pods/a.json: .*truncated"),
    "cut budgets": (GOOD | {"b.yaml": "items:\n- kind: PodDisruptionBudget\n  me"}, "b.yaml"),
    "one page": (GOOD | {"pods.yaml": "kind: List\nmetadata: {continue: x}\n"}, "one page"),
    "cut gzip": (tarred(GOOD)[:-9], "truncated"),
    "wrong checksum": (tarred(GOOD)[:-8] + bytes(8), "damaged"),
    "tar cut between files": (PLAIN_TAR[:LAST_HEADER], "truncated"),
    "tar cut in a file": (PLAIN_TAR[:2000], "truncated"),
    "damaged header": (PLAIN_TAR.replace(b"more.json", b"mere.json"), "damaged"),
    "cut zip": (zipped(GOOD)[:-30], "truncated"),
    "second archive cut": (tarred(GOOD) + tarred(GOOD)[:-40], "truncated"),
    "gzip after xz": (tarred(GOOD, "w:xz") + tarred(GOOD), "damaged"),
    "gzip after bzip2": (tarred(GOOD, "w:bz2") + tarred(GOOD), "Invalid data"),
    "JSON after a tar": (PLAIN_TAR + b"{}", "damaged"),
    "two zips": (zipped(GOOD) + zipped({"a.json": "{}"}), "joined to another file"),
    "a tar after a zip": (zipped(GOOD) + tarred(GOOD), "joined to another file"),
    "cut zstd": (COMPRESSIONS["zst"](PLAIN_TAR)[:-9], "Truncated"),
    "kubectl 1.13": (OLD_DUMP, "kubectl 1.13 or older"),
    "kubectl 1.13, a folder": ({"nodes.json": OLD_DUMP}, "nodes.json: .*kubectl 1.13 or older"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_damaged_bundle_is_refused(name, tmp_path):
    content, cause = REFUSED[name]
    with pytest.raises(InputError, match=cause):
        read(content, tmp_path)


@pytest.mark.parametrize(
    ("kind", "cause"), [(tarfile.REGTYPE, "32 GiB"), (tarfile.GNUTYPE_LONGNAME, "32 MiB")]
)
def test_a_huge_member_is_refused_before_it_is_unpacked(kind, cause, tmp_path):
    header = tarfile.TarInfo("a.log")
    header.size, header.type = 2**36, kind
    bomb = gzip.compress(header.tobuf(tarfile.GNU_FORMAT)) + gzip.compress(bytes(2**20)) * 5000
    with pytest.raises(InputError, match=cause):
        read(bomb, tmp_path)


@pytest.mark.parametrize("pack", [tarred, zipped])
def test_the_limit_on_files(pack, tmp_path, monkeypatch):
    monkeypatch.setattr(framing, "MAX_FILES", 1)
    with pytest.raises(InputError, match="limit of 1 files"):
        read(pack(GOOD | {"a.log": ""}), tmp_path)


def test_a_tar_from_a_pipe_writes_nothing_but_the_snapshot(tmp_path):
    command = [sys.executable, "-m", "resettle", "export", "--from", "-", "--out", "snapshot"]
    bundle = tarred({"../cluster.json": forms.as_json(ITEMS)})
    (work := tmp_path / "work").mkdir()
    subprocess.run(command, input=bundle, cwd=work, check=True)
    assert [*tmp_path.iterdir(), *work.iterdir()] == [work, work / "snapshot"]
