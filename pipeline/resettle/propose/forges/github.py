"""GitHub."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from urllib.parse import quote

from msgspec import Struct

from resettle.output import printable
from resettle.propose.forges.api import ApiError
from resettle.propose.forges.base import (
    Approval,
    Comment,
    Forge,
    Issue,
    NotYet,
    PullRequest,
    Review,
)

_ENABLE_AUTO_MERGE = """mutation($input: EnablePullRequestAutoMergeInput!) {
  enablePullRequestAutoMerge(input: $input) { clientMutationId }
}"""
# In these states no rule of the base branch holds a pull request back.
_MERGEABLE = ("clean", "has_hooks", "unstable")


class _Repository(Struct):
    id: int


class _MergeMethods(Struct):
    allow_squash_merge: bool = True
    allow_merge_commit: bool = True


class _User(Struct):
    login: str
    id: int = 0  # below 0 for Gitea's own accounts, such as that of Actions
    type: str = "User"


class Label(Struct):
    name: str


class _Side(Struct):
    ref: str
    sha: str
    label: str | None = None
    repo: _Repository | None = None


class _Pull(Struct):
    number: int
    html_url: str
    state: str
    head: _Side
    base: _Side
    updated_at: datetime
    body: str | None = None
    closed_at: datetime | None = None
    merged_at: datetime | None = None
    merge_commit_sha: str | None = None
    user: _User | None = None
    labels: list[Label] | None = None
    node_id: str = ""
    mergeable_state: str = ""
    auto_merge: object = None


class _Review(Struct):
    state: str
    user: _User | None = None
    commit_id: str | None = None
    dismissed: bool = False
    official: bool = True  # Gitea's word for one that branch protection counts


class _File(Struct):
    filename: str
    previous_filename: str | None = None


class _Access(Struct):
    permission: str  # admin, write, read or none, whatever the role is called


class _Error(Struct):
    message: str


class _GraphAnswer(Struct):
    errors: list[_Error] = []


class _Issue(Struct):
    number: int
    html_url: str
    state: str
    body: str | None = None

    def plain(self) -> Issue:
        return Issue(self.number, self.html_url, self.state == "open", self.body or "")


class GitHub(Forge):
    git_user = "x-access-token"
    head_ref = "refs/pull/{}/head"
    _page: dict[str, object] = {"per_page": 100}
    _latest_first = {"sort": "updated", "direction": "desc"}

    def open_ones(self) -> Iterator[PullRequest]:
        return self._list({"state": "open"})

    def by_last_update(self) -> Iterator[PullRequest]:
        return self._list({"state": "all", **self._latest_first})

    def open(self, branch: str, base: str, title: str, body: str) -> PullRequest:
        fields = {"head": branch, "base": base, "title": title, "body": body}
        return self._convert(self.api.call("POST", "/pulls", _Pull, fields))

    def describe(self, number: int, title: str, body: str) -> None:
        self.api.call("PATCH", f"/pulls/{number}", _Pull, {"title": title, "body": body})

    def close(self, number: int, body: str) -> None:
        self.api.call("PATCH", f"/pulls/{number}", _Pull, {"state": "closed", "body": body})

    def review(self, number: int) -> Review:
        begun, approvals = False, dict[str, Approval]()
        for review in self.api.pages(f"/pulls/{number}/reviews", _Review, self._page):
            is_bot = review.user is not None and review.user.type == "Bot"
            # Gitea lists a mere request for review, such as CODEOWNERS makes, as a review.
            if review.state in ("PENDING", "REQUEST_REVIEW"):
                continue
            is_verdict = review.state not in ("COMMENTED", "COMMENT")
            begun = begun or is_verdict or not is_bot
            if review.user and is_verdict:
                login = review.user.login
                approvals.pop(login, None)
                if review.state == "APPROVED" and not review.dismissed:
                    is_person = review.official and not is_bot and review.user.id >= 0
                    approvals[login] = Approval(login, is_person, review.commit_id or "")
        return Review(begun, tuple(approvals.values()))

    def may_approve(self, user: str) -> bool:
        access = self.api.call("GET", f"/collaborators/{quote(user)}/permission", _Access)
        return access.permission in ("admin", "write")

    def changed_paths(self, number: int) -> set[str]:
        files = self.api.pages(f"/pulls/{number}/files", _File, self._page)
        return {path for one in files for path in (one.filename, one.previous_filename) if path}

    def set_labels(self, number: int, labels: Sequence[str]) -> None:
        self.api.call("PUT", f"/issues/{number}/labels", object, {"labels": labels})

    def comments(self, number: int) -> Iterator[Comment]:
        return self.api.pages(f"/issues/{number}/comments", Comment, self._page)

    def edit_comment(self, number: int, comment_id: int, body: str) -> None:
        self.api.call("PATCH", f"/issues/comments/{comment_id}", Comment, {"body": body})

    def comment(self, number: int, body: str) -> None:
        self.api.call("POST", f"/issues/{number}/comments", Comment, {"body": body})

    def issue(self, number: int) -> Issue:
        return self.api.call("GET", f"/issues/{number}", _Issue).plain()

    def open_issue(self, title: str, body: str) -> Issue:
        fields = {"title": title, "body": body}
        return self.api.call("POST", "/issues", _Issue, fields, once=True).plain()

    def edit_issue(self, number: int, body: str, reopen: bool) -> None:
        fields = {"body": body} | ({"state": "open"} if reopen else {})
        self.api.call("PATCH", f"/issues/{number}", _Issue, fields)

    def file_url(self, commit: str, path: str) -> str:
        return f"{self.web_url}/blob/{commit}/{quote(path)}"

    def _auto_merge(self, number: int, head: str, is_new: bool) -> bool:
        pull = self.api.call("GET", f"/pulls/{number}", _Pull)
        if pull.auto_merge or pull.merged_at:
            return bool(pull.merged_at)
        if pull.head.sha != head:
            raise NotYet("GitHub has not seen the new commit")
        if pull.mergeable_state == "unknown":
            raise NotYet("GitHub has not worked out whether it can be merged")
        allowed = self.api.call("GET", "", _MergeMethods)
        method = "merge" if allowed.allow_merge_commit else "rebase"
        method = "squash" if allowed.allow_squash_merge else method
        # GitHub will not wait for checks that have passed, nor at all on some of its plans.
        if pull.mergeable_state in _MERGEABLE and not is_new:
            fields = {"sha": head, "merge_method": method}
            self.api.call("PUT", f"/pulls/{number}/merge", object, fields)
            return True
        fields = {"pullRequestId": pull.node_id, "expectedHeadOid": head}
        variables = {"input": fields | {"mergeMethod": method.upper()}}
        server = self.api.at(self.api.root.rsplit("/", 3)[0].removesuffix("/v3"))
        request = {"query": _ENABLE_AUTO_MERGE, "variables": variables}
        if errors := server.call("POST", "/graphql", _GraphAnswer, request).errors:
            raise ApiError(f"GitHub says: {printable(errors[0].message[:300])}")
        return False

    def _list(self, query: dict[str, str]) -> Iterator[PullRequest]:
        return map(self._convert, self.api.pages("/pulls", _Pull, self._page | query))

    def _branch(self, ref: str, label: str | None) -> str:
        return ref

    def _convert(self, pull: _Pull) -> PullRequest:
        is_own = pull.head.repo == pull.base.repo
        return PullRequest(
            number=pull.number,
            url=pull.html_url,
            state="open" if pull.state == "open" else "merged" if pull.merged_at else "closed",
            branch=self._branch(pull.head.ref, pull.head.label) if is_own else None,
            base=pull.base.ref,
            head=pull.head.sha,
            body=pull.body or "",
            updated_at=pull.updated_at,
            ended_at=pull.merged_at or pull.closed_at,
            merge_commit=pull.merge_commit_sha if pull.merged_at else None,
            author=pull.user.login if pull.user else None,
            labels=tuple(label.name for label in pull.labels or ()),
        )
