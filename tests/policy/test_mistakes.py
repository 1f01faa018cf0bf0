"""A plain intent is followed with a warning. What might have protected pods is never lost."""

import pytest

from resettle.policy import rules
from resettle.policy.model import Evictor
from resettle.selectors import Requirement
from tests.builders import policy_document

TAINTS, DUPLICATES = "RemovePodsViolatingNodeTaints", "RemoveDuplicates"
LOW = {"thresholds": {"cpu": 20}, "targetThresholds": {"cpu": 50}}


def profile_with(**parts):
    document = policy_document({TAINTS: {}})
    document["profiles"][0] |= parts
    return document


def plugins_of(policy):
    return [each.rule.plugin for profile in policy.profiles for each in profile.strategies]


def test_an_error_gives_the_line_the_path_and_the_nearest_spelling(read):
    assert read.refusal("""\
        apiVersion: descheduler/v1alpha2
        kind: DeschedulerPolicy
        profiles:
          - name: default
            pluginConfig:
              - name: RemoveDuplicates
                args:
                  namespace:
                    exclude: [shop]
        """) == (
        ":8: profiles[0].pluginConfig[0].args.namespace: "
        "unknown key 'namespace'; did you mean namespaces?"
    )


@pytest.mark.parametrize(
    ("points", "running", "warning"),
    [
        ({"balance": {"enabled": [TAINTS]}}, [TAINTS], "belongs under deschedule"),
        ({"Deschedule": {"enabled": [TAINTS]}}, [TAINTS], "read 'Deschedule' as deschedule"),
        ({"deschedule": {"enabled": [TAINTS.lower()]}}, [TAINTS], f"as {TAINTS}"),
        ({"deschedule": {"enabled": TAINTS}}, [TAINTS], "a list of one"),
        ({"deschedule": {"enabled": [TAINTS, TAINTS]}}, [TAINTS], "enabled twice"),
        ({"deschedule": {"enabled": [TAINTS], "disabled": [TAINTS]}}, [], "enabled and disabled"),
        ({"balance": {"enabled": [DUPLICATES]}}, [DUPLICATES], "has no pluginConfig entry"),
        ({"filter": {"disabled": ["DefaultEvictor"]}}, [], "cannot be disabled"),
        ({}, [], "configured but not enabled"),
    ],
)
def test_a_slip_among_the_extension_points_is_followed(read, points, running, warning):
    assert plugins_of(read(profile_with(plugins=points))) == running
    assert read.warned(warning)


@pytest.mark.parametrize(
    ("args", "rule", "warning"),
    [
        ({}, rules.NodeAffinity(), "nodeAffinityType is missing"),
        ({"includedTaints": []}, rules.NodeTaints(included_taints=()), "no taint counts"),
        ({"podRestartThreshold": "7"}, rules.TooManyRestarts(7), "as a number"),
        ({"IncludePreferred": "True"}, rules.PodAntiAffinity(True), "as a boolean"),
        ({"podStatusPhases": ["Failed"]}, rules.PodLifeTime(states=("Failed",)), "older"),
        (
            {"includeSoftConstraints": True},
            rules.TopologySpread(("DoNotSchedule", "ScheduleAnyway")),
            "older",
        ),
        (
            {"nodeResourceUtilizationThresholds": {"thresholds": {"CPU": 5}}},
            rules.HighUtilization({"cpu": 5}),
            "a v1alpha1 key",
        ),
        (
            LOW | {"metricsUtilization": {"metricsServer": True}},
            rules.LowUtilization({"cpu": 20}, {"cpu": 50}, metrics_source="KubernetesMetrics"),
            "missing from metricsProviders",
        ),
    ],
)
def test_a_slip_among_the_arguments_is_followed(read, args, rule, warning):
    assert read(policy_document({rule.plugin: args})).profiles[0].strategies[0].rule == rule
    assert read.warned(warning)


def test_namespaces_beside_args_join_those_inside(read):
    inside = {"evictableNamespaces": {"exclude": ["kube-system"]}}
    document = policy_document({"LowNodeUtilization": LOW | inside})
    document["profiles"][0]["pluginConfig"][1]["namespaces"] = {"exclude": ["vault"]}
    (strategy,) = read(document).profiles[0].strategies
    assert strategy.exclude_namespaces == ("kube-system", "vault")
    assert read.warned("belongs under args")


def test_a_key_beside_args_may_not_contradict_them(read):
    document = policy_document({"DefaultEvictor": {"minReplicas": 2}})
    document["profiles"][0]["pluginConfig"][0]["minReplicas"] = 3
    assert "contradicts" in read.refusal(document)


def test_a_key_beside_args_may_not_lift_a_protection(read):
    document = policy_document({"DefaultEvictor": {}, TAINTS: {}})
    document["profiles"][0]["pluginConfig"][0] |= {"evictDaemonSetPods": True, "minReplicas": 2}
    assert read(document).profiles[0].evictor == Evictor(min_replicas=2)
    assert read.warned("evictDaemonSetPods: ignored")


def test_evictor_arguments_at_the_top_level_protect_but_never_loosen(read):
    document = policy_document(
        {"DefaultEvictor": {"minReplicas": 2}, TAINTS: {}},
        minReplicas=3,
        ignorePvcPods=True,
        evictLocalStoragePods=True,
        nodeFit=False,
    )
    protections = tuple(sorted((*Evictor().protections, "PodsWithPVC")))
    assert read(document).profiles[0].evictor == Evictor(protections, min_replicas=3)
    assert len(read.warnings) == 4


def test_protected_storage_classes_switch_their_protection_on(read):
    config = {"PodsWithPVC": {"protectedStorageClasses": [{"name": "slow"}]}}
    policy = read(policy_document({"DefaultEvictor": {"podProtections": {"config": config}}}))
    assert "PodsWithPVC" in policy.profiles[0].evictor.protections


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (profile_with(plugins={"filter": {"enabled": ["Guard"]}}), "unknown plugin 'Guard'"),
        (profile_with(pluginConfig=[{"name": "DefaultEvicter"}]), "did you mean DefaultEvictor?"),
        (profile_with(pluginConfig=[{"name": TAINTS, "arg": {}}]), "did you mean args?"),
        (profile_with(pluginConfig=[{"args": {}}]), "name is required"),
        (profile_with(pluginConfig=[TAINTS]), "expected a mapping"),
        (profile_with(namespaces={"exclude": ["a"]}), "belongs in a plugin's args"),
        (profile_with() | {"maxNoOfPodsToEvict": 1}, "did you mean maxNoOfPodsToEvict"),
        (profile_with() | {"dryRun": True}, "unknown key 'dryRun'"),
        (profile_with() | {"apiVersion": "descheduler/v1"}, "did you mean descheduler/v1alpha"),
        (profile_with() | {"strategies": {TAINTS: {"enabled": True}}}, "keep one of the two"),
    ],
)
def test_what_cannot_be_placed_is_refused(read, document, cause):
    assert cause in read.refusal(document)


def test_a_repeated_entry_is_harmless_only_if_it_adds_nothing(read):
    entry = {"name": TAINTS, "args": {"excludedTaints": ["a"]}}
    assert plugins_of(read(profile_with(pluginConfig=[entry, entry]))) == [TAINTS]
    assert read.warned("configured twice")
    assert "differently" in read.refusal(profile_with(pluginConfig=[{"name": TAINTS}, entry]))


def test_a_repeated_key_is_harmless_only_with_the_same_value(read):
    text = "kind: DeschedulerPolicy\nmaxNoOfPodsToEvictTotal: 1\nmaxNoOfPodsToEvictTotal: {}\n"
    assert read(text.format(1)).max_total == 1
    assert read.refusal(text.format(9)).startswith(":3: maxNoOfPodsToEvictTotal: also given on")


def test_label_values_keep_their_spelling(read):
    policy = read("""\
        kind: DeschedulerPolicy
        nodeSelector: {a: 1.10, b: yes, c: 010, d: 2024-01-01, e: }
        """)
    values = [requirement.values for requirement in policy.node_selector]
    assert values == [("1.10",), ("yes",), ("010",), ("2024-01-01",), ("",)]
    assert policy.node_selector[0] == Requirement("a", "In", ("1.10",))


def test_profiles_get_names_of_their_own(read):
    document = policy_document({TAINTS: {}})
    (profile,) = document["profiles"]
    document["profiles"] = [profile, profile, profile | {"name": None}]
    names = [profile.name for profile in read(document).profiles]
    assert names == ["default", "default-2", "profile-3"]


@pytest.mark.parametrize(
    ("price", "rest"),
    [("{hourly: 0,5}", "5"), ("{nodeSelector: pool=web,zone=a, hourly: 1}", "zone=a")],
)
def test_a_value_that_a_comma_cut_short_is_refused(read, price, rest):
    refusal = read.refusal(f"resettle: {{extends: default, prices: [{price}]}}")
    assert f"unknown key '{rest}' with no value; inside {{...}} a comma ends a value" in refusal


def test_a_bare_word_after_a_comma_is_warned_of_and_a_small_price_may_have_an_exponent(read):
    policy = read("resettle: {extends: default, prices: [{nodeSelector: a=b,gpu, hourly: 5e-02}]}")
    assert policy.settings.prices[0].hourly == 0.05 and read.warned("gpu: ignored")
