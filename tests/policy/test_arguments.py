"""Every argument of a v1alpha2 policy reaches the model, or is refused for a stated cause."""

import pytest

from resettle.policy import rules
from resettle.policy.model import (
    Brake,
    DisposableVolumes,
    Evictor,
    Policy,
    Prometheus,
    Settings,
    Window,
)
from resettle.policy.plugins.registry import PLUGINS
from resettle.selectors import Requirement, SpreadConstraint
from tests.builders import PREFERRED, REQUIRED, ZONE, policy_document

WEB = {"matchLabels": {"app": "web"}}
IS_WEB = (Requirement("app", "In", ("web",)),)
LOW = {"thresholds": {"cpu": 20}, "targetThresholds": {"cpu": 50.5}}
PROMETHEUS = {"source": "Prometheus", "prometheus": {"url": "http://127.0.0.1:9090"}}
TAINTS = "RemovePodsViolatingNodeTaints"

RULES = [
    (
        {"nodeAffinityType": [PREFERRED], "enableFullEviction": True},
        rules.NodeAffinity(required=False, preferred=True, enable_full_eviction=True),
    ),
    ({"nodeAffinityType": [PREFERRED, REQUIRED]}, rules.NodeAffinity(preferred=True)),
    (
        {"includePreferNoSchedule": True, "excludedTaints": ["a", "example.com/b=c"]},
        rules.NodeTaints(True, ("a", "example.com/b=c")),
    ),
    (
        {"includedTaints": ["a"], "enableFullEviction": True},
        rules.NodeTaints(included_taints=("a",), enable_full_eviction=True),
    ),
    ({"includePreferred": True}, rules.PodAntiAffinity(True)),
    ({"includePreferredAntiAffinity": True}, rules.PodAffinity(True)),
    ({"constraints": []}, rules.TopologySpread(("DoNotSchedule",))),
    (
        {"constraints": ["ScheduleAnyway"], "topologyBalanceNodeFit": False},
        rules.TopologySpread(("ScheduleAnyway",), False),
    ),
    (
        {
            "constraints": [
                {"namespace": "shop", "topologyKey": ZONE},
                {"namespace": "lab", "topologyKey": "rack", "maxSkew": 2, "labelSelector": {}},
            ]
        },
        rules.PolicySpread(
            (
                rules.NamespaceSpread(SpreadConstraint(ZONE), "shop"),
                rules.NamespaceSpread(SpreadConstraint("rack", 2, selector=()), "lab"),
            )
        ),
    ),
    ({}, rules.MakeRoom()),
    ({}, rules.Consolidate(10, (), None)),
    (
        {"headroomPercent": 0, "nodeSelector": "app=web", "maxNodes": 2},
        rules.Consolidate(0, IS_WEB, 2),
    ),
    ({}, rules.MisplacedDaemons()),
    ({}, rules.TemplateDrift()),
    (
        {"addOns": [{"name": "DNS", "priorityClass": "system-node-critical", "patterns": ["d*"]}]},
        rules.PriorityAudit((rules.AddOn("DNS", "system-node-critical", ("d*",)),)),
    ),
    (
        {"affinityLabels": ["region"], "antiAffinityLabels": ["zone"]},
        rules.ServiceAffinity(("region",), ("zone",)),
    ),
    ({"excludeOwnerKinds": ["Job"]}, rules.Duplicates(("Job",))),
    (
        LOW | {"useDeviationThresholds": True, "numberOfNodes": 2, "evictionLimits": {"node": 0}},
        rules.LowUtilization({"cpu": 20}, {"cpu": 50.5}, True, 2, 0),
    ),
    (
        {"thresholds": {"example.com/gpu": 10}, "evictionModes": ["OnlyThresholdingResources"]},
        rules.HighUtilization({"example.com/gpu": 10}, only_thresholding_resources=True),
    ),
    ({"maxPodLifeTimeSeconds": 0}, rules.PodLifeTime(0)),
    (
        {
            "states": ["Pending", "OOMKilled"],
            "conditions": [{"status": "True", "minTimeSinceLastTransitionSeconds": 60}],
            "exitCodes": [137],
            "ownerKinds": {"exclude": ["Job"]},
            "includingInitContainers": True,
            "includingEphemeralContainers": True,
        },
        rules.PodLifeTime(
            None,
            ("Pending", "OOMKilled"),
            (rules.ConditionFilter(status="True", min_seconds_since_transition=60),),
            (137,),
            (),
            ("Job",),
            True,
            True,
        ),
    ),
    ({}, rules.MakeRoomForPending()),
    (
        {"survive": ["zone", "example.com/rack"], "minNodeAge": "30m", "leaveRunningJobs": True},
        rules.Consolidate(10, (), None, ("zone", "example.com/rack"), 1800, True),
    ),
    ({}, rules.FailedPods(3600)),
    (
        {"minPodLifetimeSeconds": 0, "excludeOwnerKinds": ["Job"], "reasons": ["OutOfcpu"]},
        rules.FailedPods(0, ("Job",), ("OutOfcpu",)),
    ),
    ({"podRestartThreshold": 1, "states": ["Running"]}, rules.TooManyRestarts(1, ("Running",))),
    ({"name": "old", "sql": "SELECT\n  1 \n"}, rules.UserQuery("old", "SELECT\n  1 \n")),
]


def test_the_cases_cover_every_rule():
    assert {type(rule) for _, rule in RULES} == set(rules.RULES)
    assert set(PLUGINS) == {rule.plugin for rule in rules.RULES}


@pytest.mark.parametrize(("args", "rule"), RULES, ids=[rule.plugin for _, rule in RULES])
def test_a_plugin_takes_its_own_and_the_shared_arguments(read, args, rule):
    key = "evictableNamespaces" if "Utilization" in rule.plugin else "namespaces"
    scope = {key: {"exclude": ["kube-system"]}, "labelSelector": WEB}
    policy = read(policy_document({rule.plugin: args | scope}))
    assert policy.profiles[0].strategies == (rules.Strategy(rule, (), ("kube-system",), IS_WEB),)
    assert read.warnings == []


def evictor(read, args):
    return read(policy_document({"DefaultEvictor": args, TAINTS: {}})).profiles[0].evictor


def test_the_evictor_takes_every_argument(read):
    protections = {
        "defaultDisabled": ["PodsWithLocalStorage", "FailedBarePods"],
        "extraEnabled": ["PodsWithPVC", "PodsWithResourceClaims"],
        "config": {"PodsWithPVC": {"protectedStorageClasses": [{"name": "slow"}]}},
    }
    args = {
        "podProtections": protections,
        "priorityThreshold": {"value": -5},
        "labelSelector": WEB | {"matchExpressions": [{"key": "app", "operator": "Exists"}]},
        "namespaceLabelSelector": WEB,
        "minReplicas": 2,
        "minPodAge": "1h30m",
        "noEvictionPolicy": "Preferred",
        "nodeFit": False,
        "nodeSelector": "app=web",
    }
    assert evictor(read, args) == Evictor(
        ("DaemonSetPods", "PodsWithPVC", "PodsWithResourceClaims", "SystemCriticalPods"),
        ("slow",),
        -5,
        None,
        (Requirement("app", "Exists"), *IS_WEB),
        IS_WEB,
        2,
        5400,
        False,
        False,
        IS_WEB,
    )


def test_an_unconfigured_evictor_proves_fit_and_honours_opt_outs(read):
    assert evictor(read, None) == Evictor(honor_prefer_no_eviction=True, node_fit=None)


@pytest.mark.parametrize(
    ("flag", "protection"),
    [
        ("evictLocalStoragePods", "PodsWithLocalStorage"),
        ("evictDaemonSetPods", "DaemonSetPods"),
        ("evictSystemCriticalPods", "SystemCriticalPods"),
        ("evictFailedBarePods", "FailedBarePods"),
        ("ignorePvcPods", "PodsWithPVC"),
        ("ignorePodsWithoutPDB", "PodsWithoutPDB"),
    ],
)
def test_an_older_flag_inverts_one_protection(read, flag, protection):
    assert evictor(read, {flag: False}) == Evictor()
    assert {*evictor(read, {flag: True}).protections} ^ {*Evictor().protections} == {protection}


def test_the_top_level_takes_every_key(read):
    secret = {"authToken": {"secretReference": {"namespace": "watch", "name": "token"}}}
    provider = PROMETHEUS | {"prometheus": PROMETHEUS["prometheus"] | secret}
    policy = read(
        policy_document(
            {TAINTS: {}},
            nodeSelector="app=web",
            maxNoOfPodsToEvictPerNode=0,
            maxNoOfPodsToEvictPerNamespace=2,
            maxNoOfPodsToEvictTotal=3,
            gracePeriodSeconds=0,
            evictionFailureEventNotification=True,
            metricsCollector={"enabled": True},
            metricsProviders=[provider],
        )
    )
    prometheus = Prometheus("http://127.0.0.1:9090", "watch", "token")
    assert policy == Policy(
        policy.profiles, IS_WEB, 0, 2, 3, 0, True, True, prometheus, policy.settings
    )


def test_utilization_can_come_from_prometheus(read):
    args = {
        "thresholds": {"MetricResource": 10},
        "targetThresholds": {"MetricResource": 70},
        "metricsUtilization": {"source": "Prometheus", "prometheus": {"query": 'up{a="b"}'}},
    }
    document = policy_document({"LowNodeUtilization": args})
    assert "needs an entry in metricsProviders" in read.refusal(document)
    rule = read(document | {"metricsProviders": [PROMETHEUS]}).profiles[0].strategies[0].rule
    assert (rule.metrics_source, rule.prometheus_query) == ("Prometheus", 'up{a="b"}')


def test_resettle_takes_every_setting(read):
    policy = read("""\
        apiVersion: descheduler/v1alpha2
        kind: DeschedulerPolicy
        resettle:
          certainMovesOnly: true
          controllers: [CloneSet]
          schedulers: {batch: default-scheduler}
          disposableVolumes: {scratch: true, memoryBacked: true, annotated: true, names: [cache-*]}
          ignoredOptOuts: [karpenter.sh/do-not-disrupt]
          planExpiry: 2h
          maintenanceWindows:
            - {days: [Sat, sunday], start: 22:00, end: 04:30, timeZone: Europe/Paris}
            - {start: "0:00", end: "24:00"}
          evictionsPerWorkload: {atATime: 2, total: 4}
          cooldown: 0s
          vetoExpiry: 1d
          brake: {notReadyNodesPercent: 2.5, unexpectedPendingPods: 1, failures: 2}
          namespaceGroups: {payments: [pay-*]}
        """)
    assert policy.settings == Settings(
        certain_moves_only=True,
        controllers=("CloneSet",),
        schedulers={"batch": "default-scheduler"},
        disposable_volumes=DisposableVolumes(True, True, True, ("cache-*",)),
        ignored_opt_outs=("karpenter.sh/do-not-disrupt",),
        plan_expiry_seconds=7200,
        maintenance_windows=(
            Window((5, 6), 1320, 270, "Europe/Paris"),
            Window(tuple(range(7)), 0, 1440),
        ),
        workload_evictions_at_a_time=2,
        workload_evictions_total=4,
        cooldown_seconds=0,
        veto_seconds=86400,
        brake=Brake(2.5, 1, 2),
        namespace_groups={"payments": ("pay-*",)},
    )


@pytest.mark.parametrize(
    ("plugin", "args", "cause"),
    [
        ("DefaultEvictor", {"minReplica": 2}, "did you mean minReplicas?"),
        ("DefaultEvictor", {"minReplicas": -1}, "expected a whole number from 0"),
        ("DefaultEvictor", {"minReplicas": True}, "expected a whole number from 0"),
        ("DefaultEvictor", {"minReplicas": 1.5}, "expected a whole number from 0"),
        ("DefaultEvictor", {"minPodAge": 300}, "expected a duration"),
        ("DefaultEvictor", {"nodeFit": "maybe"}, "expected true or false"),
        ("DefaultEvictor", {"nodeSelector": "a in b"}, "expected a label selector"),
        ("DefaultEvictor", {"priorityThreshold": {"value": 1, "name": "a"}}, "not both"),
        ("DefaultEvictor", {"priorityThreshold": {"value": 2000000001}}, "to 2000000000"),
        ("DefaultEvictor", {"podProtections": {"extraEnabled": ["PodWithPVC"]}}, "PodsWithPVC?"),
        ("DefaultEvictor", {"namespaces": {"exclude": ["a"]}}, "belongs in a plugin's args"),
        ("DefaultEvictor", {"maxNoOfPodsToEvictTotal": 1}, "belongs at the policy's top level"),
        (TAINTS, {"nodeFit": True}, "belongs in DefaultEvictor's args"),
        (TAINTS, {"namespaces": {"include": ["a"], "exclude": ["b"]}}, "not both"),
        (TAINTS, {"namespaces": {"exclude": ["kube-*"]}}, "a namespace's exact name"),
        (TAINTS, {"namespaces": {"exclude": ["a,b"]}}, "a namespace's exact name"),
        (TAINTS, {"namespaces": ["a"]}, "expected a mapping, found a list"),
        (TAINTS, {"labelSelector": {"app": "web"}}, "unknown key 'app'"),
        (TAINTS, {"labelSelector": {"matchExpressions": [{"key": "a"}]}}, "operator is required"),
        (TAINTS, {"excludedTaints": ["a:NoSchedule"]}, "key or key=value"),
        (TAINTS, {"excludedTaints": ["a"], "includedTaints": ["b"]}, "not both"),
        ("TopologySpreadConstraint", {}, "needs constraints"),
        ("LowNodeUtilization", {"thresholds": {"cpu": 1}}, "targetThresholds is required"),
        ("LowNodeUtilization", LOW | {"thresholds": {"cpu": 60}}, "is above"),
        ("LowNodeUtilization", LOW | {"thresholds": {"cpu": 1, "pods": 1}}, "pods must be in"),
        ("HighNodeUtilization", {"thresholds": {"memroy": 1}}, "did you mean memory?"),
        ("HighNodeUtilization", {"thresholds": {"cpu": 101}}, "from 0 to 100"),
        ("HighNodeUtilization", {"thresholds": {"cpu": float("nan")}}, "from 0 to 100"),
        ("PodLifeTime", {"ownerKinds": {"include": ["Job"]}}, "needs one of"),
        ("PodLifeTime", {"conditions": [{}]}, "at least one field"),
        ("PodLifeTime", {"states": ["Pendng"]}, "did you mean Pending?"),
        ("RemovePodsHavingTooManyRestarts", {}, "podRestartThreshold is required"),
        ("RemovePodsViolatingServiceAffinity", {}, "names no label"),
    ],
)
def test_a_bad_argument_is_refused(read, plugin, args, cause):
    assert cause in read.refusal(policy_document({plugin: args}))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"planExpiry": "0s"}, "above zero"),
        ({"coolDwn": "1h"}, "did you mean cooldown?"),
        ({"evictionsPerWorkload": {"atATime": 0}}, "from 1"),
        ({"maintenanceWindows": [{"start": "1:00"}]}, "end is required"),
        ({"maintenanceWindows": [{"start": "25:00", "end": "1:00"}]}, "a time of day"),
        ({"maintenanceWindows": [{"days": [], "start": "1:00", "end": "2:00"}]}, "days is empty"),
        ({"maintenanceWindows": [{"timeZone": "Europe/Pari"}]}, "did you mean Europe/Paris?"),
    ],
)
def test_a_bad_setting_is_refused(read, settings, cause):
    assert cause in read.refusal(policy_document({TAINTS: {}}, resettle=settings))


@pytest.mark.parametrize(
    "url",
    [
        "https://me:hunter2@127.0.0.1",
        "https://me:hunter2/x@127.0.0.1",
        "me:hunter2@127.0.0.1:9090",
        "https://127.0.0.1/?token=hunter2",
        "https://127.0.0.1#access_token=hunter2",
    ],
)
def test_credentials_in_a_url_are_refused_and_not_repeated(read, url):
    provider = PROMETHEUS | {"prometheus": {"url": url}}
    message = read.refusal(policy_document({TAINTS: {}}, metricsProviders=[provider]))
    assert "credentials" in message and "authToken" in message
    assert "hunter2" not in message
