"""A drifted cluster, its plan, and an applier that reaches it through the fault proxy."""

import subprocess
import sys

import yaml
from click.testing import CliRunner

from resettle.cli import main
from resettle.records.folder import read_receipt
from tests import builders

TAINTS = "RemovePodsViolatingNodeTaints"
NODES = {"a1": {"taints": ["retiring"]}, "b1": {}}
HASH = {"pod-template-hash": "6b7c8d9f5"}
EMPTY = "resettle.io/empty"
READY = ("evicted", "ready")
UNTRIED = ("pending", None)


def resettle(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def succeed(*arguments):
    result = resettle(*arguments)
    assert result.exit_code == 0, result.output
    return result


def on_a1(count=1, **given):
    return {"pods": {"a1": count}, **given}


def is_ready(pod):
    conditions = {each["type"]: each["status"] for each in pod["status"].get("conditions", ())}
    return conditions.get("Ready") == "True" and "deletionTimestamp" not in pod["metadata"]


def with_hashes(manifests):
    """Label each Deployment's ReplicaSet and pods as its controller would."""
    names = {item["metadata"]["name"] for item in manifests if item["kind"] == "Deployment"}
    for item in manifests:
        if item["kind"] == "ReplicaSet" and item["metadata"]["name"] in names:
            item["spec"]["selector"]["matchLabels"] |= HASH
            item["spec"]["template"]["metadata"]["labels"] |= HASH
        elif item["kind"] == "Pod" and item["metadata"]["labels"]["workload"] in names:
            item["metadata"]["labels"] |= HASH
    return manifests


class Stage:
    def __init__(self, cluster, proxy, home):
        self.cluster, self.proxy, self.home = cluster, proxy, home
        self.folder = home / "plan"

    def prepare(self, workloads, nodes=NODES, plugins=None, objects=(), **top_level):
        """Load a cluster whose node a1 is tainted, and plan to move its pods off."""
        self.cluster.load(with_hashes(builders.manifests(nodes, workloads, objects)))
        self.plan(plugins, **top_level)

    def plan(self, plugins=None, options=(), kubeconfig=None, **top_level):
        policy, snapshot = self.home / "policy.yaml", self.home / "snapshot"
        policy.write_text(
            yaml.safe_dump(builders.policy_document(plugins or {TAINTS: {}}, **top_level))
        )
        access = ("--kubeconfig", kubeconfig or self.cluster.exporter)
        succeed("export", *access, "--policy", policy, "--out", snapshot)
        succeed("plan", snapshot, "--policy", policy, "--out", self.folder, *options)

    def edit_plan(self, change):
        file = self.folder / "plan.yaml"
        document = yaml.safe_load(file.read_text())
        change(document)
        file.write_text(yaml.safe_dump(document))

    @property
    def document(self):
        return yaml.safe_load((self.folder / "plan.yaml").read_text())

    def arguments(self, *options):
        access = ("--kubeconfig", self.proxy.kubeconfig)
        return ["apply", self.folder, *access, "--rate", "100", *options]

    def apply(self, *options, exits=0):
        result = resettle(*self.arguments(*options))
        assert result.exit_code == exits, result.output
        return result

    def start(self, *options):
        """Apply in a process of its own."""
        command = [sys.executable, "-m", "resettle", *map(str, self.arguments(*options))]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def veto(self, pod):
        (self.folder / f"evictions/shop/{pod}.yaml").unlink()

    @property
    def receipt(self):
        return read_receipt(self.folder)

    @property
    def outcomes(self):
        return {entry.pod: (entry.outcome, entry.reason) for entry in self.receipt.evictions}

    @property
    def states(self):
        return {entry.node: entry.state for entry in self.receipt.cordons}

    @property
    def labelled(self):
        """The nodes that are marked as empty."""
        nodes = (node["metadata"] for node in self.cluster.items("Node"))
        return {meta["name"] for meta in nodes if meta["labels"].get(EMPTY) == "true"}

    @property
    def evicted(self):
        """The pods whose eviction the API server accepted, in order, repeats included."""
        return [request.path.split("/")[6] for request in self.proxy.evictions]

    def on_eviction(self, *faults):
        """Meet eviction requests with these, in turn. One may be a function that returns one."""
        left = list(faults)

        def fault(request):
            if request.is_eviction and left:
                given = left.pop(0)
                return given() if callable(given) else given

        self.proxy.fault = fault

    def change_template(self, workload, kind="ReplicaSet", **changes):
        self.cluster.patch(kind, "shop", workload, {"spec": {"template": changes}})
