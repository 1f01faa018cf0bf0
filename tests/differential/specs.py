"""Random pod templates. The vocabulary is small, so that pods and nodes often collide."""

from tests.builders import HOST, PREFERRED, REQUIRED, ZONE

NAMESPACES = {"red": {"team": "a", "stage": "live"}, "green": {"team": "b"}, "blue": {}}
POD_LABELS = {"app": ["web", "db", "cache"], "tier": ["front", "back", ""], "track": ["v1", "v2"]}
NODE_LABELS = {
    ZONE: ["a", "b", "c"],
    "rack": ["r1", "r2", "r3", "r4", ""],
    "disk": ["ssd", "hdd"],
    "cores": ["4", "8", "016", "0", "1_000", "many"],
}
TOPOLOGY_KEYS = (HOST, ZONE, "rack")
TAINT_KEYS = ("dedicated", "spot", "node.kubernetes.io/unschedulable")
EFFECTS = ("NoSchedule", "NoExecute", "PreferNoSchedule")
IMAGES = ("web", "web:latest", "db:1", "registry.test:5000/cache", "docker.io/library/web")
PRIORITIES = {"low": -10, "usual": 0, "high": 1000}
GPU, HUGE_PAGES = "example.com/gpu", "hugepages-2Mi"

_HOST_IPS = ("0.0.0.0", "10.0.0.1", "10.0.0.2", "10.0.0.3")
_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
_NAMESPACE_LABELS = {
    "team": ["a", "b"],
    "stage": ["live"],
    "kubernetes.io/metadata.name": list(NAMESPACES),
}
# Each resource, with the chance that a container names it and the amounts that it may name.
_AMOUNTS = {
    "cpu": (0.6, ["0", "50m", "0.1", "250m", "333300u", "500m", "1"]),
    "memory": (0.6, ["0", "64Mi", "129e6", "256Mi", "500M", "1Gi"]),
    "ephemeral-storage": (0.12, ["1Gi", "3G"]),
    GPU: (0.07, ["1", "2"]),
    HUGE_PAGES: (0.07, ["64Mi", "128Mi"]),
}


def some(rng, choices, most, least=1):
    choices = list(choices)
    return rng.sample(choices, rng.randint(least, min(most, len(choices))))


def perhaps(rng, chance, **fields):
    """Each of the fields, with this chance."""
    return {name: value for name, value in fields.items() if rng.random() < chance}


def labels_from(rng, vocabulary, chance):
    return {key: rng.choice(values) for key, values in vocabulary.items() if rng.random() < chance}


def template(rng, nodes, claims):
    """Labels and a spec. `claims` are the names of those that it may mount."""
    labels = labels_from(rng, POD_LABELS, 0.7) | {"app": rng.choice(POD_LABELS["app"])}
    spec = _containers(rng) | {"priorityClassName": rng.choice(list(PRIORITIES))}
    spec |= perhaps(rng, 0.15, runtimeClassName="sandbox")
    spec |= perhaps(rng, 0.1, nodeSelector=labels_from(rng, NODE_LABELS, 0.25))
    spec |= perhaps(rng, 0.55, tolerations=[_toleration(rng) for _ in range(rng.randint(1, 3))])
    spec |= perhaps(rng, 0.45, topologySpreadConstraints=_spreads(rng, labels))
    spec["affinity"] = {
        "nodeAffinity": _node_affinity(rng, nodes),
        "podAffinity": _pod_affinity(rng, labels, 0.13),
        "podAntiAffinity": _pod_affinity(rng, labels, 0.11),
    }
    if claims and rng.random() < 0.22:
        spec["volumes"] = [
            {"name": f"v{index}", "persistentVolumeClaim": {"claimName": claim}}
            for index, claim in enumerate(some(rng, claims, 2))
        ]
    return {"metadata": {"labels": labels}, "spec": spec}


def _containers(rng):
    containers = [_container(rng, f"app{index}") for index in range(rng.choice([1, 1, 2]))]
    starters = [
        _container(rng, f"init{index}") | perhaps(rng, 0.5, restartPolicy="Always")
        for index in range(rng.choice([0, 0, 0, 1, 2, 3]))
    ]
    spec = {"containers": containers, "initContainers": starters}
    if rng.random() < 0.25:
        on_host = spec["hostNetwork"] = rng.random() < 0.25
        for number in some(rng, [80, 443], 2):
            port = {"containerPort": number} | perhaps(rng, 0.2, protocol="UDP")
            if not on_host:
                port |= perhaps(rng, 0.9, hostPort=number)
                port |= perhaps(rng, 0.8, hostIP=rng.choice(_HOST_IPS))
            rng.choice(containers + starters).setdefault("ports", []).append(port)
    if rng.random() < 0.15:
        _add_pod_level(rng, spec)
    return spec


def _container(rng, name):
    resources = {"requests": {}, "limits": {}}
    for resource, (chance, amounts) in _AMOUNTS.items():
        if rng.random() < chance:
            is_exact = resource in (GPU, HUGE_PAGES)
            side = "limits" if is_exact or rng.random() < 0.25 else "requests"
            resources[side][resource] = rng.choice(amounts)
    if HUGE_PAGES in resources["limits"] and "memory" not in resources["limits"]:
        resources["requests"].setdefault("memory", "64Mi")
    return {"name": name, "image": rng.choice(IMAGES), "resources": resources}


def _add_pod_level(rng, spec):
    """The pod must ask for no less than its containers, so they are made small."""
    resources = spec["resources"] = {}
    for resource, small, amounts in (
        ("cpu", "100m", ["600m", "1", "2500m"]),
        ("memory", "100Mi", ["600Mi", "1Gi", "3Gi"]),
    ):
        for container in spec["containers"] + spec["initContainers"]:
            for side in container["resources"].values():
                side.pop(HUGE_PAGES, None)
                if resource in side:
                    side[resource] = small
        if rng.random() < 0.7:
            side = rng.choice(["requests", "requests", "limits"])
            resources.setdefault(side, {})[resource] = rng.choice(amounts)


def _toleration(rng):
    toleration = perhaps(rng, 0.5, effect=rng.choice(EFFECTS))
    if rng.random() < 0.5:
        return toleration | {"operator": "Exists"} | perhaps(rng, 0.7, key=rng.choice(TAINT_KEYS))
    toleration |= {"key": rng.choice(TAINT_KEYS), "value": rng.choice(["", "x", "y"])}
    return toleration | perhaps(rng, 0.5, operator="Equal")


def _requirement(rng, vocabulary):
    key, operator = rng.choice(list(vocabulary)), rng.choice(_OPERATORS)
    values = {"values": some(rng, vocabulary[key], 3)} if operator.endswith("In") else {}
    return {"key": key, "operator": operator} | values


def _node_term(rng, nodes):
    term = {}
    for _ in range(rng.choice([0, 1, 1, 1, 1, 1, 1, 2, 2])):
        kind, requirement = "matchExpressions", _requirement(rng, NODE_LABELS)
        if rng.random() < 0.2:
            operator, bound = rng.choice(["Gt", "Lt"]), rng.choice(["4", "8", "16"])
            requirement = {"key": "cores", "operator": operator, "values": [bound]}
        elif rng.random() < 0.2:
            kind, operator = "matchFields", rng.choice(["In", "NotIn"])
            requirement = {
                "key": "metadata.name",
                "operator": operator,
                "values": some(rng, nodes, 1),
            }
        term.setdefault(kind, []).append(requirement)
    return term


def node_selector(rng, nodes):
    return {"nodeSelectorTerms": [_node_term(rng, nodes) for _ in range(rng.randint(1, 3))]}


def _node_preferences(rng, nodes):
    return [
        {"weight": rng.randint(1, 100), "preference": _node_term(rng, nodes)}
        for _ in range(rng.randint(1, 3))
    ]


def _node_affinity(rng, nodes):
    required = {REQUIRED: node_selector(rng, nodes)}
    preferred = {PREFERRED: _node_preferences(rng, nodes)}
    return perhaps(rng, 0.2, **required) | perhaps(rng, 0.4, **preferred)


def _selecting(rng, labels, key_fields):
    """A labelSelector, often of the pod's own app, and label keys that it does not use."""
    selector = rng.choices(
        [
            {"matchLabels": {"app": labels["app"]}},
            {"matchLabels": labels},
            {"matchLabels": labels_from(rng, POD_LABELS, 0.5)},
            {"matchExpressions": [_requirement(rng, POD_LABELS) for _ in range(rng.randint(1, 2))]},
            {},
            None,
        ],
        [8, 3, 3, 4, 1, 1],
    )[0]
    if selector is None:
        return {}
    used = {*selector.get("matchLabels", ())}
    used |= {requirement["key"] for requirement in selector.get("matchExpressions", ())}
    free = [key for key in POD_LABELS if key not in used]
    keys = {rng.choice(key_fields): some(rng, free, 2)} if free else {}
    return {"labelSelector": selector} | perhaps(rng, 0.3, **keys)


def _pod_term(rng, labels):
    term = _selecting(rng, labels, ["matchLabelKeys", "mismatchLabelKeys"])
    namespaces = rng.choice(
        [{}, {"matchLabels": {"team": "a"}}]
        + [{"matchExpressions": [_requirement(rng, _NAMESPACE_LABELS)]}] * 3
    )
    term |= perhaps(rng, 0.3, namespaces=some(rng, NAMESPACES, 2), namespaceSelector=namespaces)
    return term | {"topologyKey": rng.choice([HOST, *TOPOLOGY_KEYS])}


def _pod_affinity(rng, labels, chance):
    required = [_pod_term(rng, labels) for _ in range(rng.choice([1, 1, 2]))]
    preferred = [
        {"weight": rng.choice([1, 2, 10, 50, 100]), "podAffinityTerm": _pod_term(rng, labels)}
        for _ in range(rng.randint(1, 2))
    ]
    return perhaps(rng, chance, **{REQUIRED: required}) | perhaps(
        rng, 0.2, **{PREFERRED: preferred}
    )


def spread_rules(rng):
    """Spread constraints without their selectors."""
    pairs = [(key, when) for key in TOPOLOGY_KEYS for when in ("DoNotSchedule", "ScheduleAnyway")]
    rules = []
    for key, when in some(rng, pairs, 3):
        rule = {"topologyKey": key, "whenUnsatisfiable": when, "maxSkew": rng.choice([1, 1, 2, 3])}
        for policy in ("nodeAffinityPolicy", "nodeTaintsPolicy"):
            rule |= perhaps(rng, 0.5, **{policy: rng.choice(["Honor", "Ignore"])})
        if when == "DoNotSchedule":
            rule |= perhaps(rng, 0.3, minDomains=rng.choice([2, 3, 4, 20]))
        rules.append(rule)
    return rules


def _spreads(rng, labels):
    return [rule | _selecting(rng, labels, ["matchLabelKeys"]) for rule in spread_rules(rng)]
