"""From a snapshot whose reserve is outgrown to the dashboard."""

from datetime import UTC, datetime

from resettle.planfile.folder import read_plan
from resettle.snapshot.folder import write_snapshot
from tests.builders import ZONE, find, manifests, snapshot_of
from tests.groups import in_pool, node_pool, placeholders
from tests.propose.test_dashboard import dashboard
from tests.query.fleet import run


def test_the_dashboard_says_that_the_reserve_is_too_small(team, tmp_path):
    workloads = {
        "web": {"kind": "Deployment", "pods": {"a1": 1, "b1": 1}, "cpu": 5},
        "reserve": placeholders({"b1": 1}, 1) | {"kind": "Deployment"},
    }
    items = manifests(dict.fromkeys(("a1", "b1"), in_pool("main")), workloads, [node_pool("main")])
    find(items, "Deployment", "reserve")["metadata"]["annotations"] = {"resettle.io/reserve": ZONE}
    write_snapshot(snapshot_of(items, "prod", datetime.now(UTC)), tmp_path / "snapshot")
    run("plan", tmp_path / "snapshot", "--out", tmp_path / "plan")
    body = dashboard(team, read_plan(tmp_path / "plan")).body
    assert (
        f"The reserve is too small:** losing {ZONE}=a would leave at least 1 pod without room"
        in body
    )
    assert "resettle advise --reserve" in body
