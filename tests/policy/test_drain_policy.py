"""`resettle.drainPolicy`, and the ready policies for whole nodes."""

from pathlib import Path

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from resettle.cli import main
from resettle.errors import InputError
from resettle.policy import rules
from resettle.policy.convert import to_document
from resettle.policy.load import load_policy

RECOMMENDED = load_policy(Path("recommended"), pytest.fail)


def loaded(folder, **files):
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / f"{name}.yaml").write_text(text)
    return load_policy(folder / "policy.yaml", pytest.fail)


def check(*words):
    return CliRunner().invoke(main, ["policy", "check", *words])


def test_a_policy_that_names_none_serves_for_drains():
    assert RECOMMENDED.drains is None


def test_maintenance_lifts_only_the_protection_of_claims_and_scratch_volumes():
    policy = load_policy(Path("maintenance"), pytest.fail)
    before, after = (each.profiles[0].evictor.protections for each in (RECOMMENDED, policy))
    assert set(before) ^ set(after) == {"PodsWithPVC"}
    volumes = policy.settings.disposable_volumes
    assert volumes.ephemeral and "*" in volumes.names and policy.settings.downtime == "forbid"


def test_consolidate_survives_a_zone_and_can_empty_a_full_node():
    policy = load_policy(Path("consolidate"), pytest.fail)
    added = set(policy.profiles[0].strategies) - set(RECOMMENDED.profiles[0].strategies)
    assert [each.rule for each in added] == [rules.Consolidate(10, (), None, ("zone",), 1800, True)]
    assert min(policy.max_per_node, policy.max_per_namespace, policy.max_total) >= 250


def test_a_ready_one_lifts_the_protection_of_claims_and_volumes_and_keeps_all_else(tmp_path):
    text = """
    maxNoOfPodsToEvictTotal: 3
    profiles:
      - pluginConfig:
          - name: DefaultEvictor
            args: {minReplicas: 3, podProtections: {extraEnabled: [PodsWithoutPDB]}}
    resettle:
      extends: hard-rules
      drainPolicy: maintenance
      maintenanceWindows: [{start: "22:00", end: "04:00"}]
      surge: {when: always, waitForNode: 10m}
      disposableVolumes: {names: [cache]}
      autoMerge: {}
    """
    policy = loaded(tmp_path, policy=text)
    drains, (own,) = policy.drains, policy.profiles
    kept = tuple(each for each in own.evictor.protections if each != "PodsWithPVC")
    assert kept != own.evictor.protections and "PodsWithoutPDB" in kept
    assert drains.profiles == (replace(own, evictor=replace(own.evictor, protections=kept)),)
    volumes = replace(policy.settings.disposable_volumes, names=("cache", "*"), ephemeral=True)
    assert drains.settings == replace(
        policy.settings, disposable_volumes=volumes, auto_merge=None, drain_policy=None
    )
    assert drains.max_total == 3


def test_a_file_lies_beside_the_policy_that_names_it_and_may_extend_that(tmp_path, monkeypatch):
    loaded(
        tmp_path / "shared",
        policy="resettle: {extends: recommended, drainPolicy: drains.yaml, cooldown: 2h}",
        drains="resettle: {extends: policy.yaml, downtime: allow}",
    )
    policy = loaded(tmp_path, policy="resettle: {extends: shared/policy.yaml}")
    drains = policy.drains
    assert (drains.settings.downtime, drains.settings.cooldown_seconds) == ("allow", 7200)
    assert drains.drains is None
    assert "drainPolicy" not in to_document(policy)["resettle"]

    monkeypatch.chdir(tmp_path)
    assert "drainPolicy: shared/drains.yaml\n" in check("policy.yaml", "--convert").stdout
    everyday, _, rest = check("policy.yaml").stdout.partition("For drains")
    assert "No move may leave" in everyday and "A move may leave" in rest


@pytest.mark.parametrize(
    ("name", "cause"), [("maintenanse", "not one of the ready"), ("absent.yaml", "no such file")]
)
def test_a_name_that_leads_nowhere_is_refused_at_once(tmp_path, name, cause):
    with pytest.raises(InputError, match=f"policy.yaml:1: resettle.drainPolicy: .*{cause}"):
        loaded(tmp_path, policy=f"resettle: {{extends: default, drainPolicy: {name}}}")


def test_check_finds_a_mistake_in_it(tmp_path):
    (tmp_path / "policy.yaml").write_text("resettle: {extends: default, drainPolicy: drains.yaml}")
    (tmp_path / "drains.yaml").write_text("resettle: {extends: maintenance, downtme: allow}")
    result = check(str(tmp_path / "policy.yaml"))
    assert result.exit_code == 2 and "did you mean downtime?" in result.stderr
