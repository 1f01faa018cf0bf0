"""SQL rules and old scheduler policies, which a policy names by file."""

import json

import pytest

from resettle.errors import InputError
from resettle.policy import rules
from resettle.policy.load import from_document, load_policy
from tests.builders import policy_document

SQL = "SELECT namespace, name, 'old' AS reason\nFROM pods\n"
OLDER = {
    "kind": "Policy",
    "predicates": [
        {"name": "PodFitsPorts"},
        {"name": "A", "argument": {"serviceAffinity": {"labels": ["region"]}}},
        {"name": "B", "argument": {"serviceAffinity": {"label": "room"}}},
    ],
    "priorities": [{"name": "C", "argument": {"serviceAntiAffinity": {"label": "zone"}}}],
}
SERVICE_AFFINITY = rules.ServiceAffinity(("region", "room"), ("zone",))


def with_rules(*listed):
    return policy_document({"RemoveDuplicates": {}}, resettle={"rules": list(listed)})


def test_sql_is_read_beside_the_policy_and_carried_inline(read, tmp_path):
    (tmp_path / "rules").mkdir()
    (tmp_path / "rules/old pods.sql").write_bytes(SQL.replace("\n", "\r\n").encode("utf-8-sig"))
    policy = read(with_rules({"file": "rules/old pods.sql", "namespaces": {"include": ["shop"]}}))
    expected = rules.Strategy(rules.UserQuery("old-pods", SQL), ("shop",))
    assert policy.profiles[0].strategies[-1] == expected


def test_sql_needs_no_profile(read):
    policy = read({"kind": "DeschedulerPolicy", "resettle": {"rules": [{"name": "a", "sql": SQL}]}})
    assert policy.profiles[0].strategies == (rules.Strategy(rules.UserQuery("a", SQL)),)


def test_sql_must_choose_among_evictors_that_differ(read):
    document = with_rules({"name": "a", "sql": SQL})
    document["profiles"].append({"name": "other"})
    assert "needs profile" in read.refusal(document)
    document["resettle"]["rules"][0]["profile"] = "other"
    assert read(document).profiles[1].strategies[0].rule.name == "a"


@pytest.mark.parametrize(
    ("listed", "cause"),
    [
        ([{"file": "absent.sql"}], "absent.sql: cannot read"),
        ([{"file": "a.sql", "sql": SQL}], "either file or sql"),
        ([{"sql": SQL}], "name is required"),
        ([{"name": "a", "sql": " "}], "is empty"),
        ([{"name": "a", "sql": SQL}] * 2, "two SQL rules are named 'a'"),
    ],
)
def test_a_bad_sql_rule_is_refused(read, listed, cause):
    assert cause in read.refusal(with_rules(*listed))


def test_the_policy_within_a_plan_cannot_name_a_file(tmp_path):
    (tmp_path / "a.sql").write_text(SQL)
    with pytest.raises(InputError, match="cannot name a file"):
        from_document(with_rules({"file": str(tmp_path / "a.sql")}), "plan.yaml")


def test_service_affinity_comes_from_a_named_scheduler_policy(read, tmp_path):
    config_map = {"kind": "ConfigMap", "data": {"policy.cfg": json.dumps(OLDER)}}
    (tmp_path / "old.json").write_text(json.dumps(config_map))
    policy = read(policy_document({SERVICE_AFFINITY.plugin: {"schedulerPolicyFile": "old.json"}}))
    assert policy.profiles[0].strategies[0].rule == SERVICE_AFFINITY


def test_a_scheduler_policy_by_itself_gets_the_default_caution(read):
    policy, default = read(OLDER), load_policy(None, pytest.fail)
    assert policy.profiles[0].strategies == (rules.Strategy(SERVICE_AFFINITY),)
    assert policy.profiles[0].evictor == default.profiles[0].evictor
    assert policy.max_total == default.max_total
