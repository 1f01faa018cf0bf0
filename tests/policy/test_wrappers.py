"""One policy in every wrapper and encoding."""

import json

import pytest
import yaml

from resettle.policy import rules
from tests.builders import policy_document

BARE = policy_document(
    {"RemoveDuplicates": {"namespaces": {"exclude": ["vault"]}}}, maxNoOfPodsToEvictTotal=3
)
TEXT = yaml.safe_dump(BARE)
BODY = {key: value for key, value in BARE.items() if key not in ("apiVersion", "kind")}
VALUES = {"kind": "CronJob", "nodeSelector": {"os": "linux"}, "deschedulerPolicy": BODY}
CONFIG_MAP = {"kind": "ConfigMap", "data": {"notes": "not: [yaml", "policy.yaml": TEXT}}


def application(**helm):
    return {"kind": "Application", "spec": {"source": {"helm": helm}}}


FORMS = {
    "config map": CONFIG_MAP,
    "config map as kubectl returns it": {
        "kind": "List",
        "items": [CONFIG_MAP | {"metadata": {"annotations": {"applied": json.dumps(CONFIG_MAP)}}}],
    },
    "values": VALUES,
    "values with a heading": {"deschedulerPolicy": BARE},
    "values in a config map": {"kind": "ConfigMap", "data": {"v": yaml.safe_dump(VALUES)}},
    "text under another key": {"descheduler": {"config": {"policy": TEXT}}},
    "text under the chart's key": {"deschedulerPolicy": yaml.safe_dump(BODY)},
    "flags that limit nothing": VALUES
    | {
        "schedule": "*/2 * * * *",
        "suspend": False,
        "cmdOptions": {"v": 3, "dry-run": False, "max-pods-to-evict-per-node": 0},
    },
    "umbrella chart": {"platform": {"descheduler": VALUES}},
    "flux": {"kind": "HelmRelease", "spec": {"values": VALUES}},
    "argo object": application(valuesObject=VALUES),
    "argo text": application(values=yaml.safe_dump(VALUES)),
    "argo sources": {"spec": {"sources": [{"ref": "x"}, {"helm": {"valuesObject": VALUES}}]}},
    "among others": f"---\n---\nkind: Secret\na: !vault b\na: c\n---\n{TEXT}---\n- 1\n",
    "json": json.dumps(BARE, indent="\t").encode(),
    "bom and crlf": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": TEXT.encode("utf-16"),
    "anchors": f"caps: &caps {{maxNoOfPodsToEvictTotal: 3, profiles: []}}\n"
    f"deschedulerPolicy:\n  <<: *caps\n  profiles: {json.dumps(BODY['profiles'])}\n"
    f"  resettle: {json.dumps(BODY['resettle'])}\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_policy(read, form):
    assert read(BARE) == read(FORMS[form])
    assert read.warnings == []


def test_json_escapes_are_read(read):
    name = "\N{ROCKET} \\ud83d\\ude80"
    assert read(json.dumps(BARE | {"profiles": [{"name": name}]})).profiles[0].name == name


def test_a_missing_heading_is_supplied(read):
    assert read(BARE) == read(BODY)
    assert read.warned("apiVersion or kind is missing")


def test_lines_within_a_config_map_are_the_files(read):
    message = read.refusal("""\
        kind: ConfigMap
        data:
          policy.yaml: |
            kind: DeschedulerPolicy

            profile: []
        """)
    assert message == ":6: profile: unknown key 'profile'; did you mean profiles?"


def test_only_the_strategies_that_values_name_run(read):
    strategies = {"RemovePodsViolatingNodeTaints": {"enabled": False}, "LowNodeUtilization": {}}
    (profile,) = read({"deschedulerPolicy": {"strategies": strategies}}).profiles
    resources = ("cpu", "memory", "pods")
    assert profile.strategies[0].rule == rules.LowUtilization(
        dict.fromkeys(resources, 20), dict.fromkeys(resources, 50)
    )
    assert read.warned("the chart would add RemoveDuplicates, RemovePodsViolatingNodeAffinity, R")
    assert read.warned("from the chart's defaults")
    assert read.warned("charts from 0.30 ignore this")


def test_values_that_name_no_strategy_run_none(read):
    assert read({"deschedulerPolicy": {"maxNoOfPodsToEvictTotal": 3}}).profiles == ()
    assert read.warned("the chart's default strategies do not run")


LIMITS = {"cmdOptions": {"max-pods-to-evict-per-node": 1, "node-selector": "pool=batch"}}
FLAGS = [
    "--policy-config-file=p",
    "--max-pods-to-evict-per-node=1",
    "--node-selector",
    "pool=batch",
]
CRON_JOB = {"kind": "CronJob", "spec": {"jobTemplate": {"containers": [{"args": FLAGS}]}}}


@pytest.mark.parametrize(
    "content",
    [
        VALUES | LIMITS,
        application(values=yaml.safe_dump(VALUES | LIMITS)),
        {"policy": TEXT} | LIMITS,
        VALUES | {"command": ["/bin/descheduler", *FLAGS]},
        yaml.safe_dump_all([CONFIG_MAP, CRON_JOB]),
    ],
)
def test_flags_that_limit_evictions_are_followed(read, content):
    assert read(BARE | {"maxNoOfPodsToEvictPerNode": 1, "nodeSelector": "pool=batch"}) == read(
        content
    )
    assert len(read.warnings) == 2


def test_a_flag_yields_to_the_policy_but_not_to_what_that_inherits(read):
    assert (
        read({"deschedulerPolicy": BODY | {"maxNoOfPodsToEvictPerNode": 4}} | LIMITS).max_per_node
        == 4
    )
    assert read.warned("takes its place")
    assert (
        read({"deschedulerPolicy": {"resettle": {"extends": "default"}}} | LIMITS).max_per_node == 1
    )


@pytest.mark.parametrize(
    ("beside", "words"),
    [
        ({"cmdOptions": {"dry-run": True}}, "apply --dry-run"),
        ({"cmdOptions": {"dry-run": None}}, "apply --dry-run"),
        ({"cmdOptions": {"evict-local-storage-pods": True}}, "ignored"),
        ({"suspend": True}, "stops the descheduler"),
        ({"schedule": "0 2 * * 1-5"}, "maintenanceWindows"),
    ],
)
def test_other_limits_beside_the_policy_are_warned_of(read, beside, words):
    assert read(BARE) == read(VALUES | beside)
    assert read.warned(words)


def test_values_kept_elsewhere_are_named(read):
    assert read(BARE) == read(application(valuesObject=VALUES, valueFiles=["more.yaml"]))
    assert read.warned("valueFiles: not read")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "holds no DeschedulerPolicy"),
        ({"kind": "KubeDescheduler", "spec": {"profiles": ["LongLifecycle"]}}, "oc get configmap"),
        ({"kind": "Application", "spec": {"source": {"chart": "descheduler"}}}, "its own defaults"),
        ({"kind": "CronJob", "cmdOptions": {"v": 3}}, "its own defaults"),
        (VALUES | {"cmdOptions": {"max-pods-to-evict-per-node": "few"}}, "a whole number"),
        ({"kind": "KubeSchedulerConfiguration", "profiles": [{}]}, "KubeSchedulerConfiguration"),
        ("kind: DeschedulerPolicy\n---\nkind: DeschedulerPolicy\n", "2 policies, on lines 1, 3"),
        (VALUES | {"maxNoOfPodsToEvictPerNode": 1}, "indent it under that key"),
        (f"{TEXT}---\nresettle: {{cooldown: 9h}}\n", "stands outside the policy"),
        (VALUES | {"minReplicas": 2}, "indent it under that key"),
        ({"deschedulerPolicy": BODY | {"nodeSelector": "a={{ .Values.a }}"}}, "helm template"),
        (application(valuesObject=VALUES, parameters=[{"name": "deschedulerPolicy.a"}]), "changes"),
        ("kind: DeschedulerPolicy\nprofiles:\n\t- name: a\n", ":3: not valid YAML"),
        (b"kind: DeschedulerPolicy\n# caf\xe9\n", ":2: not UTF-8"),
        ("a: 1\nkind:\N{NO-BREAK SPACE}DeschedulerPolicy\nb: 2\n", "no-break space"),
        (b"kind: DeschedulerPolicy\x00", "not valid YAML"),
        ("kind: DeschedulerPolicy\nnodeSelector: !env POOL\n", "cannot resolve the YAML tag"),
    ],
)
def test_a_file_without_one_whole_policy_is_refused(read, content, cause):
    assert cause in read.refusal(content)


def test_size_nesting_and_aliases_have_limits(read):
    doubling = "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
    assert "limit of 500,000 values" in read.refusal(f"a0: &a0 x\n{doubling}")
    deepening = "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))
    assert "nested deeper" in read.refusal(f"a0: &a0 x\n{deepening}")
    assert "nest" in read.refusal("[" * 100_000)
    assert "follows no complete anchor" in read.refusal("a: &a [*a]")
    assert "limit of 8 MiB" in read.refusal(b"#" * (8 * 2**20 + 1))
