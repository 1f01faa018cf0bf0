"""Node groups and scaled workloads, as objects to add to a cluster of tests/builders.py."""

import yaml

from tests.builders import ZONE, manifest

POOL, TYPE = "karpenter.sh/nodepool", "node.kubernetes.io/instance-type"
EKS = "eks.amazonaws.com/nodegroup"


def requirement(key, *values, operator="In"):
    return {"key": key, "operator": operator, "values": list(values)}


def node_pool(name, zones="ab", types=("m8",), requirements=(), labels=None, taints=(), **spec):
    """With no `types`, it may launch any."""
    capacity = requirement("karpenter.sh/capacity-type", spec.pop("capacity", "on-demand"))
    required = [requirement(ZONE, *zones), capacity]
    required += [requirement(TYPE, *types)] * bool(types) + list(requirements)
    tainted = [{"key": key, "effect": "NoSchedule"} for key in taints]
    template = {
        "metadata": {"labels": labels or {}},
        "spec": {"requirements": required, "taints": tainted},
    }
    return manifest("karpenter.sh/v1", "NodePool", name, spec={"template": template, **spec})


def in_pool(pool, cpu=8, labels=None, **rest):
    """A node of a NodePool, of the type m8, m4 and so on."""
    return {"cpu": cpu, "labels": {POOL: pool, TYPE: f"m{cpu}"} | (labels or {}), **rest}


def in_group(group, **rest):
    return {"labels": {EKS: group}, **rest}


def scaling_group(group):
    return f"eks-{group}-1ac5d2f0-7b1e-4c3a-9d10-5e2f8a6b7c90"


def status_map(text, namespace="kube-system", **meta):
    name = "cluster-autoscaler-status"
    return manifest("v1", "ConfigMap", name, namespace, meta=meta, data={"status": text})


def status(groups, **options):
    """Cluster Autoscaler's, from each group's name to its least, present and greatest size."""
    listed = [
        {"name": name, "health": {"minSize": least, "cloudProviderTarget": size, "maxSize": most}}
        for name, (least, size, most) in groups.items()
    ]
    return status_map(yaml.safe_dump({"nodeGroups": listed}), **options)


def hpa(name, most, least=1, kind="Deployment"):
    target = {"apiVersion": "apps/v1", "kind": kind, "name": name}
    spec = {"scaleTargetRef": target, "minReplicas": least, "maxReplicas": most}
    return manifest("autoscaling/v2", "HorizontalPodAutoscaler", name, "shop", spec=spec)


def placeholders(pods, cpu, priority=-10):
    """A workload."""
    container = {"image": "registry.k8s.io/pause:3.10"}
    return {"pods": pods, "cpu": cpu, "container": container, "spec": {"priority": priority}}
