import json

import msgspec

from resettle.snapshot import rows
from resettle.snapshot.arrow import table_of
from tests.builders import TAKEN_AT, capture_of, find, manifests, snapshot_of, uid_of
from tests.export.helpers import contents, one_pod, pod_in, rows_of


def pod_uids(capture):
    return [pod["uid"] for pod in rows_of(capture.snapshot("test", TAKEN_AT), "pods")]


def test_a_capture_that_follows_changes_equals_a_fresh_one():
    before = one_pod(pods={"a1": 2}, templateOnly={"nodeSelector": {"v": "1"}})
    after = one_pod(pods={"a1": 1}, templateOnly={"nodeSelector": {"v": "2"}})
    capture = capture_of(before)
    earlier = capture.snapshot("test", TAKEN_AT)
    capture.add("ReplicaSet", json.dumps(find(after, "ReplicaSet", "web")).encode())
    capture.remove("Pod", uid_of("Pod", "web-1", "shop"))
    assert contents(capture.snapshot("test", TAKEN_AT)) == contents(snapshot_of(after))
    assert contents(earlier) == contents(snapshot_of(before))


def test_removing_a_pod_spares_the_successor_that_has_its_name():
    items = one_pod(kind="StatefulSet")
    capture, successor = capture_of(items), find(items, "Pod", "web-0")
    capture.remove("Pod", "unheard-of")
    successor["metadata"] |= {"uid": "second", "resourceVersion": "2"}
    capture.add("Pod", json.dumps(successor).encode())
    capture.remove("Pod", uid_of("Pod", "web-0", "shop"))
    assert pod_uids(capture) == ["second"]
    capture.remove("Pod", "second")
    assert pod_uids(capture) == []


def test_a_snapshot_says_what_it_is_of():
    items = one_pod()
    info = snapshot_of(items, captured=["Job"]).info
    assert info.kinds == ("Job", "Namespace", "Node", "Pod", "ReplicaSet")
    assert info.cluster_uid == uid_of("Namespace", "kube-system")
    items.remove(find(items, "Namespace", "kube-system"))
    assert snapshot_of(items).info.cluster_uid is None


def test_siblings_share_one_spec_whatever_their_nodes_claims_and_token_volumes():
    given = {"kind": "StatefulSet", "pods": {"a1": 1, "b1": 1}, "zonalDisk": True}
    items = manifests({"a1": {}, "b1": {}}, {"web": given})
    for name in ("web-0", "web-1"):
        find(items, "Pod", name)["spec"]["volumes"].append({"name": name, "projected": {}})
    (spec,) = rows_of(snapshot_of(items), "pod_specs")
    assert 0 <= spec["spec_id"] < 2**63
    assert spec["spec_id"] == pod_in(one_pod())["spec_id"]


def test_the_template_of_a_retired_revision_is_not_kept():
    items = one_pod(kind="Deployment", pods={})
    owners = rows_of(snapshot_of(items), "owners")
    kept = {owner["kind"]: owner["template_spec_id"] is not None for owner in owners}
    assert kept == {"Deployment": True, "ReplicaSet": False}


def test_rows_that_share_their_parts_each_keep_their_own():
    shared = {"app": "web"}
    pods = [
        rows.Pod("shop", f"web-{n}", "", 1, 1, labels=shared if n % 2 else {"n": str(n)})
        for n in range(2003)
    ]
    pods[5].replacement_labels = shared
    written = table_of(rows.Pod, pods).to_pylist(maps_as_pydicts="strict")
    assert msgspec.convert(written, list[rows.Pod]) == pods
