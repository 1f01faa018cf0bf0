"""Running a workflow under act, on this machine, with stand-ins for other people's actions."""

import json
import os
import re
import shlex
import shutil
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import yaml

from tests.support.processes import running
from tests.support.programs import program
from tests.workflows.network import is_isolated

ROOT = Path(__file__).parents[2]
STAND_INS = Path(__file__).with_name("actions")
_OFFLINE = (
    *("--container-daemon-socket=-", "--pull=false", "--action-offline-mode"),
    *("--no-cache-server", "--cache-server-addr=127.0.0.1", "--artifact-server-addr=127.0.0.1"),
)


class Runner:
    """Runs the workflows of a team's repository on Gitea, as its runner would.

    act knows no environments, so a job's own is looked up in `scoped`, for its one cluster.
    """

    def __init__(self, team, secrets, variables=None, environment=None, scoped=None):
        self._team, self._variables, self._scoped = team, variables or {}, scoped or {}
        self._secrets = {"GITHUB_TOKEN": team.site.token, **secrets}  # or act would ask gh
        self.artifacts, self._held = team.home / "artifacts", team.home / "held"
        url = urlsplit(team.site.url)
        self._environment = {
            "GITHUB_SERVER_URL": f"http://{url.netloc}",
            "GITHUB_API_URL": f"http://{url.netloc}/api/v1",
            "GITHUB_GRAPHQL_URL": f"http://{url.netloc}/api/graphql",
            "GITHUB_REPOSITORY": url.path.strip("/").removesuffix(".git"),
            "ARTIFACTS": self.artifacts,
            "HELD": self._held,
            "COPY_UNDER_TEST": Path(sys.executable).with_name("resettle"),
            **(environment or {}),
        }

    def run(self, file, event, pull=None, fails=False, only=None, **inputs):
        """Returns the log of all its jobs, or `only` of the one for that cluster."""
        with self.started(file, event, pull, only, **inputs) as (act, log):
            act.wait()
        said = log.read_text()
        assert ("Job failed" in said) == fails and (fails or "Job succeeded" in said), said
        return said

    def held(self, cluster):
        """The variables and kubeconfigs of that cluster's resettle commands since the last call."""
        text = (self._held / cluster).read_text()
        (self._held / cluster).unlink()
        return text

    @contextmanager
    def started(self, file, event, pull=None, only=None, **inputs):
        """Yields act's process and the path of its log."""
        assert is_isolated(), "act may run only where there is nothing but loopback"
        team, home = self._team, Path(tempfile.mkdtemp(dir=self._team.home))
        payload = {"repository": team.site.call("GET", ""), "inputs": inputs}
        if pull:
            payload |= {"number": pull, "pull_request": team.site.call("GET", f"/pulls/{pull}")}
        is_of_pull = event == "pull_request"
        team.check_out(payload["pull_request"]["head"]["ref"] if is_of_pull else "main")
        ref = f"refs/pull/{pull}/head" if is_of_pull else "refs/heads/main"
        command = [program("act"), event, *_OFFLINE, "--no-skip-checkout"]
        command += ["--directory", team.desk, "--workflows", file, *_on_the_host(team.desk / file)]
        command += ["--matrix", f"cluster:{only}"] if only else []
        (job,) = yaml.safe_load((team.desk / file).read_text())["jobs"].values()
        scope = re.sub(r"\$\{\{ (matrix|inputs)\.cluster }}", "test", job.get("environment", ""))
        for flag, values in {
            "--eventpath": payload,
            "--secret-file": self._secrets | self._scoped.get(scope, {}),
            "--var-file": self._variables,
            "--env-file": self._environment | {"GITHUB_REF": ref, "BASH_ENV": _logging(home)},
        }.items():
            path = home / f"{flag.strip('-')}.yml"
            path.write_text(json.dumps(values, default=str))
            command += [flag, path]
        environment = {
            "PATH": os.pathsep.join([str(Path(shutil.which("git")).parent), os.defpath]),
            "HOME": str(home),
            "TMPDIR": str(home),
            "GIT_CONFIG_NOSYSTEM": "1",
            "ACT_DISABLE_VERSION_CHECK": "1",
            "DOCKER_HOST": f"unix://{home}/nothing",  # so that it looks for no real socket
        }
        with running(command, home / "log", cwd=home, env=environment) as act:
            yield act, home / "log"


def _logging(home):
    """A file for each step's bash to read first, by which the step writes to the log itself.

    When a step fails, act closes its terminal without reading what is left there, so on a busy
    machine the step's last words would be lost.
    """
    start = home / "start.sh"
    start.write_text(f"unset BASH_ENV; exec >> {shlex.quote(str(home / 'log'))} 2>&1\n")
    return start


def _on_the_host(file):
    """The flags by which each job runs on this machine, and each action is a stand-in."""
    flags = []
    for job in yaml.safe_load(file.read_text())["jobs"].values():
        assert not job.keys() & {"container", "services", "uses"}, "that would need Docker"
        flags.append(f"--platform={job['runs-on']}=-self-hosted")
    for used in re.findall(r"uses: (\S+)", file.read_text() + (ROOT / "action.yml").read_text()):
        if used != "./":
            stand_in = STAND_INS / used.removeprefix("actions/").partition("@")[0]
            assert stand_in.is_dir(), f"{used} has no stand-in"
            flags.append(f"--local-repository={used}={stand_in}")
    return flags
