"""Running the shell lines that GitLab's pipeline and the chart's pods hold, as their systems would.

Only the line that installs resettle is left out: the copy under test is on the PATH.
"""

import base64
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from tests.propose.clones import git
from tests.support.api import path_of


def shell(script, folder, environment):
    script = "\n".join(line for line in script.splitlines() if not line.startswith("pip install"))
    return _run(["bash", "-eo", "pipefail", "-c", script], folder, environment)


def _run(command, folder, environment):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "KUBECONFIG": f"{folder}/no-cluster", **environment}
    environment["TMPDIR"] = tempfile.mkdtemp(dir=Path(folder).parent)
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


def check_out(team, branch):
    """A fresh clone that keeps no credentials."""
    folder = Path(tempfile.mkdtemp(dir=team.home))
    git(folder, "clone", "-q", "--branch", branch, team.site.push_url, ".")
    git(folder, "remote", "set-url", "origin", team.site.url)
    return folder


def run_gitlab_job(team, name, environment, branch="main"):
    folder = check_out(team, branch)
    pipeline = yaml.safe_load((folder / ".gitlab-ci.yml").read_text())
    (cluster,) = pipeline[".resettle-clusters"]["parallel"]["matrix"][0]["CLUSTER"]
    variables = pipeline[".resettle"]["variables"] | {
        "CLUSTER": cluster,
        "CI_DEFAULT_BRANCH": "main",
    }
    return shell("\n".join(pipeline[name]["script"]), folder, variables | environment)


def run_pod(cluster, pod, home):
    """Run a pod's command as its service account. A claim is the folder of its name in `home`."""
    namespace, spec = pod["metadata"]["namespace"], pod["spec"]
    (container,) = spec["containers"]
    volumes, mounts = {volume["name"]: volume for volume in spec["volumes"]}, {}
    for mount in container["volumeMounts"]:
        volume, folder = volumes[mount["name"]], Path(tempfile.mkdtemp(dir=home))
        if "persistentVolumeClaim" in volume:
            folder = home / volume["persistentVolumeClaim"]["claimName"]
            folder.mkdir(exist_ok=True)
        elif "configMap" in volume:
            files = cluster.get("ConfigMap", namespace, volume["configMap"]["name"])["data"]
            for name, text in files.items():
                (folder / name).write_text(text)
        mounts[mount["mountPath"]] = str(folder)

    def value_of(variable):
        if "valueFrom" not in variable:
            mounted = f"^({'|'.join(mounts)})(?=/|$)"
            return re.sub(mounted, lambda found: mounts[found[1]], variable.get("value", ""))
        source = variable["valueFrom"]["secretKeyRef"]
        secret = cluster.get("Secret", namespace, source["name"])
        return base64.b64decode(secret["data"][source["key"]]).decode()

    account = spec["serviceAccountName"]
    path = path_of("ServiceAccount", namespace, account)
    token = cluster.call("POST", f"{path}/token", {"spec": {}})["status"]["token"]
    environment = {variable["name"]: value_of(variable) for variable in container["env"]}
    environment["KUBECONFIG"] = str(cluster.write_kubeconfig(account, token))
    command = [*container["command"], *container.get("args", [])]
    return _run(command, mounts[container["workingDir"]], environment)
