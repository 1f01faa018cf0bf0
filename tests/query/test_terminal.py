"""What the commands say at a terminal, and in a plan's README."""

import json

from resettle.markdown import prose
from tests.builders import manifests
from tests.query.fleet import BY_ZONE, query, run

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


def test_a_finding_says_whose_rule_it_breaks(folder_of):
    asked = "SELECT message FROM findings WHERE message LIKE 'skew is%zone%' ORDER BY workload"
    (cart,), (web,) = query(folder_of(NODES, WORKLOADS), asked, "--policy", "recommended")
    assert "maxSkew is 1" in web
    assert "the policy's rule, not one of its own, allows 1" in cart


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
