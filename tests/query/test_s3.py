"""A store in a real SeaweedFS, on loopback."""

import json
import os
import signal
import subprocess
import sys

import pytest
from pyarrow import fs

from resettle.store.location import MARKER, open_store
from tests.builders import manifests
from tests.query.fleet import ARN, query, run
from tests.query.test_store import KILLED_WRITER
from tests.support.processes import free_port, running, wait_for
from tests.support.programs import program

KEY, SECRET, REGION = "test-key", "test-secret", "us-east-1"


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seaweedfs")
    identity = {
        "name": "tests",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = {
        f"{server}.{port}": free_port()
        for server in ("master", "volume", "filer", "s3")
        for port in ("port", "port.grpc")
    }
    command = [
        program("weed"),
        "server",
        f"-dir={folder}",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-s3",
        f"-s3.config={folder / 's3.json'}",
        "-s3.ip.bind=127.0.0.1",
        "-s3.port.iceberg=0",
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=16",
        "-volume.max=32",
        "-volume.minFreeSpace=0",
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    address = f"http://127.0.0.1:{ports['s3.port']}"
    with running(command, folder / "log", cwd=folder), pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        environment = {
            "AWS_ENDPOINT_URL": address,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": str(folder / "no-config"),
            "AWS_SHARED_CREDENTIALS_FILE": str(folder / "no-credentials"),
        }
        for name, value in environment.items():
            patch.setenv(name, value)
        wait_for(lambda: takes_a_file(address), "SeaweedFS")
        yield address


def takes_a_file(address):
    s3 = fs.S3FileSystem(
        access_key=KEY,
        secret_key=SECRET,
        region=REGION,
        endpoint_override=address,
        allow_bucket_creation=True,
        retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=1),
    )
    try:
        s3.create_dir("fleet")
        with s3.open_output_stream("fleet/ready") as file:
            file.write(b"yes")
    except OSError:
        return False
    return True


def test_a_store_in_s3_from_export_to_prune(endpoint, tmp_path, shop_folder):
    store, dump = "s3://fleet/history/v1", tmp_path / "dump.json"
    web = {"pods": {"a1": 3}, "spread": [{"topologyKey": "zone"}]}
    dump.write_text(
        json.dumps({"kind": "List", "items": manifests({"a1": {}, "b1": {}}, {"web": web})})
    )
    export = [sys.executable, "-m", "resettle", "export", "--from", dump, "--store", store]
    writers = [
        subprocess.Popen([*export, "--cluster", ARN, "--at", f"2026-01-0{day}T00:00:00Z"])
        for day in (2, 3)
    ]
    killed = subprocess.Popen(
        [sys.executable, "-c", KILLED_WRITER, "store", "add", store, shop_folder]
    )
    assert [writer.wait() for writer in (*writers, killed)] == [0, 0, -signal.SIGKILL]

    # It breaks its own spread over zones, and the default policy's over nodes.
    history = [(ARN, "shop", f"2026-01-0{day}T00:00:00Z", 3, 2) for day in (2, 3)]
    assert query(store, "--recipe", "skew-history") == history
    assert query(store, "SELECT DISTINCT cluster FROM pods") == [(ARN,)]
    assert query(store, "SELECT count(*) FROM node_facts WHERE day(taken_at) = 3") == [(2,)]

    run("store", "prune", store, "--keep-last", 1)
    assert query(store, "--recipe", "skew-history") == history[1:]
    left = open_store(store).entries(recursive=True)
    assert not [each.path for each in left if "2026-01-02" in each.path and "=arn" in each.path]
    assert MARKER in open_store(store).files("")


def test_a_prefix_that_is_no_store_is_refused(endpoint, shop_folder):
    assert "is not a store" in run("query", "s3://fleet/nothing", "SELECT 1", code=2).stderr
    assert "other than a store" in run("store", "add", "s3://fleet", shop_folder, code=2).stderr


def test_a_wrong_secret_is_an_error_and_not_an_empty_store(endpoint, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-secret")
    refused = run("query", "s3://fleet/history/v1", "SELECT 1", code=1)
    assert "s3://fleet/history/v1: cannot list" in refused.stderr
    assert "not-the-secret" not in refused.stderr
