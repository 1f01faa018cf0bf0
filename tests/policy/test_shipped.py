"""The ready policies, the schema, the manual and the command."""

import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml
from click.testing import CliRunner

from resettle.cli import main
from resettle.policy import rules
from resettle.policy.convert import to_document
from resettle.policy.load import load_policy
from resettle.shipped import shipped
from tests.builders import policy_document, policy_of

READY = sorted(shipped("policies").glob("*.yaml"))
SCHEMA = shipped("policies") / "policy.schema.json"
MANUAL = Path(__file__).parents[2] / "docs/reference/policy.md"


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(SCHEMA.read_text())
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def run(*arguments):
    return CliRunner().invoke(main, ["policy", *map(str, arguments)])


@pytest.mark.parametrize("file", READY, ids=lambda file: file.name)
def test_a_ready_policy_is_clean_and_documented(file, validator):
    validator.validate(yaml.safe_load(file.read_text()))
    validator.validate(to_document(load_policy(file, pytest.fail)))
    assert file.name in MANUAL.read_text()


def test_the_hard_rules_are_cautious():
    policy = load_policy(shipped("policies") / "hard-rules.yaml", pytest.fail)
    (profile,) = policy.profiles
    affinity, taints, anti_affinity, spread = (each.rule for each in profile.strategies)
    assert (affinity, anti_affinity, spread) == (
        rules.NodeAffinity(),
        rules.PodAntiAffinity(),
        rules.TopologySpread(),
    )
    left_to_their_owners = {"node.kubernetes.io/unschedulable", "ToBeDeletedByClusterAutoscaler"}
    assert left_to_their_owners < set(taints.excluded_taints)
    assert None not in (policy.max_per_node, policy.max_per_namespace, policy.max_total)
    assert {"PodsWithPVC", "PodsWithLocalStorage"} < set(profile.evictor.protections)
    assert policy.settings.disposable_volumes.scratch


def test_the_audit_without_a_list_takes_the_ready_one():
    ready = load_policy(shipped("policies") / "priority-audit.yaml", pytest.fail)
    strategies = policy_of({"AuditAddOnPriority": {}}).profiles[0].strategies
    assert strategies == ready.profiles[0].strategies


def test_the_shipped_schema_is_current():
    """To renew it: resettle policy schema > policies/policy.schema.json"""
    assert run("schema").stdout == SCHEMA.read_text()


@pytest.mark.parametrize(
    "plugins",
    [
        {"RemoveDuplicate": {}},
        {"RemoveDuplicates": {"namespaces": {"except": []}}},
        {"DefaultEvictor": {"minPodAge": "soon"}},
    ],
)
def test_the_schema_catches_mistakes(validator, plugins):
    assert not validator.is_valid(policy_document(plugins))


def test_the_manual_names_every_key_and_plugin():
    schema = json.loads(SCHEMA.read_text())
    for shared in ("LabelSelector", "Namespaces"):  # Kubernetes' own, or named where used
        del schema["definitions"][shared]
    keys = set(schema["definitions"])
    json.loads(json.dumps(schema), object_hook=lambda o: keys.update(o.get("properties", ())) or o)
    assert keys - set(re.findall(r"\w+", MANUAL.read_text())) == set()


def test_the_manuals_examples_load(read):
    examples = re.findall(r"```yaml\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    read.file.with_name("old-images.sql").write_text("SELECT 1")
    assert examples
    for example in examples:
        assert read(policy_document({"RemoveDuplicates": {}}) | yaml.safe_load(example)).profiles
        assert read.warnings == []


def test_check_says_what_a_policy_will_do(read):
    plugins = {
        "DefaultEvictor": {"minReplicas": 2, "nodeFit": False},
        "RemoveFailedPods": {"namespaces": {"exclude": ["vault"]}},
    }
    result = run("check", read.write(policy_document(plugins, maxNoOfPodsToEvictTotal=0)))
    assert result.exit_code == 0
    assert result.stdout.startswith(
        "Profile default\n"
        "  RemoveFailedPods\n"
        "    Removes Failed pods.\n"
        "    minPodLifetimeSeconds: 3600\n"
        "    namespaces: {exclude: [vault]}\n"
    )
    for words in ("fewer than 2 pods", "will stay Pending", "at most 0 in all"):
        assert words in result.stdout


def test_check_says_how_services_are_kept_up(read):
    settings = {
        "surge": {"when": "needed", "waitForNode": "10m", "criticalPods": True},
        "downtime": "forbid",
        "outage": {"toleratedNodes": 3},
        "moveBystanders": 2,
        "pace": {"rate": 0.25, "readyTimeout": "2m"},
    }
    plugins = {"ConsolidateNodes": {"nodeSelector": "pool=web", "maxNodes": 4}}
    assert read(policy_document(plugins, resettle=settings)).settings.pace.rate == 0.25
    said = run("check", read.file).stdout
    for words in (
        "headroomPercent: 10\n    nodeSelector: pool=web\n    maxNodes: 4",
        "critical pods, unless they move by surge",
        "waits up to 10m",
        "No move may leave a workload with no Ready pod",
        "more NotReady nodes than 3. (outage.toleratedNodes)",
        "one hard finding: 2",
        "Moves a second: 0.25. (pace.rate)",
        "has 2m to get Ready. (pace.readyTimeout)",
    ):
        assert words in said


def test_convert_prints_only_a_policy_that_needs_no_warning(read):
    values = {"deschedulerPolicy": {"strategies": {"RemoveDuplicates": {"enabled": True}}}}
    policy = read(values)
    result = run("check", "--convert", read.file)
    assert result.stderr.startswith("warning: ")
    assert read(result.stdout) == policy
    assert read.warnings == []


def test_a_missing_file_is_bad_input(tmp_path):
    result = run("check", tmp_path / "absent.yaml")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "absent.yaml: cannot read: No such file" in result.stderr
