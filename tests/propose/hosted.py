"""Mocks of GitHub's and GitLab's REST APIs, on loopback, over a real bare repository.

Paths, fields and statuses follow GitHub's OpenAPI description, and GitLab's lib/api.
"""

import itertools
import json
import re
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.propose.clones import git

PAGE = 2  # far below the real ones, so that every list is paged


def _now():
    return datetime.now(UTC).isoformat()


class PlainSite:
    """A bare repository with no forge."""

    forge, environment = "none", {}

    def __init__(self, home):
        self.bare = home / "origin.git"
        self.url = self.push_url = self.bare.as_uri()
        git(home, "init", "-q", "--bare", "-b", "main", self.bare)

    def is_ready(self):
        return True

    def merge_branch(self, branch):
        tree = git(self.bare, "merge-tree", "--write-tree", "main", branch)
        commit = git(self.bare, "commit-tree", tree, "-p", "main", "-p", branch, "-m", "Merge")
        git(self.bare, "update-ref", "refs/heads/main", commit)
        return commit


class _HostedSite(PlainSite):
    token = "token-that-no-log-may-hold"

    def __init__(self, home):
        super().__init__(home)
        self.pulls = []
        self.issues = {}
        self.faults = []
        self.note_ids = itertools.count(1)
        self.readers = set()  # the users with no write access
        self.runs_pipelines = True
        self.wants_up_to_date = False  # GitHub's default for required checks
        self.may_merge = True  # the token's role

    def fail(self, method, path, status, headers=None, body=None, times=1, after_doing=False):
        """Answer the next matching requests with an error."""
        fault = (method, path, after_doing, (status, headers or {}, body or {"message": "trouble"}))
        self.faults += [fault] * times

    @contextmanager
    def serving(self):
        site = self

        class Handler(BaseHTTPRequestHandler):
            def respond(self):
                sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, headers, body = site._answer(self, json.loads(sent or "{}"))
                content = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response(status)
                for name, value in {**headers, "Content-Length": len(content)}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(content)

            do_GET = do_POST = do_PATCH = do_PUT = respond

            def log_message(self, *_):
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            self.server = f"http://127.0.0.1:{server.server_port}"
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            yield self
            server.shutdown()

    def add(self, branch, base="main", title="", body="", is_fork=False):
        number = len(self.pulls) + 1
        pull = SimpleNamespace(number=number, branch=branch, base=base, title=title, body=body)
        pull.url, pull.is_fork, pull.head = f"{self.server}/pulls/{number}", is_fork, "0" * 40
        pull.state, pull.updated, pull.ended, pull.merge_commit = "open", _now(), None, None
        pull.reviews, pull.notes, pull.labels = [], [], []
        pull.auto_merge, pull.pipeline, pull.is_clean = None, None, False
        self.pulls.append(pull)
        self._follow_branches()
        return pull

    def pull(self, number):
        self._follow_branches()
        return self.pulls[number - 1]

    def issue(self, number):
        return self.issues[number]

    def edit_issue(self, number, **fields):
        vars(self.issues[number]).update(fields)

    def _open_issue(self, title, body):
        number = self.first_issue + len(self.issues)
        self.issues[number] = SimpleNamespace(number=number, title=title, body=body, state="open")
        return self.issues[number]

    def comments(self, number):
        return [note["body"] for note in self.pull(number).notes if not note.get("system")]

    def close(self, number, state="closed"):
        pull = self.pull(number)
        pull.state, pull.ended, pull.updated = state, _now(), _now()

    def merge(self, number):
        self.close(number, "merged")
        self.pull(number).files = self._files(self.pull(number))
        self.pull(number).merge_commit = self.merge_branch(self.pull(number).branch)

    def pass_checks(self, number):
        pull = self.pull(number)
        pull.is_clean = True
        if pull.auto_merge and not self._is_behind(pull):  # which auto-merge never mends
            self.merge(number)

    def _is_behind(self, pull):
        lacks = ("rev-list", "-1", f"{pull.head}..{pull.base}")
        return self.wants_up_to_date and bool(git(self.bare, *lacks))

    def _files(self, pull):
        listing = git(
            self.bare, "diff", "--name-only", "--no-renames", f"{pull.base}...{pull.head}"
        )
        return listing.splitlines()

    def _note(self, pull, body, **fields):
        pull.notes.append({"id": next(self.note_ids), "body": body, **fields})
        return pull.notes[-1]

    def _edit_note(self, path, body):
        notes = (note for pull in self.pulls for note in pull.notes)
        (note,) = (note for note in notes if note["id"] == int(path.rpartition("/")[2]))
        if note.get("is_anothers"):
            return 403, {}, {"message": "Forbidden"}
        note["body"] = body["body"]
        return 200, {}, note

    def _follow_branches(self):
        for pull in self.pulls:
            ref = self.bare / "refs/heads" / pull.branch
            is_live = pull.state == "open" and not pull.is_fork and ref.exists()
            if is_live and (head := ref.read_text().strip()) != pull.head:
                pull.head, pull.updated, pull.is_clean = head, _now(), False
                pull.pipeline = head if self.runs_pipelines else pull.pipeline
                git(self.bare, "update-ref", self.head_ref.format(pull.number), head)

    def _answer(self, request, body):
        url = urlsplit(request.path)
        if request.headers["Authorization"] != f"Bearer {self.token}":
            return 401, {}, {"message": "Bad credentials"}
        if not (f"{url.path}/".startswith(f"{self.root}/") or url.path == "/graphql"):
            return 404, {}, {"message": "Not Found"}
        path, query = url.path.removeprefix(self.root), dict(parse_qsl(url.query))
        fault = next((f for f in self.faults if f[:2] == (request.command, path)), None)
        if fault:
            self.faults.remove(fault)
            if not fault[2]:
                return fault[3]
        self._follow_branches()
        if re.search(r"/(comments|notes)/\d+$", path):
            return self._edit_note(path, body)
        if user := re.fullmatch("/collaborators/(.+)/permission", path):
            return 200, {}, {"permission": "read" if user[1] in self.readers else "write"}
        number = re.search(r"\d+", path)
        route = f"{request.command} {re.sub(r'[0-9]+', 'N', path)}"
        known = self.issues if route.endswith(" /issues/N") else dict(enumerate(self.pulls, 1))
        if number and int(number[0]) not in known:
            return 404, {}, {"message": "Not Found"}
        status, result = self._route(route, number and known[int(number[0])], query, body)
        if fault:
            return fault[3]
        if not isinstance(result, list):
            return status, {}, result
        page, headers = int(query.get("page", 1)), {}
        if len(result) > page * PAGE:
            headers = self._next_page(url.path, query, page + 1)
        return status, headers, result[(page - 1) * PAGE : page * PAGE]

    def _listed(self, only_open, by_update):
        pulls = [pull for pull in self.pulls if pull.state == "open" or not only_open]
        pulls.sort(key=lambda pull: pull.updated if by_update else pull.number, reverse=True)
        return [self._show(pull) for pull in pulls]

    def _has_open(self, branch):
        return any(p.state == "open" and p.branch == branch and not p.is_fork for p in self.pulls)


class GitHubSite(_HostedSite):
    forge, root, head_ref = "github", "/repos/acme/plans", "refs/pull/{}/head"
    first_issue = 1001  # issues and pull requests share their numbers
    passed_state = "clean"  # has_hooks with a pre-receive hook, unstable if an optional check fails
    unknown_answers = 0  # that come before GitHub has worked the state out

    @property
    def environment(self):
        place = {"GITHUB_API_URL": self.server, "GITHUB_REPOSITORY": "acme/plans"}
        return {"GITHUB_TOKEN": self.token, **place}

    def approve(self, number, user="platform", state="APPROVED", kind="User"):
        review = {"state": state, "user": {"login": user, "type": kind}}
        self.pull(number).reviews.append(review | {"commit_id": self.pull(number).head})

    def _next_page(self, path, query, page):
        return {"Link": f'<{self.server}{path}?{urlencode(query | {"page": page})}>; rel="next"'}

    def _route(self, route, pull, query, body):
        if len(body.get("body", "")) > 65536:
            return 422, {"message": "Body is too long (maximum is 65536 characters)"}
        match route:
            case "GET /pulls":
                only_open = query.get("state", "open") == "open"
                by_update = (query.get("sort"), query.get("direction")) == ("updated", "desc")
                return 200, self._listed(only_open, by_update)
            case "POST /pulls":
                if self._has_open(body["head"]):
                    errors = [{"message": f"A pull request already exists for {body['head']}."}]
                    return 422, {"message": "Validation Failed", "errors": errors}
                made = self.add(body["head"], body["base"], body["title"], body["body"])
                return 201, self._show(made)
            case "PATCH /pulls/N":
                pull.title, pull.body = body.get("title", pull.title), body.get("body", pull.body)
                if body.get("state") == "closed":
                    self.close(pull.number)
                return 200, self._show(pull)
            case "GET /pulls/N/reviews":
                return 200, pull.reviews
            case "GET /issues/N/comments":
                return 200, pull.notes
            case "POST /issues/N/comments":
                return 201, self._note(pull, body["body"])
            case "GET /pulls/N":
                state = "unknown" if self.unknown_answers else self._state(pull)
                self.unknown_answers -= bool(self.unknown_answers)
                return 200, self._show(pull) | {"mergeable_state": state}
            case "GET /pulls/N/files":
                return 200, [{"filename": path} for path in pull.files]
            case "PUT /issues/N/labels":
                pull.labels = body["labels"]
                return 200, [{"name": name} for name in pull.labels]
            case "GET ":
                return 200, {"allow_squash_merge": False, "allow_merge_commit": True}
            case "PUT /pulls/N/merge":
                given = self._state(pull), body["sha"], body["merge_method"]
                if given != (self.passed_state, pull.head, "merge"):
                    return 405, {"message": "Pull Request is not mergeable"}
                self.merge(pull.number)
                return 200, {"merged": True}
            case "POST /graphql":
                return 200, self._enable_auto_merge(body["variables"]["input"])
            case "POST /issues":
                return 201, self._show_issue(self._open_issue(body["title"], body["body"]))
            case "GET /issues/N" | "PATCH /issues/N":
                self.edit_issue(pull.number, **body)
                return 200, self._show_issue(pull)
        return 404, {"message": "Not Found"}

    def _state(self, pull):
        if self._is_behind(pull):
            return "behind"
        return self.passed_state if pull.is_clean else "blocked"

    def _enable_auto_merge(self, given):
        pull = self.pull(int(given["pullRequestId"].removeprefix("PR_")))
        if (state := self._state(pull)) == self.passed_state:
            return {"errors": [{"message": f"Pull request Pull request is in {state} status"}]}
        assert (given["expectedHeadOid"], given["mergeMethod"]) == (pull.head, "MERGE")
        pull.auto_merge = {"merge_method": "merge"}
        return {"data": {"enablePullRequestAutoMerge": {"clientMutationId": None}}}

    def _side(self, branch, commit, is_fork):
        label = f"{'stranger' if is_fork else 'acme'}:{branch}"
        return {"ref": branch, "label": label, "sha": commit, "repo": {"id": 1 + is_fork}}

    def _show_issue(self, issue):
        return vars(issue) | {"html_url": f"{self.server}/issues/{issue.number}"}

    def _show(self, pull):
        return {
            "number": pull.number,
            "node_id": f"PR_{pull.number}",
            "html_url": pull.url,
            "user": {"login": "resettle", "type": "User"},
            "labels": [{"name": name} for name in pull.labels],
            "auto_merge": pull.auto_merge,
            "state": "open" if pull.state == "open" else "closed",
            "title": pull.title,
            "body": pull.body or None,
            "head": self._side(pull.branch, pull.head, pull.is_fork),
            "base": self._side(pull.base, "1" * 40, False),
            "updated_at": pull.updated,
            "closed_at": pull.ended,
            "merged_at": pull.ended if pull.state == "merged" else None,
            "merge_commit_sha": pull.merge_commit or "2" * 40,  # of a trial merge, until then
        }


class GitLabSite(_HostedSite):
    forge, root = "gitlab", "/api/v4/projects/acme%2Finfra%2Fplans"
    head_ref = "refs/merge-requests/{}/head"
    first_issue = 1

    @property
    def environment(self):
        place = {"CI_API_V4_URL": f"{self.server}/api/v4", "CI_PROJECT_PATH": "acme/infra/plans"}
        return {"GITLAB_TOKEN": self.token, **place}

    def approve(self, number, user="platform"):
        self.pull(number).reviews.append({"user": {"username": user}})

    def _next_page(self, path, query, page):
        return {"x-next-page": page}

    def _route(self, route, pull, query, body):
        match route:
            case "GET /merge_requests":
                by_update = query.get("order_by") == "updated_at"
                return 200, self._listed(query.get("state") == "opened", by_update)
            case "POST /merge_requests":
                branches = body["source_branch"], body["target_branch"]
                if self._has_open(branches[0]):
                    return 409, {"message": ["Another open merge request already exists"]}
                return 201, self._show(self.add(*branches, body["title"], body["description"]))
            case "PUT /merge_requests/N":
                pull.title = body.get("title", pull.title)
                pull.body = body.get("description", pull.body)
                if "labels" in body:
                    pull.labels = list(filter(None, body["labels"].split(",")))
                if body.get("state_event") == "close":
                    self.close(pull.number)
                return 200, self._show(pull)
            case "GET /merge_requests/N/approvals":
                return 200, {"approved_by": pull.reviews}
            case "GET /merge_requests/N/notes":
                return 200, pull.notes[::-1]
            case "POST /merge_requests/N/notes":
                return 201, self._note(pull, body["body"], type=None, system=False)
            case "GET /merge_requests/N":
                pipeline = pull.pipeline and {"sha": pull.pipeline, "ref": pull.branch}
                return 200, self._show(pull) | {"head_pipeline": pipeline}
            case "GET /merge_requests/N/diffs":
                return 200, [{"old_path": path, "new_path": path} for path in pull.files]
            case "PUT /merge_requests/N/merge":
                if not self.may_merge:
                    return 401, {"message": "401 Unauthorized"}
                if body["sha"] != pull.head:
                    return 409, {"message": "SHA does not match HEAD of source branch"}
                pull.auto_merge = body["auto_merge"]
                if pull.is_clean or pull.pipeline != pull.head:  # there is nothing to wait for
                    self.merge(pull.number)
                return 200, self._show(pull)
            case "POST /issues":
                return 201, self._show_issue(self._open_issue(body["title"], body["description"]))
            case "GET /issues/N" | "PUT /issues/N":
                pull.body = body.get("description", pull.body)
                pull.state = "open" if body.get("state_event") == "reopen" else pull.state
                return 200, self._show_issue(pull)
        return 404, {"message": "404 Not Found"}

    def _show_issue(self, issue):
        return {
            "iid": issue.number,
            "id": issue.number + 1000,
            "web_url": f"{self.server}/-/issues/{issue.number}",
            "state": "opened" if issue.state == "open" else issue.state,
            "title": issue.title,
            "description": issue.body,
        }

    def _show(self, pull):
        return {
            "iid": pull.number,
            "id": pull.number + 1000,
            "web_url": pull.url,
            "author": {"username": "resettle"},
            "labels": pull.labels,
            "merge_when_pipeline_succeeds": bool(pull.auto_merge),
            "state": "opened" if pull.state == "open" else pull.state,
            "title": pull.title,
            "description": pull.body or None,
            "source_branch": pull.branch,
            "target_branch": pull.base,
            "source_project_id": 1 + pull.is_fork,
            "target_project_id": 1,
            "sha": pull.head,
            "updated_at": pull.updated,
            "closed_at": pull.ended if pull.state == "closed" else None,
            "merged_at": pull.ended if pull.state == "merged" else None,
            "merge_commit_sha": pull.merge_commit,
            "squash_commit_sha": None,
        }
