"""What the commands say at a terminal, and in a plan's README."""

import json
from collections import Counter

from resettle.check.findings import read_findings
from resettle.markdown import prose
from resettle.planfile.folder import manifest_path, read_plan
from resettle.planfile.verify import review
from resettle.simulate.run import after_plan
from resettle.snapshot.folder import open_snapshot
from resettle.sql.database import Database
from tests.builders import manifests
from tests.query.fleet import BY_ZONE, query, run, tangled

NODES = {"a1": {}, "b1": {}}
WORKLOADS = {"web": {"pods": {"a1": 3}, "spread": BY_ZONE}, "cart": {"pods": {"a1": 3}}}


def warnings(*arguments):
    return [line for line in run(*arguments).stderr.splitlines() if line.startswith("warning:")]


def test_what_a_dump_lacks_is_told_at_export_and_then_only_where_it_bears(tmp_path):
    for name, workloads in (("skewed", WORKLOADS), ("sound", {"web": {"pods": {"a1": 1}}})):
        dump = tmp_path / f"{name}.json"
        dump.write_text(json.dumps({"kind": "List", "items": list(manifests(NODES, workloads))}))
        said = warnings("export", "--from", dump, "--out", tmp_path / name)
        assert "warning: No ResourceQuota objects were captured: quotas are not checked." in said
    assert warnings("check", tmp_path / "skewed") == []
    assert warnings("plan", tmp_path / "sound", "--out", tmp_path / "plan") == []
    assert warnings("plan", tmp_path / "skewed", "--out", tmp_path / "plan") == [
        "warning: No PodDisruptionBudget, ResourceQuota, Service or LimitRange objects were "
        "captured, so none is heeded."
    ]
    assert "quotas are not checked" in (tmp_path / "plan/README.md").read_text()


def test_each_failure_names_what_goes_dark_the_critical_first(folder_of):
    workloads = {
        "app": {"pods": {"a1": 1}},
        "ingress": {"pods": {"a1": 2}},
        "mesh": {"pods": {"a1": 1}, "spec": {"priority": 2_000_000_000}},
        "db": {"kind": "StatefulSet", "pods": {"b1": 1}, "zonalDisk": True},
    }
    said = run("simulate", folder_of(NODES, workloads), "--lose-each", "zone").stdout
    assert (
        "Dark without b: shop/StatefulSet/db (for good). Dark without a: shop/ReplicaSet/mesh, "
        "shop/ReplicaSet/ingress, shop/ReplicaSet/app. The worst is b."
    ) in " ".join(said.split())


def test_a_finding_says_whose_rule_it_breaks(folder_of):
    asked = "SELECT message FROM findings WHERE message LIKE 'skew is%zone%' ORDER BY workload"
    (cart,), (web,) = query(folder_of(NODES, WORKLOADS), asked, "--policy", "recommended")
    assert "maxSkew is 1" in web
    assert "the policy allows 1" in cart


def test_a_veto_leaves_what_a_new_check_would_find(folder_of, default_policy, tmp_path):
    snapshot = folder_of(*tangled())
    run("plan", snapshot, "--out", tmp_path / "plan")
    plan, today = read_plan(tmp_path / "plan"), Database(open_snapshot(snapshot), default_policy)
    assert len(plan.moves) >= 4
    for vetoed in map(manifest_path, plan.moves):
        reviewed = review(plan, vetoed.__ne__)
        found = Counter((f.workload, f.rule) for f in read_findings(after_plan(today, reviewed)))
        left = Counter((each.workload, each.rule) for each in reviewed.left.blocked)
        # Either move of web would end its crowding of a1, but only the first is known to.
        assert found <= left <= found + Counter([("ReplicaSet/web", "TopologySpreadConstraint")])


def test_a_setting_in_a_sentence_is_a_code_span():
    said = "use `resettle: {extends: recommended}`, see node_costs, and ask `@all` or `a|b`"
    assert prose(said) == (
        "use `resettle: {extends: recommended}`, see node_costs, "
        "and ask \\`@\N{WORD JOINER}all\\` or \\`a\\|b\\`"
    )


def test_a_sum_of_money_has_no_noise_and_other_numbers_keep_their_digits(folder_of):
    asked = "SELECT sum(78.11::DOUBLE), 1 / 3, 1e-9, 1767225600.000001::DOUBLE FROM range(12)"
    printed = run("query", folder_of(NODES), asked, "--format", "csv").stdout
    assert printed.splitlines()[1] == "937.32,0.3333333333333333,1e-09,1767225600.000001"
