"""A long run: python -m tests.differential.reserve

A real autoscaler makes the nodes for some random workloads, and for one of three kinds of reserve.
Then it is stopped, and the fullest zone is lost. Room would help every pod of these workloads.
"""

import json
import random
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import click

from resettle import api
from resettle.quantities import parse_milli
from tests import builders
from tests.builders import ZONE
from tests.differential.autoscaled.records import deploy, dump, kubectl
from tests.support.autoscalers import (
    AUTOSCALERS,
    HOURLY_PER_CPU,
    POOL,
    ZONES,
    Pool,
    autoscaled,
    instance_type,
    labels,
)

QUIET = {"karpenter": 40, "cluster-autoscaler": 20}  # Karpenter thinks twice, 15 s apart
SPREAD = {"topologyKey": "zone", "nodeTaintsPolicy": "Honor"}


def world(seed):
    """Odd seeds have pods of over half a node, and every third has a second, tainted pool."""
    draw = random.Random(seed)
    pools, workloads = [Pool("general", cpus=draw.choice([(8,), (8,), (8, 4), (8, 4, 2)]))], {}

    def add(name, pool, replicas, millicores, **rest):
        workloads[name] = rest | {
            "kind": "Deployment",
            "pending": replicas,
            "cpu": f"{millicores}m",
            "memory": f"{millicores * draw.choice([1, 2, 2, 3, 4, 5])}Mi",
            "spec": _on(pool),
        }

    for index in range(draw.randint(12, 22)):
        rule = draw.choice(
            [{}, {}, {}, {"spread": [SPREAD]}, {"spread": [SPREAD | {"maxSkew": 2}]}]
        )
        size = draw.choice([100, 250, 250, 500, 500, 750, 1000, 1500, 2000])
        add(f"app-{index}", pools[0], draw.randint(2, 12), size, **rule)
    add("apart", pools[0], 3, 500, avoid=[{"topologyKey": "host"}])
    for index in range(2 * (seed % 2)):
        add(f"large-{index}", pools[0], draw.randint(2, 4), draw.choice([4200, 5000, 6000]))
    if seed % 3 == 0:
        pools.append(Pool("batch", cpus=(16,), taints=("batch",)))
        for index in range(4):
            size = draw.choice([1000, 2000, 3000, 6000])
            add(f"batch-{index}", pools[1], draw.randint(3, 7), size, spread=[SPREAD] * (index % 2))
    return pools, workloads


def _on(pool, zone=None):
    return {
        "nodeSelector": {POOL: pool.name} | ({ZONE: zone} if zone else {}),
        "tolerations": [{"key": key, "operator": "Exists"} for key in pool.taints],
    }


def rule_of_thumb(cluster, pools, workloads):
    """Half of each pool's load again, in placeholders of one cpu, evenly over the zones."""
    cluster.create(builders.manifest("scheduling.k8s.io/v1", "PriorityClass", "spare", value=-10))
    spare = {}
    for pool in pools:
        own = [each for each in workloads.values() if each["spec"] == _on(pool)]
        cpu, memory = (
            sum(each["pending"] * parse_milli(each[name]) for each in own)
            for name in ("cpu", "memory")
        )
        for zone in ZONES:
            spare[f"{pool.name}-{zone}"] = {
                "kind": "Deployment",
                "namespace": "spare",
                "pending": -(-cpu // (2000 * len(ZONES))),
                "cpu": 1,
                "memory": str(memory // cpu),
                "spec": _on(pool, zone) | {"priorityClassName": "spare"},
            }
    deploy(cluster, spare)


def advised(cluster, folder):
    """The reserve for the cluster as it is, which is also written to `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    prices = [
        {"nodeSelector": f"node.kubernetes.io/instance-type={instance_type(cpus)}", "hourly": price}
        for cpus, price in ((cpus, cpus * HOURLY_PER_CPU) for cpus in (2, 4, 8, 16))
    ]
    policy, snapshot = folder / "policy.yaml", folder / "snapshot"
    policy.write_text(
        json.dumps(builders.policy_document({"RemoveFailedPods": {}}, resettle={"prices": prices}))
    )
    export = ["export", "--kubeconfig", cluster.kubeconfig, "--out", snapshot]
    subprocess.run([sys.executable, "-m", "resettle", *export], check=True, capture_output=True)
    with api.open(snapshot, policy=policy) as opened:
        return opened.reserve("zone", out=folder / "advice").row(0, named=True)


def cpus_of(node):
    return int(node["status"]["capacity"]["cpu"])


def lose_fullest_zone(cluster, autoscaler):
    """How many pods stay Pending."""
    zones = {node["metadata"]["name"]: labels(node)[ZONE] for node in cluster.items("Node")}
    load = Counter()
    for pod in _workload_pods(cluster):
        requests = pod["spec"]["containers"][0]["resources"]["requests"]
        load[zones[pod["spec"]["nodeName"]]] += parse_milli(requests["cpu"])
    autoscaler.lose(ZONE, max(sorted(load), key=load.get))
    cluster.settle(15)  # longer than the scheduler's backoff
    return sum("nodeName" not in pod["spec"] for pod in _workload_pods(cluster))


def _workload_pods(cluster):
    pods = (pod for pod in cluster.items("Pod") if "deletionTimestamp" not in pod["metadata"])
    return [pod for pod in pods if pod["metadata"]["namespace"] == "shop"]


def play(name, seed, kind, keep):
    (pools, workloads), result = world(seed), {"autoscaler": name, "seed": seed, "reserve": kind}
    with autoscaled(name) as (cluster, autoscaler):
        folder = (keep or cluster.home) / f"{name}-{seed}-{kind}"
        autoscaler.start(pools, shrinks=True)
        deploy(cluster, workloads, pause=0.5)  # so that it grows in steps, and not in one zone
        autoscaler.rest(QUIET[name])
        if kind == "thumb":
            rule_of_thumb(cluster, pools, workloads)
            autoscaler.rest(QUIET[name])
        elif kind == "advised":
            result |= _follow_advice(cluster, autoscaler, folder)
        _stop_at_rest(cluster, autoscaler, pools)
        if keep:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "cluster.json").write_bytes(dump(autoscaler))
            shutil.copy(autoscaler.log, folder)
        nodes = cluster.items("Node")
        result |= {"pods": len(_workload_pods(cluster)), "nodes": len(nodes)}
        result |= {"hourly": round(HOURLY_PER_CPU * sum(map(cpus_of, nodes)), 2)}
        if kind == "advised":
            a_node_a_zone = len(ZONES) * HOURLY_PER_CPU * max(map(cpus_of, nodes))
            most = max(1.1 * result["least_hourly"], result["least_hourly"] + a_node_a_zone)
            result["is_too_dear"] = result["hourly"] > round(most, 2)
        result["stranded"] = lose_fullest_zone(cluster, autoscaler)
        if keep:
            (folder / "after-the-loss.json").write_bytes(dump(autoscaler))
        return result


def _stop_at_rest(cluster, autoscaler, pools):
    """It may have begun to remove a node at the last moment."""
    autoscaler.stop()
    cluster.settle(3)
    taints = {
        each["key"] for node in cluster.items("Node") for each in node["spec"].get("taints", ())
    }
    if taints - {"batch"} or any("nodeName" not in pod["spec"] for pod in _workload_pods(cluster)):
        autoscaler.start(pools, shrinks=True)
        autoscaler.rest(QUIET[autoscaler.name])
        _stop_at_rest(cluster, autoscaler, pools)


def _follow_advice(cluster, autoscaler, folder):
    """Twice. If the second run changes anything, a third tells whether that is all."""
    rounds, before = [], {pod["metadata"]["uid"] for pod in _workload_pods(cluster)}
    for number in (1, 2, 3):
        rounds.append(advised(cluster, folder / str(number)))
        if number == 3 or not rounds[-1]["changed"]:
            break
        kubectl(cluster, "apply", "-f", folder / str(number) / "advice/reserve.yaml")
        autoscaler.rest(QUIET[autoscaler.name])
    return {
        "least_hourly": round(rounds[0]["least_hourly"], 2),
        "foretold_hourly": round(rounds[0]["hourly"], 2),
        "changed": [each["changed"] for each in rounds],
        "moved": sum(pod["metadata"]["uid"] not in before for pod in _workload_pods(cluster)),
    }


@click.command()
@click.option("--autoscaler", "names", multiple=True, type=click.Choice(list(AUTOSCALERS)))
@click.option("--reserve", "kinds", multiple=True, type=click.Choice(["none", "thumb", "advised"]))
@click.option("--clusters", default=10, type=click.IntRange(1))
@click.option("--seed", default=0, help="The first cluster's seed. The others count up from it.")
@click.option("--keep", type=Path, help="A folder for the dumps and the advice.")
def main(names, kinds, clusters, seed, keep):
    """Print a line for each cluster, and exit 1 if the advice strands a pod, costs too much, or
    changes when it is asked for again."""
    has_failed = False
    for name in names or AUTOSCALERS:
        for kind in kinds or ("none", "thumb", "advised"):
            sums = Counter()
            for each in range(seed, seed + clusters):
                click.echo(json.dumps(result := play(name, each, kind, keep)))
                sums.update({key: result[key] for key in ("pods", "nodes", "hourly", "stranded")})
                if kind == "advised":
                    has_failed |= any(
                        (result["stranded"], result["is_too_dear"], *result["changed"][1:])
                    )
            click.echo(f"{name}, {kind}: {dict(sums)}")
    sys.exit(1 if has_failed else 0)


if __name__ == "__main__":
    main()
