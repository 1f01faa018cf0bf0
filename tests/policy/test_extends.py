"""Policies that build on each other."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from resettle.policy import rules
from resettle.policy.convert import to_document
from resettle.policy.load import from_document, load_policy
from resettle.policy.model import Surge
from tests.builders import policy_document

DEFAULT = load_policy(None, pytest.fail)
RECOMMENDED = load_policy(Path("recommended"), pytest.fail)


def on(base, **top_level):
    return top_level | {"resettle": {"extends": base} | top_level.get("resettle", {})}


def configuring(plugin, args, base="default"):
    return on(base, profiles=[{"pluginConfig": [{"name": plugin, "args": args}]}])


def rules_of(profile):
    return {type(strategy.rule): strategy.rule for strategy in profile.strategies}


def test_extends_alone_is_a_whole_policy(read):
    assert read("resettle: {extends: recommended}") == RECOMMENDED
    assert read.warnings == []
    assert read({"deschedulerPolicy": on("default")}) == DEFAULT
    assert from_document(on("recommended"), "policy") == RECOMMENDED
    assert "extends" not in to_document(RECOMMENDED)["resettle"]


def test_recommended_keeps_the_defaults_caps_and_protections():
    assert (RECOMMENDED.max_per_namespace, RECOMMENDED.max_total) == (20, 50)
    (profile,), (cautious,) = RECOMMENDED.profiles, DEFAULT.profiles
    assert profile.evictor == cautious.evictor
    assert rules_of(profile)[rules.NodeTaints] == rules_of(cautious)[rules.NodeTaints]
    assert RECOMMENDED.settings.surge == Surge("needed", critical_pods=True)
    assert RECOMMENDED.settings.downtime == "forbid"


def test_a_remedy_adds_to_what_is_inherited(read):
    policy = read(on("recommended", resettle={"disposableVolumes": {"names": ["tmp"]}}))
    volumes = RECOMMENDED.settings.disposable_volumes
    assert policy.settings.disposable_volumes == replace(volumes, names=(*volumes.names, "tmp"))
    assert replace(policy, settings=RECOMMENDED.settings) == RECOMMENDED


def test_a_value_replaces_null_drops_and_an_empty_key_keeps(read):
    policy = read("""
        maxNoOfPodsToEvictTotal: 3
        maxNoOfPodsToEvictPerNode: null
        maxNoOfPodsToEvictPerNamespace:
        resettle: {extends: default, disposableVolumes: {names: []}}
        """)
    assert (policy.max_total, policy.max_per_node, policy.max_per_namespace) == (3, None, 20)
    assert policy.settings.disposable_volumes.names == ()


@pytest.mark.parametrize(
    ("args", "changed"),
    [
        ({"podProtections": {"extraEnabled": ["PodsWithoutPDB"]}}, {"PodsWithoutPDB"}),
        ({"podProtections": {"extraEnabled": "PodsWithPVC"}}, set()),
        ({"podProtections": {"extraEnabled": []}}, {"PodsWithPVC", "PodsWithResourceClaims"}),
        ({"ignorePvcPods": False}, {"PodsWithPVC"}),
        ({"ignorePvcPods": True}, set()),
    ],
)
def test_a_protection_goes_only_when_that_is_written(read, args, changed):
    (profile,) = read(configuring("DefaultEvictor", args)).profiles
    assert (
        set(profile.evictor.protections) ^ set(DEFAULT.profiles[0].evictor.protections) == changed
    )


def test_other_lists_are_replaced(read):
    args = {"constraints": ["DoNotSchedule"]}
    (profile,) = read(configuring(rules.TopologySpread.plugin, args, "recommended")).profiles
    assert rules_of(profile)[rules.TopologySpread] == rules.TopologySpread()


def test_plugins_are_switched_off_and_on(read):
    switches = {"disabled": ["*"], "enabled": ["RemoveFailedPods"]}
    own = {"pluginConfig": [{"name": "RemoveFailedPods"}], "plugins": {"deschedule": switches}}
    assert list(rules_of(read(on("default", profiles=[own])).profiles[0])) == [rules.FailedPods]
    switches["disabled"] = [rules.NodeTaints.plugin]
    found = rules_of(read(on("default", profiles=[own])).profiles[0])
    assert found.keys() ^ rules_of(DEFAULT.profiles[0]) == {rules.NodeTaints, rules.FailedPods}
    assert read.warnings == []


def test_a_new_profile_starts_with_the_inherited_evictor(read):
    own = policy_document({"RemoveDuplicates": {}})["profiles"][0] | {"name": "more"}
    first, second = read(on("default", profiles=[own])).profiles
    assert (first, second.evictor) == (DEFAULT.profiles[0], first.evictor)
    assert list(rules_of(second)) == [rules.Duplicates]


def test_each_file_names_others_from_its_own_folder(read, tmp_path):
    (tmp_path / "team").mkdir()
    (tmp_path / "team/old.sql").write_text("SELECT 1")
    (tmp_path / "team/base.yaml").write_text("resettle: {extends: default, rules: [file: old.sql]}")
    policy = read(on("team/base.yaml", resettle={"rules": [{"name": "new", "sql": "SELECT 2"}]}))
    assert [each.rule.name for each in policy.profiles[0].strategies[-2:]] == ["old", "new"]


def test_a_file_wins_over_a_ready_name_and_a_folder_does_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("default").mkdir()
    Path("recommended").write_text("resettle: {extends: default}")
    assert load_policy(Path("recommended"), pytest.fail) == DEFAULT


def test_a_policy_without_rules_is_told_of_extends(read):
    settings = {"resettle": {"disposableVolumes": {"names": ["tmp"]}}}
    assert read(policy_document({}, **settings)).max_total is None
    assert read.warned("resettle.extends")
    assert "resettle.extends" in read.refusal(settings)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (on("policy.yaml"), "a cycle"),
        (on("other.yaml"), "other.yaml extends"),
        (on("absent.yaml"), "absent.yaml: cannot read"),
        (on("recomended"), "not one of the ready consolidate, default"),
        (on("0.yaml"), "limit of 10"),
        (on(["default"]), "expected text"),
        (on("a\0b.yaml"), "null"),
        (on("default", strategies={"RemoveDuplicates": {}}), "cannot extend"),
        (on("default", profiles=[{"name": "mine"}]), "name it default"),
        (on("default", profiles=[{}, {}]), "a second profile"),
        ("resettle:\n  extends: default\n  downtme: forbid", ":3: resettle.downtme: unknown key"),
    ],
)
def test_mistakes_are_refused(read, tmp_path, content, cause):
    (tmp_path / "other.yaml").write_text("resettle: {extends: policy.yaml}")
    for number in range(12):
        (tmp_path / f"{number}.yaml").write_text(f"resettle: {{extends: {number + 1}.yaml}}")
    assert cause in read.refusal(content)
