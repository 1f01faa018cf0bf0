"""Running the shell lines that GitLab's pipeline and the chart's pods hold, as their systems would.

Only the line that installs resettle is left out: the copy under test is on the PATH.
"""

import base64
import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import yaml

from resettle.policy.syntax.durations import parse_duration
from tests.propose.clones import git
from tests.support.api import path_of
from tests.support.processes import running, wait_for
from tests.support.programs import unavailable

HOSTED_RUNNER_SECONDS = 3 * 3600  # GitLab.com ends a job then, whatever its timeout


def shell(script, folder, environment):
    script = "\n".join(line for line in script.splitlines() if not line.startswith("pip install"))
    return _run(["bash", "-eo", "pipefail", "-c", script], folder, environment)


def _environment(folder, given):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    scratch = tempfile.mkdtemp(dir=Path(folder).parent)
    own = {"PATH": path, "KUBECONFIG": f"{folder}/no-cluster", "TMPDIR": scratch}
    return os.environ | own | given


def _children(pid):
    return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


@contextmanager
def as_pid_1(command, folder, environment):
    """Yields a call that sends `command` SIGTERM as a kubelet does, and the process to wait for."""
    user = () if os.geteuid() == 0 else ("--map-root-user",)
    unshare = ["unshare", *user, "--pid", "--kill-child"]
    if sys.platform != "linux" or subprocess.run([*unshare, "true"]).returncode:
        unavailable("`unshare --pid` makes no namespace here")
    options = {"cwd": folder, "env": _environment(folder, environment)}
    with running([*unshare, *command], folder / "log", **options) as process:
        yield lambda: os.kill(_children(process.pid)[0], signal.SIGTERM), process


def _run(command, folder, environment):
    environment = _environment(folder, environment)
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


def check_out(team, branch):
    """A fresh clone that keeps no credentials."""
    folder = Path(tempfile.mkdtemp(dir=team.home))
    git(folder, "clone", "-q", "--branch", branch, team.site.push_url, ".")
    git(folder, "remote", "set-url", "origin", team.site.url)
    return folder


def _gitlab_job(team, name, environment, branch):
    folder = check_out(team, branch)
    pipeline = yaml.safe_load((folder / ".gitlab-ci.yml").read_text())
    (cluster,) = pipeline[".resettle-clusters"]["parallel"]["matrix"][0]["CLUSTER"]
    variables = pipeline[".resettle"]["variables"] | {
        "CLUSTER": cluster,
        "CI_DEFAULT_BRANCH": "main",
    }
    return pipeline[name], folder, variables | pipeline[name].get("variables", {}) | environment


def run_gitlab_job(team, name, environment, branch="main"):
    job, folder, variables = _gitlab_job(team, name, environment, branch)
    return shell("\n".join(job["script"]), folder, variables)


def outlast_gitlab_runner(team, name, environment, is_time_up):
    """Run a job that is not done when its time is up, as the Kubernetes executor does.

    That signals the script's subshell alone, whose command line is returned. It does not wait,
    and runs `after_script` only if the script's own limit came before the job's.
    """
    job, folder, variables = _gitlab_job(team, name, environment, "main")
    script = ["bash", "-ec", """(trap 'exit 1' TERM; eval "$0"); exit""", "\n".join(job["script"])]
    options = {"cwd": folder, "env": _environment(folder, variables), "start_new_session": True}
    with running(script, team.home / "job.log", **options) as runner:
        try:
            wait_for(lambda: is_time_up() or runner.poll() is not None, "the job's work")
            (subshell,) = _children(runner.pid)
            signalled = Path(f"/proc/{subshell}/cmdline").read_text()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(runner.pid, signal.SIGKILL)  # the worst case: it gets no time at all
    limit = min(parse_duration(job["timeout"]), HOSTED_RUNNER_SECONDS)
    if parse_duration(variables.get("RUNNER_SCRIPT_TIMEOUT", job["timeout"])) < limit:
        shell("\n".join(job["after_script"]), folder, variables | {"CI_JOB_STATUS": "failed"})
    return signalled.split("\0")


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
