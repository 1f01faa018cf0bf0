"""GitLab, where a pull request is a merge request."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Literal
from urllib.parse import quote

from msgspec import Struct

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

_PAGE: dict[str, object] = {"per_page": 100}
# "locked" lasts while a merge is under way.
_STATES: dict[str, Literal["merged", "closed"]] = {"merged": "merged", "closed": "closed"}
# How GitLab names the users of access tokens, and service accounts.
_BOT = re.compile(r"(project|group)_\d+_bot|service_account_")


class _User(Struct):
    username: str


class _Pipeline(Struct):
    sha: str
    ref: str = ""


class _MergeRequest(Struct):
    iid: int
    web_url: str
    state: str
    source_branch: str
    target_branch: str
    target_project_id: int
    updated_at: datetime
    source_project_id: int | None = None
    sha: str | None = None
    description: str | None = None
    closed_at: datetime | None = None
    merged_at: datetime | None = None
    merge_commit_sha: str | None = None
    squash_commit_sha: str | None = None
    author: _User | None = None
    labels: tuple[str, ...] = ()
    head_pipeline: _Pipeline | None = None
    merge_when_pipeline_succeeds: bool = False


class _Diff(Struct):
    old_path: str
    new_path: str


class _Approval(Struct):
    user: _User


class _Approvals(Struct):
    approved_by: list[_Approval] = []


class _Note(Comment):
    type: str | None = None
    system: bool = False


class _Issue(Struct):
    iid: int
    web_url: str
    state: str
    description: str | None = None

    def plain(self) -> Issue:
        return Issue(self.iid, self.web_url, self.state == "opened", self.description or "")


class GitLab(Forge):
    git_user = "oauth2"
    head_ref = "refs/merge-requests/{}/head"

    def open_ones(self) -> Iterator[PullRequest]:
        return self._list({"state": "opened"})

    def by_last_update(self) -> Iterator[PullRequest]:
        return self._list({"state": "all", "order_by": "updated_at", "sort": "desc"})

    def open(self, branch: str, base: str, title: str, body: str) -> PullRequest:
        fields = {
            "source_branch": branch,
            "target_branch": base,
            "title": title,
            "description": body,
        }
        return _convert(self.api.call("POST", "/merge_requests", _MergeRequest, fields))

    def describe(self, number: int, title: str, body: str) -> None:
        self._edit(number, {"title": title, "description": body})

    def close(self, number: int, body: str) -> None:
        self._edit(number, {"state_event": "close", "description": body})

    def review(self, number: int) -> Review:
        approvals = self.api.call("GET", f"/merge_requests/{number}/approvals", _Approvals)
        names = [approval.user.username for approval in approvals.approved_by]
        begun = bool(names) or any(map(_is_review, self.comments(number)))
        return Review(begun, tuple(Approval(name, not _BOT.match(name)) for name in names))

    def changed_paths(self, number: int) -> set[str]:
        diffs = self.api.pages(f"/merge_requests/{number}/diffs", _Diff, {"per_page": 30})
        return {path for diff in diffs for path in (diff.old_path, diff.new_path)}

    def set_labels(self, number: int, labels: Sequence[str]) -> None:
        self._edit(number, {"labels": ",".join(labels)})

    def comments(self, number: int) -> Iterator[_Note]:
        return self.api.pages(f"/merge_requests/{number}/notes", _Note, _PAGE)

    def edit_comment(self, number: int, comment_id: int, body: str) -> None:
        self.api.call("PUT", f"/merge_requests/{number}/notes/{comment_id}", _Note, {"body": body})

    def comment(self, number: int, body: str) -> None:
        self.api.call("POST", f"/merge_requests/{number}/notes", _Note, {"body": body})

    def issue(self, number: int) -> Issue:
        return self.api.call("GET", f"/issues/{number}", _Issue).plain()

    def open_issue(self, title: str, body: str) -> Issue:
        fields = {"title": title, "description": body}
        return self.api.call("POST", "/issues", _Issue, fields, once=True).plain()

    def edit_issue(self, number: int, body: str, reopen: bool) -> None:
        fields = {"description": body} | ({"state_event": "reopen"} if reopen else {})
        self.api.call("PUT", f"/issues/{number}", _Issue, fields)

    def file_url(self, commit: str, path: str) -> str:
        return f"{self.web_url}/-/blob/{commit}/{quote(path)}"

    def _list(self, query: dict[str, str]) -> Iterator[PullRequest]:
        return map(_convert, self.api.pages("/merge_requests", _MergeRequest, _PAGE | query))

    def _edit(self, number: int, fields: dict[str, str]) -> None:
        self.api.call("PUT", f"/merge_requests/{number}", _MergeRequest, fields)

    def _auto_merge(self, number: int, head: str, is_new: bool) -> bool:
        request = self.api.call("GET", f"/merge_requests/{number}", _MergeRequest)
        pipeline = request.head_pipeline
        # With no pipeline to wait for, GitLab would merge at once. A pipeline of merged results
        # runs on another commit than the head, so an earlier one cannot be told from it.
        is_started = pipeline and (pipeline.sha == head or pipeline.ref.endswith("/merge"))
        if request.sha != head or not is_started:
            raise NotYet("no pipeline has started for its last commit")
        if request.state == "opened" and not request.merge_when_pipeline_succeeds:
            # The second name is that of GitLab before 17.11.
            fields = {"sha": head, "auto_merge": True, "merge_when_pipeline_succeeds": True}
            path = f"/merge_requests/{number}/merge"
            try:
                request = self.api.call("PUT", path, _MergeRequest, fields)
            except ApiError as error:
                if error.status == 401:  # although the same token has just been accepted
                    raise ApiError(
                        f"the token's role may not merge into {request.target_branch}; add it to "
                        '"Allowed to merge" of that protected branch'
                    ) from None
                if error.status in (405, 422) and is_new:  # it may still be checking for conflicts
                    raise NotYet(str(error)) from None
                raise
        return request.state == "merged"


def _is_review(note: _Note) -> bool:
    """A thread, a comment on the diff, or a verdict. A lone comment may be any bot's."""
    if note.system:
        return note.body.startswith(("requested changes", "approved this merge request"))
    return note.type in ("DiffNote", "DiscussionNote")


def _convert(request: _MergeRequest) -> PullRequest:
    is_own = request.source_project_id == request.target_project_id
    return PullRequest(
        number=request.iid,
        url=request.web_url,
        state=_STATES.get(request.state, "open"),
        branch=request.source_branch if is_own else None,
        base=request.target_branch,
        head=request.sha or "",
        body=request.description or "",
        updated_at=request.updated_at,
        ended_at=request.merged_at or request.closed_at,
        merge_commit=request.merge_commit_sha or request.squash_commit_sha,
        author=request.author.username if request.author else None,
        labels=request.labels,
    )
