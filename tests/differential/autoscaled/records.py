"""A cluster's dump beside what its autoscaler then did, so that a run can be judged again."""

import json
import subprocess
import time
from datetime import UTC, datetime

from resettle import api
from tests import builders
from tests.query.fleet import run
from tests.support.programs import program

_KINDS = "namespaces,nodes,pods,deployments,replicasets,statefulsets,daemonsets,jobs,pdb,pc"
_OWN_KINDS = {"karpenter": "nodepools,nodeclaims", "cluster-autoscaler": "configmaps"}


def deploy(cluster, workloads, pause=0.0):
    """Create these workloads of tests/builders.py. Their controllers make the pods."""
    for item in builders.manifests({}, workloads):
        if item["kind"] not in ("Pod", "ReplicaSet"):
            cluster.create({key: value for key, value in item.items() if key != "status"})
            time.sleep(pause)


def kubectl(cluster, *arguments):
    command = [program("kubectl"), "--kubeconfig", cluster.kubeconfig, *arguments]
    return subprocess.run(command, check=True, capture_output=True).stdout


def dump(autoscaler):
    kinds = f"{_KINDS},{_OWN_KINDS[autoscaler.name]}"
    return kubectl(autoscaler.cluster, "get", kinds, "-A", "-o", "json")


def recorded(folder, play):
    """The snapshot and the facts that `play()` gives. It is not called if the folder has them."""
    if not (folder / "facts.json").exists():
        dumped, facts = play()
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "cluster.json").write_bytes(dumped)
        (folder / "facts.json").write_text(json.dumps(facts, indent=1))
    # Some of an autoscaler's rules go by a pod's age.
    at = datetime.fromtimestamp((folder / "cluster.json").stat().st_mtime, UTC).isoformat()
    run("export", "--from", folder / "cluster.json", "--at", at, "--out", folder / "snapshot")
    return api.open(folder / "snapshot"), json.loads((folder / "facts.json").read_text())
