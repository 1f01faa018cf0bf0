"""What the tests of export share."""

from click.testing import CliRunner

from resettle.cli import main
from resettle.snapshot.rows import TABLES
from tests.builders import manifests, snapshot_of

AT = "2026-01-02T00:00:00Z"


def run(*arguments, **options):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)


def rows_of(snapshot, table):
    return snapshot.tables[table].to_pylist(maps_as_pydicts="strict")


def contents(snapshot):
    return {table: rows_of(snapshot, table) for table in TABLES}


def one_pod(**given):
    """A cluster with the pod web-0."""
    return manifests({"a1": {}}, {"web": {"pods": {"a1": 1}} | given})


def pod_in(items, name="web-0"):
    """The pod's row, with its two specs under `spec` and `replacement`."""
    snapshot = snapshot_of(items)
    specs = {spec["spec_id"]: spec for spec in rows_of(snapshot, "pod_specs")}
    (pod,) = (row for row in rows_of(snapshot, "pods") if row["name"] == name)
    return pod | {"spec": specs[pod["spec_id"]], "replacement": specs[pod["replacement_spec_id"]]}


def container(name="app", limits=None, sidecar=False, **requests):
    resources = {"requests": requests, "limits": limits or {}}
    made = {"name": name, "image": f"example.test/{name}:1", "resources": resources}
    return made | ({"restartPolicy": "Always"} if sidecar else {})


def is_in(key, *values, operator="In"):
    """A requirement, spelt the same in manifests and in rows."""
    return {"key": key, "operator": operator, "values": list(values)}
