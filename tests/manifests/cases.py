"""Random deploys. Each has its own namespace and pool of nodes, so many can be played at once."""

import copy
import random
from dataclasses import dataclass, field

from tests.builders import ZONE, manifest, node, template
from tests.manifests.nodes import LEFT_TO_US, PROVISIONER
from tests.manifests.shapes import (
    budget,
    claim,
    claim_spec,
    rolling,
    storage_class,
    workload,
    written,
)

GUARDED = {"guarded": "yes"}  # what a budget selects
_SANDBOXED = {"sandboxed": "yes"}


@dataclass
class Case:
    name: str
    kind: str
    surroundings: list = field(default_factory=list)
    before: list = field(default_factory=list)  # deployed earlier
    dead_node: str | None = None  # which died since
    others: list = field(default_factory=list)  # the manifests but for the workload
    workload: dict | None = None

    @property
    def has_budget(self):
        return any(each["kind"] == "PodDisruptionBudget" for each in self.others)

    @property
    def wants_the_dead_node(self):
        spec = self.workload["spec"]["template"]["spec"]
        return bool(self.dead_node) and "tolerations" in spec and len(spec["nodeSelector"]) == 1


def random_case(seed):
    return _Drawing(seed).case


class _Drawing:
    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.name = name = f"case-{seed}"
        self.kind = kind = chance.choices(["Deployment", "StatefulSet", "DaemonSet"], [5, 3, 2])[0]
        self.case = case = Case(name, kind, [manifest("v1", "Namespace", name)])
        self.has_disks = self.draws({"Deployment": 0.25, "StatefulSet": 0.7, "DaemonSet": 0}[kind])
        self.has_runtime = not self.has_disks and self.draws(0.2)
        self.add_nodes()
        self.replicas = chance.choice([1, 2, 4, len(self.zones), len(self.zones)])
        if self.has_disks and kind == "Deployment":
            self.replicas = 1
        self.is_running = self.draws(0.6)
        self.fixed = self.fixed_fields()
        first = self.traits()
        second = first if self.draws(0.3) else self.traits()
        if self.is_running:
            case.before.append(self.workload(self.replicas, first, 1))
        is_scaled = self.draws(0.3) and not (self.has_disks and kind == "Deployment")
        case.workload = self.workload(
            chance.randint(1, 5) if is_scaled else self.replicas, second, 2
        )
        if self.is_running and self.draws(0.2):
            self.edit(case.workload["spec"])
        has_quota = self.draws(0.3)
        if has_quota:
            self.add_quota()
        elif self.draws(0.5 if kind == "DaemonSet" else 0.2):
            case.dead_node = f"{self.zones[0]}0-{name}"
        if kind != "DaemonSet" and self.draws(0.4):
            self.add_budget(may_make_pods=not has_quota)

    def draws(self, share):
        return self.chance.random() < share

    def add_nodes(self):
        """Which zone a disk is made in is luck, so with disks all zones are alike."""
        layouts = ["abc", "aabb", "aa"] if self.has_disks else ["abc", "abc", "aab", "aabc", "ab"]
        self.zones, objects = self.chance.choice(layouts), self.case.surroundings
        pool = {"labels": {"pool": self.name}, "cpu": 4}
        objects += [node(f"{z}{index}-{self.name}", pool) for index, z in enumerate(self.zones)]
        if self.draws(0.4):
            objects.append(workload("filler", kind="DaemonSet", cpu=2, **self.placed({})))
        if self.has_runtime:
            pool = {"labels": pool["labels"] | _SANDBOXED, "cpu": 4, "taints": ["sandboxed"]}
            objects += [node(f"{zone}-sandbox-{self.name}", pool) for zone in "ab"]
            scheduling = {
                "nodeSelector": _SANDBOXED,
                "tolerations": [{"key": "sandboxed", "operator": "Exists"}],
            }
            runtime = manifest("node.k8s.io/v1", "RuntimeClass", self.name, handler="runsc")
            runtime |= {"scheduling": scheduling, "overhead": {"podFixed": {"cpu": "500m"}}}
            objects.append(runtime)

    def placed(self, spec):
        spec = spec | {"nodeSelector": {"pool": self.name} | spec.get("nodeSelector", {})}
        return {"namespace": self.name, "spec": spec, "annotations": dict(LEFT_TO_US)}

    def fixed_fields(self):
        """What both versions of the workload have alike: of its own spec, and of its pods'."""
        chance, own, pods = self.chance, {}, {}
        if self.kind == "StatefulSet":
            policy = chance.choice(["Parallel", "OrderedReady"])
            own = {"podManagementPolicy": policy, "serviceName": "app"}
        if self.has_disks and self.kind == "StatefulSet":
            spec = claim_spec(self.storage())
            own["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": spec}]
        elif self.has_disks:
            made = claim("data", self.storage(), namespace=self.name)
            self.case.before += [made] * self.is_running
            self.case.others.append(made)
            pods["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
        return own, pods

    def storage(self):
        """The name of a class. The cluster has no default one."""
        name, objects = self.name, self.case.surroundings
        kinds = {"zonal": 5, "confined": 2, "elsewhere": 1, "unattached": 2, "by-hand": 2}
        kinds |= {"missing": 1, "default": 1}
        match self.chance.choices(list(kinds), list(kinds.values()))[0]:
            case "zonal":
                objects.append(storage_class(name, PROVISIONER))
            case "confined" | "elsewhere" as kind:
                objects.append(storage_class(name, PROVISIONER, "a" if kind == "confined" else "z"))
            case "unattached":
                spec = {"attachRequired": False}
                objects.append(manifest("storage.k8s.io/v1", "CSIDriver", name, spec=spec))
                objects.append(storage_class(name, name))
            case "by-hand":
                objects.append(storage_class(name, "kubernetes.io/no-provisioner"))
                for index in range(self.chance.randint(1, 4)):
                    spec = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}}
                    spec |= {"storageClassName": name, "nfs": {"server": "nfs.test", "path": "/"}}
                    objects.append(manifest("v1", "PersistentVolume", f"{name}-{index}", spec=spec))
            case "default":
                return None
        return name

    def traits(self):
        chance, kind = self.chance, self.kind
        traits = {"cpu": chance.choices(["500m", 1, 2, 3, 5], [3, 4, 4, 4, 0.5])[0], "spec": {}}
        own_revision = {"matchLabelKeys": ["pod-template-hash"]} if self.draws(0.4) else {}
        rule = chance.random()
        if kind != "DaemonSet" and rule < 0.35:
            traits["avoid"] = [{"topologyKey": chance.choice(["host", "zone"]), **own_revision}]
        elif kind != "DaemonSet" and rule < 0.6:
            traits["spread"] = [{"topologyKey": ZONE, **own_revision}]
        elif kind == "DaemonSet" and rule < 0.5:
            traits["spec"]["tolerations"] = [{"operator": "Exists"}]
        if self.draws(0.15):
            traits["container"] = {"ports": [{"containerPort": 80, "hostPort": 80}]}
        if self.draws(0.5):
            traits["spec"]["priorityClassName"] = "high"
        if self.draws(0.1):
            traits["spec"]["initContainers"] = [{"name": "wait", "image": "example.test/wait:1"}]
        if self.has_runtime and self.draws(0.8):
            traits["spec"]["runtimeClassName"] = chance.choices([self.name, "missing"], [5, 1])[0]
            if self.draws(0.1):
                traits["spec"]["nodeSelector"] = dict.fromkeys(_SANDBOXED, "no")
        amounts = chance.choice([(1, 0), (0, 1), ("25%", "25%"), ("50%", "50%"), ("100%", 0)])
        traits["ownerSpec"] = chance.choice(
            {
                "Deployment": [
                    {},
                    {},
                    *[rolling(*amounts)] * 3,
                    {"strategy": {"type": "Recreate"}},
                ],
                "StatefulSet": [{}],
                "DaemonSet": [{}, rolling(1, 0, "updateStrategy"), rolling(0, 2, "updateStrategy")],
            }[kind]
        )
        return traits

    def workload(self, replicas, traits, version):
        own, pods = copy.deepcopy(self.fixed)
        container = traits.get("container", {}) | {"image": f"example.test/app:{version}"}
        given = traits | self.placed(traits["spec"] | pods) | {"labels": GUARDED}
        given |= {"container": container, "ownerSpec": traits["ownerSpec"] | own}
        return workload("app", replicas, self.kind, **given)

    def edit(self, spec):
        """Most of these are refused."""
        edits = [{"selector": {"matchLabels": {"app": "app"}}}, {"revisionHistoryLimit": 3}]
        if self.kind == "StatefulSet":
            edits += [{"serviceName": "other"}, {"podManagementPolicy": "Parallel"}]
            grown = claim_spec(self.name, "2Gi")
            edits += [{"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": grown}]}] * 2
        spec |= self.chance.choice(edits)

    def add_quota(self):
        count, kind = self.chance.randint(0, 4), self.kind.lower()
        limits = [{"pods": self.replicas + count}, {"requests.cpu": 4 * (count + 1)}]
        if not self.is_running:
            limits += [{f"count/{kind}s.apps": count % 2}]
        if self.has_disks and not (self.is_running and self.kind == "Deployment"):
            of_class = f"{self.name}.storageclass.storage.k8s.io/requests.storage"
            limits += [{"requests.storage": f"{count}Gi"}, {of_class: f"{count}Gi"}]
            limits += [{"persistentvolumeclaims": count}] * 2
        hard = self.chance.choice(limits)
        if self.draws(0.3):
            hard["services"] = count % 2
            service = {"selector": GUARDED, "ports": [{"port": 80}]}
            self.case.others.append(written("Service", "app", service, namespace=self.name))
        hard = {resource: str(amount) for resource, amount in hard.items()}
        self.case.surroundings.append(
            written("ResourceQuota", "q", {"hard": hard}, "v1", self.name)
        )

    def add_budget(self, may_make_pods):
        chance, case = self.chance, self.case
        limit = {chance.choice(["minAvailable", "maxUnavailable"]): chance.choice([0, 1, 2, "60%"])}
        selector = {"matchLabels": GUARDED}
        case.others.append(budget("app", namespace=self.name, selector=selector, **limit))
        # With a count as minAvailable, it matters whether a Job's pod still runs.
        is_relative = not isinstance(limit.get("minAvailable"), int)
        if may_make_pods and is_relative and self.draws(0.5):
            given = self.placed({"restartPolicy": "Never"}) | {"labels": GUARDED}
            pod = template("job", given | {"container": {"resources": {}}})
            job = written("Job", "job", {"template": pod}, "batch/v1", self.name)
            edited = copy.deepcopy(job)
            edited["spec"]["template"]["spec"]["containers"][0]["image"] = "example.test/job:2"
            bare = written("Pod", "bare", pod["spec"], namespace=self.name, **pod["metadata"])
            before, after = chance.choice(
                [([job], []), ([], [job]), ([job], [job]), ([job], [edited]), ([bare], [])]
            )
            case.before += before
            case.others += after
