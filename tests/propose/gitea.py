"""A real Gitea on loopback."""

import getpass
import json
import os
import secrets
import subprocess
import urllib.error
import urllib.request
from contextlib import contextmanager
from types import SimpleNamespace

from tests.support.processes import free_port, running, wait_for
from tests.support.programs import program

_CONFIG = """\
RUN_USER = {user}
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = {home}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
[api]
MAX_RESPONSE_ITEMS = 2
[oauth2]
ENABLED = false
[actions]
ENABLED = {actions}
[cron.update_checker]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[log]
LEVEL = warn
"""


class Gitea:
    def __init__(self, port, home):
        self.repositories = home / "data/gitea-repositories"
        self.server = f"http://127.0.0.1:{port}"
        self.tokens = {}

    def call(self, user, method, path, body=None):
        headers = {"Content-Type": "application/json"}
        if user:
            headers["Authorization"] = f"token {self.tokens[user]}"
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(
            f"{self.server}/api/v1{path}", data, headers, method=method
        )
        with urllib.request.urlopen(request, timeout=120) as response:
            return json.loads(response.read() or "null")

    def is_up(self):
        try:
            return self.call(None, "GET", "/version")
        except OSError:
            return False


@contextmanager
def running_gitea(home, actions=False):
    """With the users `platform`, who owns the repositories and reviews, and `resettle`."""
    port, config = free_port(), home / "app.ini"
    config.write_text(_CONFIG.format(user=getpass.getuser(), home=home, port=port, actions=actions))
    command = [program("gitea"), "--config", config, "--work-path", home]
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "USER": getpass.getuser()}
    gitea = Gitea(port, home)

    def admin(*arguments):
        done = subprocess.run(
            [*command, "admin", "user", *arguments], env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.split()[-1]

    with running([*command, "web"], home / "gitea.log", env=environment):
        wait_for(gitea.is_up, "Gitea")
        for user, scopes in (("platform", "all"), ("resettle", "write:repository,write:issue")):
            details = ("--random-password", "--must-change-password=false")
            admin("create", "--username", user, "--email", f"{user}@example.com", *details)
            gitea.tokens[user] = admin(
                "generate-access-token", "--username", user, "--scopes", scopes, "--raw"
            )
        yield gitea


class GiteaSite:
    """A new repository, and what a reviewer does there."""

    forge = "gitea"

    def __init__(self, gitea, name=None, private=True):
        name = name or f"plans-{secrets.token_hex(4)}"
        self._gitea, self._path = gitea, f"/repos/platform/{name}"
        fields = {"name": name, "private": private, "default_branch": "main"}
        gitea.call("platform", "POST", "/user/repos", fields)
        self.call("PUT", "/collaborators/resettle", {"permission": "write"})
        # Each hook starts Gitea anew. These two only refuse pushes, so they wait for `protect`.
        hooks = gitea.repositories / f"platform/{name}.git/hooks"
        self._guards = hooks / "pre-receive", hooks / "update"
        for hook in self._guards:
            hook.rename(hook.with_suffix(".off"))
        self.url = f"{gitea.server}/platform/{name}.git"
        self.push_url = self.url.replace("://", f"://platform:{gitea.tokens['platform']}@")
        self.token = gitea.tokens["resettle"]
        self.environment = {"GITEA_TOKEN": self.token}

    def call(self, method, path, body=None):
        return self._gitea.call("platform", method, self._path + path, body)

    def is_ready(self):
        return not self.call("GET", "")["empty"]

    def pull(self, number):
        pull = self.call("GET", f"/pulls/{number}")
        state = "merged" if pull["merged"] else pull["state"]
        return SimpleNamespace(
            state=state,
            title=pull["title"],
            body=pull["body"],
            url=pull["html_url"],
            merge_commit=pull["merge_commit_sha"],
            labels=[label["name"] for label in pull["labels"]],
            head=pull["head"]["sha"],
        )

    def issue(self, number):
        return SimpleNamespace(**self.call("GET", f"/issues/{number}"))

    def edit_issue(self, number, **fields):
        self.call("PATCH", f"/issues/{number}", fields)

    def comments(self, number):
        return [comment["body"] for comment in self.call("GET", f"/issues/{number}/comments")]

    def approve(self, number):
        self.call("POST", f"/pulls/{number}/reviews", {"event": "APPROVED"})

    def protect(self, **more):
        """As the manual says to for auto-merge. CODEOWNERS must be on the branch already."""
        for hook in self._guards:
            hook.with_suffix(".off").rename(hook)
        rule = {"rule_name": "main", "block_on_official_review_requests": True}
        rule |= {"block_on_rejected_reviews": True, "dismiss_stale_approvals": True}
        rule |= {"enable_status_check": True, "status_check_contexts": ["verify"]}
        self.call("POST", "/branch_protections", rule | more)

    def pass_checks(self, number, state="success"):
        status = {"context": "verify", "state": state}
        self.call("POST", f"/statuses/{self.pull(number).head}", status)

    def close(self, number):
        self.call("PATCH", f"/pulls/{number}", {"state": "closed"})

    def merge(self, number):
        def merged():
            try:
                fields = {"Do": "squash", "delete_branch_after_merge": True}
                self.call("POST", f"/pulls/{number}/merge", fields)
            except urllib.error.HTTPError as error:
                said = error.read().decode()
                assert "try again later" in said, said  # it is still checking for conflicts
                return False
            return True

        wait_for(merged, "the pull request to be mergeable")
