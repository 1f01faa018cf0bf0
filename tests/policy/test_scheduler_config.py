from pathlib import Path

import pytest
import yaml

from resettle.errors import InputError
from resettle.policy.scheduler.load import load_scheduler_config
from resettle.policy.scheduler.model import DEFAULT_WEIGHTS, SchedulerConfig, SchedulerProfile
from resettle.selectors import NodeSelectorTerm, Requirement, SpreadConstraint
from tests.builders import PREFERRED, REQUIRED, ZONE

HEADING = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}


@pytest.fixture
def load(read):
    return lambda document: load_scheduler_config(read.write(document), read.warnings.append)


def of_profile(**profile):
    return HEADING | {"profiles": [profile]}


def configured(**plugins):
    return of_profile(pluginConfig=[{"name": name, "args": a} for name, a in plugins.items()])


def test_saying_nothing_is_the_default_scheduler(load):
    document = HEADING | {"leaderElection": {"leaderElect": False}}
    config_map = {"kind": "ConfigMap", "data": {"config.yaml": yaml.safe_dump(document)}}
    assert load(document) == load(config_map) == SchedulerConfig()
    assert load_scheduler_config(None, pytest.fail) is None


def test_what_1_36_and_1_37_add_leaves_an_ordinary_pod_predictable(load, read):
    def enabled(*names):
        return {"enabled": [{"name": name} for name in names]}

    plugins = {
        "multiPoint": enabled(
            *("NodeDeclaredFeatures", "DeferredPodScheduling", "GangScheduling"),
            *("TopologyPlacementGenerator", "PodGroupPodsCount"),
        ),
        "placementGenerate": enabled("OurRacks"),
        "placementScore": {"enabled": [{"name": "NodeResourcesFit", "weight": 5}]},
        "podGroupPostFilter": {"disabled": [{"name": "DefaultPreemption"}]},
    }
    assert load(of_profile(plugins=plugins)) == SchedulerConfig()
    assert read.warnings == []
    (profile,) = load(of_profile(plugins=plugins | {"filter": enabled("OurRacks")})).profiles
    assert "OurRacks" in profile.unmodelled


def test_every_argument_reaches_the_model(load):
    term = {"matchExpressions": [{"key": "cores", "operator": "Gt", "values": ["4"]}]}
    scoring = {
        "type": "RequestedToCapacityRatio",
        "resources": [{"name": "cpu", "weight": 3}, {"name": "memory"}],
        "requestedToCapacityRatio": {"shape": [{"score": 0}, {"utilization": 100, "score": 10}]},
    }
    document = configured(
        NodeResourcesFit={
            "scoringStrategy": scoring,
            "ignoredResources": ["a.test/b"],
            "ignoredResourceGroups": ["c.test"],
        },
        NodeResourcesBalancedAllocation={"resources": [{"name": "cpu"}]},
        PodTopologySpread={"defaultingType": "List", "defaultConstraints": [{"topologyKey": ZONE}]},
        InterPodAffinity={"hardPodAffinityWeight": 0, "ignorePreferredTermsOfExistingPods": True},
        NodeAffinity={"addedAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}},
        VolumeBinding={"bindTimeoutSeconds": 1},
    )
    assert load(document | {"percentageOfNodesToScore": 50}).profiles == (
        SchedulerProfile(
            "default-scheduler",
            scoring_strategy="RequestedToCapacityRatio",
            scoring_resources=(("cpu", 3), ("memory", 1)),
            scoring_shape=((0, 0), (100, 10)),
            balanced_resources=("cpu",),
            ignored_resources=("a.test/b",),
            ignored_resource_groups=("c.test",),
            default_constraints=(SpreadConstraint(ZONE),),
            added_affinity=(NodeSelectorTerm((Requirement("cores", "Gt", ("4",)),)),),
            hard_pod_affinity_weight=0,
            ignore_preferred_terms_of_existing_pods=True,
            percentage_of_nodes_to_score=50,
        ),
    )


def test_the_score_point_outranks_multi_point_which_outranks_the_defaults(load):
    plugins = {
        "multiPoint": {
            "enabled": [{"name": "NodeAffinity", "weight": 5}, {"name": "TaintToleration"}],
            "disabled": [{"name": "ImageLocality"}],
        },
        "score": {"enabled": [{"name": "NodeAffinity", "weight": 7}]},
        "postFilter": {"disabled": [{"name": "*"}]},
    }
    (profile,) = load(of_profile(schedulerName="packer", plugins=plugins)).profiles
    expected = DEFAULT_WEIGHTS | {"NodeAffinity": 7, "TaintToleration": 1}
    del expected["ImageLocality"]
    assert profile == SchedulerProfile("packer", expected, preempts=False)


def test_added_affinity_may_ask_for_an_empty_label(load):
    term = {"matchExpressions": [{"key": "worker", "operator": "In", "values": [""]}]}
    document = configured(NodeAffinity={"addedAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}})
    expected = NodeSelectorTerm((Requirement("worker", "In", ("",)),))
    assert load(document).profiles[0].added_affinity == (expected,)


def test_all_scores_can_be_off(load):
    plugins = {"score": {"disabled": [{"name": "*"}]}}
    assert load(of_profile(plugins=plugins)).profiles[0].weights == {}


@pytest.mark.parametrize(
    ("document", "why"),
    [
        (HEADING | {"extenders": [{"urlPrefix": "http://127.0.0.1"}]}, "extender"),
        (of_profile(plugins={"permit": {"enabled": [{"name": "Gangs"}]}}), "Gangs"),
        (configured(NodeAffinity={"addedAffinity": {PREFERRED: [{"weight": 1}]}}), "preferred"),
    ],
)
def test_what_the_model_cannot_follow_is_said(load, read, document, why):
    assert why in load(document).profiles[0].unmodelled
    assert read.warned(why)


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({"kind": "Policy", "predicates": [{}]}, "goes to --policy"),
        (HEADING | {"profile": []}, r":3: profile: .* did you mean profiles\?"),
        (HEADING | {"profiles": [{}, {}]}, "a second profile"),
        (configured(NodeResourcesFit={"scoringStrategy": {"type": "MostAllocate"}}), "mean Most"),
        (configured(PodTopologySpread={"defaultConstraints": [{"topologyKey": "a"}]}), "List"),
    ],
)
def test_a_bad_configuration_is_refused(load, document, cause):
    with pytest.raises(InputError, match=cause):
        load(document)


@pytest.mark.parametrize(
    ("name", "packing"),
    [
        ("eks-most-allocated", "default-scheduler"),
        ("aks-most-allocated", "default-scheduler"),
        ("gke-optimize-utilization", "gke.io/optimize-utilization-scheduler"),
    ],
)
def test_a_ready_configuration_is_taken_by_name(name, packing):
    profiles = load_scheduler_config(Path(name), pytest.fail).profiles
    strategies = {profile.name: profile.scoring_strategy for profile in profiles}
    assert strategies == {"default-scheduler": "LeastAllocated", packing: "MostAllocated"}


def test_an_unknown_name_lists_the_ready_ones():
    with pytest.raises(InputError, match=r"gke: no such file, .* gke-optimize-utilization"):
        load_scheduler_config(Path("gke"), pytest.fail)


def test_the_object_of_aks_is_read(load):
    document = configured(NodeResourcesFit={"scoringStrategy": {"type": "MostAllocated"}})
    wrapped = {"kind": "SchedulerConfiguration", "spec": {"rawConfig": yaml.safe_dump(document)}}
    assert load(wrapped) == load(document) != SchedulerConfig()
