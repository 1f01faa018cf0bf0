"""Random profiles of a KubeSchedulerConfiguration."""

from tests.builders import REQUIRED
from tests.differential import specs
from tests.differential.specs import GPU, perhaps, some

SCORES = (
    *("TaintToleration", "NodeAffinity", "PodTopologySpread", "InterPodAffinity"),
    *("NodeResourcesFit", "NodeResourcesBalancedAllocation", "ImageLocality"),
)
_STRATEGIES = ("MostAllocated", "RequestedToCapacityRatio", "LeastAllocated")
_RESOURCES = ("cpu", "memory", "ephemeral-storage", GPU)


def configuration(rng, nodes):
    """One profile for each scoring strategy."""
    names = ("default-scheduler", "second", "third")
    profiles = [
        {"schedulerName": name, "plugins": _plugins(rng), "pluginConfig": _args(rng, each, nodes)}
        for name, each in zip(names, _STRATEGIES, strict=True)
    ]
    return {"profiles": profiles}


def _plugins(rng):
    def weighted(names):
        return [{"name": name} | perhaps(rng, 0.8, weight=rng.randint(1, 9)) for name in names]

    off, *on = some(rng, SCORES, 4)
    score = {"enabled": weighted(on)} | perhaps(rng, 0.3, disabled=[{"name": off}])
    return perhaps(rng, 0.6, score=score, multiPoint={"enabled": weighted(some(rng, SCORES, 2))})


def _args(rng, strategy, nodes):
    added = {REQUIRED: specs.node_selector(rng, nodes)}
    added[REQUIRED]["nodeSelectorTerms"].append(
        {"matchExpressions": [{"key": "disk", "operator": "In", "values": ["ssd"]}]}
    )
    balanced = [{"name": name, "weight": 1} for name in some(rng, _RESOURCES, 4)]
    args = perhaps(rng, 0.25, NodeAffinity={"addedAffinity": added})
    args |= perhaps(
        rng,
        0.5,
        NodeResourcesBalancedAllocation={"resources": balanced},
        PodTopologySpread={"defaultingType": "List"}
        | perhaps(rng, 0.9, defaultConstraints=specs.spread_rules(rng)),
        InterPodAffinity={
            "hardPodAffinityWeight": rng.choice([0, 5, 100]),
            "ignorePreferredTermsOfExistingPods": rng.random() < 0.5,
        },
    )
    args["NodeResourcesFit"] = {"scoringStrategy": _scoring(rng, strategy)} | perhaps(
        rng, 0.2, ignoredResources=[GPU], ignoredResourceGroups=[GPU.partition("/")[0]]
    )
    return [{"name": name, "args": given} for name, given in args.items()]


def _scoring(rng, strategy):
    resources = [{"name": name, "weight": rng.randint(1, 5)} for name in some(rng, _RESOURCES, 4)]
    scoring = {"type": strategy} | perhaps(rng, 0.6, resources=resources)
    if strategy == "RequestedToCapacityRatio":
        points = sorted(some(rng, [0, 15, 30, 70, 100], 3, least=2))
        shape = [{"utilization": point, "score": rng.randint(0, 10)} for point in points]
        scoring["requestedToCapacityRatio"] = {"shape": shape}
    return scoring
