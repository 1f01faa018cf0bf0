"""Running the shell lines that workflows, pipelines and CronJobs hold, as their systems would.

Only the line that installs resettle is left out: the copy under test is on the PATH.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from tests.propose.clones import git


def shell(script, folder, environment, program=("bash", "-eo", "pipefail", "-c")):
    script = "\n".join(line for line in script.splitlines() if not line.startswith("pip install"))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "KUBECONFIG": f"{folder}/no-cluster", **environment}
    done = subprocess.run(
        [*program, script], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
    return done.stdout


def check_out(team, branch):
    """A fresh clone that keeps no credentials."""
    folder = Path(tempfile.mkdtemp(dir=team.home))
    git(folder, "clone", "-q", "--branch", branch, team.site.push_url, ".")
    git(folder, "remote", "set-url", "origin", team.site.url)
    return folder


def _filled(variables, values):
    return {
        name: re.sub(r"\$\{\{ (.*?) }}", lambda found: str(values[found[1]]), text)
        for name, text in variables.items()
    }


def run_workflow(team, file, values, branch="main"):
    """Run the one job of a workflow. Returns its workspace and its output."""
    folder, output = check_out(team, branch), ""
    workflow = yaml.safe_load((folder / file).read_text())
    (job,) = workflow["jobs"].values()
    values = {"github.workspace": folder, **values}
    if "strategy" in job:
        (values["matrix.cluster"],) = job["strategy"]["matrix"]["cluster"]
    for step in job["steps"]:
        if "run" in step:
            variables = workflow["env"] | job.get("env", {}) | step.get("env", {})
            summary = {"GITHUB_STEP_SUMMARY": str(folder / "summary.md")}
            output += shell(step["run"], folder, _filled(variables, values) | summary)
        elif "upload-artifact" in step["uses"] and "if" not in step:
            assert (folder / step["with"]["path"]).exists()
    return folder, output


def run_action(team, file, inputs, environment, branch="main"):
    folder, action = check_out(team, branch), yaml.safe_load(file.read_text())
    defaults = {name: given.get("default", "") for name, given in action["inputs"].items()}
    values = {f"inputs.{name}": value for name, value in (defaults | inputs).items()}
    values |= {"runner.temp": tempfile.mkdtemp(dir=team.home), "github.base_ref": "main"}
    values["inputs.split == 'true' && 'yes' || ''"] = ""
    (step,) = (
        step
        for step in action["runs"]["steps"]
        if step.get("if") == f"inputs.command == '{inputs['command']}'"
    )
    return shell(step["run"], folder, environment | _filled(step["env"], values))


def run_gitlab_job(team, name, environment, branch="main"):
    folder = check_out(team, branch)
    pipeline = yaml.safe_load((folder / ".gitlab-ci.yml").read_text())
    (cluster,) = pipeline[".resettle-clusters"]["parallel"]["matrix"][0]["CLUSTER"]
    return shell("\n".join(pipeline[name]["script"]), folder, {"CLUSTER": cluster, **environment})


def run_cronjob(team, cronjob, environment):
    (container,) = cronjob["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    folder = tempfile.mkdtemp(dir=team.home)
    return shell(container["args"][0], folder, environment, container["command"])
