"""One approval retires a NodePool onto one that has no nodes yet, under a real Karpenter."""

from collections import Counter
from dataclasses import replace

import yaml

from tests import builders
from tests.apply.stage import EMPTY, is_ready
from tests.builders import ZONE
from tests.differential.autoscaled.records import deploy
from tests.query.fleet import run
from tests.support.autoscalers import POOL, ZONES, Pool, autoscaled, is_daemon, labels
from tests.support.processes import wait_for

OLD, NEW = Pool("old", cpus=(4,)), Pool("new", cpus=(4,))
POLICY = {
    "apiVersion": "descheduler/v1alpha2",
    "kind": "DeschedulerPolicy",
    "resettle": {
        "extends": "recommended",
        "drainPolicy": "maintenance",
        "surge": {"waitForNode": "3m"},
    },
}


def populate(cluster, autoscaler):
    """One old node in each zone, with a replica of the database and a lone Deployment's pod."""
    lone = {"kind": "Deployment", "pending": 1, "cpu": 1}
    deploy(cluster, {f"lone-{zone}": lone | {"require": {"zone": [zone]}} for zone in ZONES})
    deploy(cluster, {"agent": {"kind": "DaemonSet"}})
    autoscaler.start([OLD])
    wait_for(lambda: sum(map(is_ready, cluster.items("Pod"))) == 2 * len(ZONES), "the old nodes")
    nodes = {n["metadata"]["name"]: {"zone": labels(n)[ZONE]} for n in cluster.items("Node")}
    database = {
        "kind": "StatefulSet",
        "pods": dict.fromkeys(nodes, 1),
        "cpu": 2,
        "zonalDisk": True,
        "budget": {"maxUnavailable": 1},
    }
    made = builders.manifests(nodes, {"db": database})
    cluster.load(item for item in made if item["kind"] != "Node")
    cluster.settle(3)


def watch_ready(cluster):
    """The fewest Ready pods that each workload has from now on."""
    ready = {p["metadata"]["uid"]: labels(p)["workload"] for p in cluster.items("Pod")}
    fewest = Counter(ready.values())

    def observe(change, pod):
        ready.pop(pod["metadata"]["uid"], None)
        if change != "DELETED" and is_ready(pod):
            ready[pod["metadata"]["uid"]] = labels(pod)["workload"]
        now = Counter(ready.values())
        for workload in fewest:
            fewest[workload] = min(fewest[workload], now[workload])

    cluster.kubelets.observers.append(observe)
    return fewest


def judge(name, seed, folder):
    """For each promise: its words, whether it held, and what was seen."""
    folder.mkdir(parents=True, exist_ok=True)
    policy, snapshot, plan = folder / "policy.yaml", folder / "snapshot", folder / "plan"
    policy.write_text(yaml.safe_dump(POLICY))
    with autoscaled(name) as (cluster, autoscaler):
        populate(cluster, autoscaler)
        autoscaler.start([replace(OLD, spec={"limits": {"cpu": "0"}}), NEW])
        old, fewest = set(autoscaler.launched), watch_ready(cluster)

        run("export", "--kubeconfig", cluster.exporter, "--out", snapshot)
        drain = ("--drain", f"karpenter.sh/nodepool={OLD.name}", "--until-empty")
        print(run("plan", snapshot, "--policy", policy, *drain, "--out", plan).output)
        with cluster.granting("cordon"), cluster.granting("surge"):
            print(run("apply", plan, "--kubeconfig", cluster.applier).output)
        autoscaler.rest(10)

        pods = [pod for pod in cluster.items("Pod") if not is_daemon(pod)]
        left = [p["metadata"]["name"] for p in pods if p["spec"].get("nodeName") in {None, *old}]
        empty = {n["metadata"]["name"] for n in cluster.items("Node") if labels(n).get(EMPTY)}
        new = Counter(own[POOL] for node, own in autoscaler.launched.items() if node not in old)
    for promise, has_held, seen in (
        ("every pod runs on a new node", not left, left),
        ("the old nodes are called empty", empty == old, empty),
        ("no service goes dark", min(fewest.values()) > 0 and fewest["db"] >= 2, fewest),
        ("only the new pool grows", set(new) == {NEW.name}, new),
    ):
        yield promise, "agreed" if has_held else "broken", [str(seen)]
