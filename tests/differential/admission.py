"""Random pods put to a real API server's admission, and to pod_refusals.

Each pod started under no rules, or under other ones. The API server then judges its template in
a dry run, as it would judge the replacement.
"""

import copy
import random
import sys
from collections import Counter
from contextlib import closing

from resettle.export.version import server_version
from resettle.kube.client import connect
from resettle.policy.model import Policy
from resettle.sql.database import Database
from tests.builders import TAKEN_AT, capture_of, manifest, node, reference
from tests.support.api import ApiError, path_of
from tests.support.cluster import Cluster

ENFORCE = "pod-security.kubernetes.io/enforce"
VERSIONS = ["latest", *(f"v1.{n}" for n in (0, 7, 8, 18, 19, 21, 22, 23, 24, 25, 26, 27, 28))]
VERSIONS += [f"v1.{n}" for n in (29, 30, 31, 32, 33, 34, 35, 40)]
AMOUNTS = {"cpu": ["50m", "100m", "250m", "1", "2"], "memory": ["64Mi", "128Mi", "300M", "1Gi"]}
SYSCTLS = ["tcp_syncookies", "ip_local_reserved_ports", "tcp_fin_timeout", "tcp_rmem", "tcp_sack"]
APP_ARMOR = "container.apparmor.security.beta.kubernetes.io/c0"
SECCOMP = "seccomp.security.alpha.kubernetes.io/pod"

ANNOTATIONS = [
    {key: value}
    for key in (APP_ARMOR, SECCOMP)
    for value in ("unconfined", "runtime/default", "localhost/mine")
]
IN_ANY_CONTEXT = [
    *({"runAsNonRoot": each} for each in (True, False, None)),
    *({"runAsUser": each} for each in (0, 1000)),
    {"seccompProfile": None},
    *(
        {name: {"type": each}}
        for name in ("seccompProfile", "appArmorProfile")
        for each in ("RuntimeDefault", "Unconfined")
    ),
    *(
        {"seLinuxOptions": {"type": each}}
        for each in ("container_t", "container_engine_t", "spc_t")
    ),
    *({"seLinuxOptions": {name: "x"}} for name in ("user", "role", "level")),
]
IN_CONTAINER_CONTEXT = [
    *({"allowPrivilegeEscalation": each} for each in (True, None)),
    *({"capabilities": {"drop": [each]}} for each in ("all", "NET_RAW")),
    *(
        {"capabilities": {"drop": ["ALL"], "add": [each]}}
        for each in ("NET_BIND_SERVICE", "CHOWN", "NET_RAW")
    ),
    *({"procMount": each} for each in ("Default", "Unmasked")),
]
IN_CONTAINER = [
    *({"ports": [{"containerPort": 80, "hostPort": each}]} for each in (0, 80)),
    *({"readinessProbe": {"tcpSocket": {"port": 80, "host": each}}} for each in ("", "db")),
    {"lifecycle": {"preStop": {"httpGet": {"port": 80, "host": "db"}}}},
]
IN_SPEC = [
    *({name: True} for name in ("hostNetwork", "hostPID", "hostIPC")),
    {"hostUsers": False},
    *(
        {"volumes": [{"name": "v", **source}]}
        for source in (
            {},
            {"hostPath": {"path": "/x"}},
            {"nfs": {"server": "nfs.test", "path": "/x"}},
            {"gitRepo": {"repository": "git.test/x"}},
            {"fc": {"wwids": ["1"]}},
            {"csi": {"driver": "disk.test"}},
            {"configMap": {"name": "x"}},
        )
    ),
]


def ascending(rng, resource, names, chance):
    """Some of the names, with amounts that do not fall from one to the next."""
    picks = sorted(rng.choices(range(len(AMOUNTS[resource])), k=len(names)))
    amounts = zip(names, picks, strict=True)
    return {name: AMOUNTS[resource][pick] for name, pick in amounts if rng.random() < chance}


def by_resource(rng, names, chance):
    found = {}
    for resource in AMOUNTS:
        for name, amount in ascending(rng, resource, names, chance).items():
            found.setdefault(name, {})[resource] = amount
    return found


def random_template(rng):
    """One that meets `restricted`, but for a change or two."""
    is_windows = rng.random() < 0.1
    strict = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    containers = [
        {
            "name": f"c{index}",
            "image": "example.test/app",
            "resources": by_resource(rng, ["requests", "limits"], 0.4),
            "securityContext": {} if is_windows else dict(strict),
        }
        for index in range(rng.randint(1, 3))
    ]
    spec = {"containers": containers[:2], "securityContext": {"runAsNonRoot": True}}
    if is_windows:
        spec["os"] = {"name": "windows"}
    else:
        spec["securityContext"]["seccompProfile"] = {"type": "RuntimeDefault"}
    if containers[2:]:
        containers[2] |= rng.choice([{}, {"restartPolicy": "Always"}])
        spec["initContainers"] = containers[2:]
    if rng.random() < 0.15:
        spec["resources"] = by_resource(rng, ["requests", "limits"], 0.5)
    annotations = {}
    for _ in range(rng.choice([0, 1, 1, 2])):
        container = rng.choice(containers)
        part, changes = rng.choice(
            [
                (spec, IN_SPEC),
                (spec["securityContext"], IN_ANY_CONTEXT),
                (spec["securityContext"], [{"sysctls": [sysctl(name)]} for name in SYSCTLS]),
                (container, IN_CONTAINER),
                (container["securityContext"], IN_ANY_CONTEXT),
                (container["securityContext"], IN_CONTAINER_CONTEXT),
                (annotations, ANNOTATIONS),
            ]
        )
        part |= (change := rng.choice(changes))
        if change == {"procMount": "Unmasked"}:
            spec["hostUsers"] = False
    return {"metadata": {"labels": {"app": "it"}, "annotations": annotations}, "spec": spec}


def sysctl(name):
    return {"name": f"net.ipv4.{name}", "value": "1"}


def random_limits(rng):
    limits = []
    if rng.random() < 0.8:
        names = ["min", "defaultRequest", "default", "max"]
        limits.append({"type": "Container", **by_resource(rng, names, 0.35)})
    if not limits or rng.random() < 0.3:
        limits.append({"type": "Pod", **by_resource(rng, ["min", "max"], 0.3)})
    if rng.random() < 0.3:
        limits[-1]["maxLimitRequestRatio"] = {"cpu": rng.choice(["1", "2", "2500m"])}
    return limits


def dry_run(api, kind, namespace, body):
    """The object as it would be stored, or None if it is refused."""
    body = copy.deepcopy(body)
    body.setdefault("metadata", {})["name"] = "it"
    try:
        return api.call("POST", f"{path_of(kind, namespace)}?dryRun=All", body)
    except ApiError as error:
        assert error.status in (403, 422), error
        return None


def make_namespace(api, rng, name):
    """Its objects, as a user wrote them."""
    labels, made = {}, []
    if rng.random() < 0.6:
        labels[ENFORCE] = rng.choice(["privileged", "baseline", "restricted", "restricted"])
        if rng.random() < 0.7:
            labels[f"{ENFORCE}-version"] = rng.choice(VERSIONS)
    made.append(manifest("v1", "Namespace", name, meta={"labels": labels}))
    api.create(made[0])
    if not labels:
        limits = {"spec": {"limits": random_limits(rng)}}
        while not dry_run(api, "LimitRange", name, limits):
            limits = {"spec": {"limits": random_limits(rng)}}
        made.append(manifest("v1", "LimitRange", "limits", name, **limits))
        api.create(made[1])
    return made


def compare(api, seed, namespaces, pods_in_each):
    """What disagrees, and how often each verdict and cause came up."""
    rng = random.Random(seed)
    names = [f"admission-{seed}-{index}" for index in range(namespaces)]
    items = [node("a1", {}), *(each for name in names for each in make_namespace(api, rng, name))]
    cases = {}
    for namespace in names:
        for index in range(pods_in_each):
            template, name = random_template(rng), f"{namespace}-{index}"
            started_in = rng.choice(["default", "default", rng.choice(names)])
            spec = {"selector": {"matchLabels": {"app": "it"}}, "template": template}
            owner = dry_run(api, "ReplicaSet", "default", {"spec": spec})
            running = owner and dry_run(api, "Pod", started_in, template)
            if not running:
                continue
            made = dry_run(api, "Pod", namespace, template)
            cases[name] = template, made, started_in == "default"
            meta = {"ownerReferences": [reference("ReplicaSet", name, namespace)]}
            bound = running["spec"] | {"nodeName": "a1"}
            items.append(manifest("apps/v1", "ReplicaSet", name, namespace, spec=owner["spec"]))
            items.append(manifest("v1", "Pod", name, namespace, meta, spec=bound))
            if made:
                items.append(manifest("v1", "Pod", f"{name}-made", "default", spec=made["spec"]))

    capture = capture_of(items, captured="all")
    with closing(connect(api.kubeconfig, None)) as client:
        capture.server_version = server_version(client)
    database = Database(capture.snapshot("test", TAKEN_AT), Policy())
    refused = database.mapping(
        "SELECT pod_facts.name, min(message) FROM pod_refusals JOIN pod_facts USING (pod_id) "
        "WHERE check_name IN ('pod-security', 'limit-range') GROUP BY ALL"
    )
    requests = database.mapping(
        "SELECT name, requests FROM pods JOIN pod_specs ON pod_specs.spec_id = replacement_spec_id"
    )
    disagreements, tally = [], Counter()
    for name, (template, made, had_no_defaults) in cases.items():
        tally[refused.get(name, "admitted")] += 1
        agrees = (name in refused) == (made is None)
        if agrees and made:
            ours, real = requests[name], requests[f"{name}-made"]
            # An earlier default cannot be told from a webhook's work, so it counts if larger.
            agrees = ours == real if had_no_defaults else all(ours[r] >= real[r] for r in real)
        if not agrees:
            disagreements.append((name, refused.get(name), template))
    return disagreements, tally


if __name__ == "__main__":
    with Cluster(live=False) as server:
        found, verdicts = compare(server, seed=0, namespaces=100, pods_in_each=25)
    print(*found, sep="\n")
    print(f"{verdicts.total()} cases, {verdicts['admitted']} admitted, {len(found)} disagreements")
    sys.exit(bool(found))
