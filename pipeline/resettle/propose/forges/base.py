"""What every forge offers, in one vocabulary."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile
from typing import Literal

from msgspec import Struct

from resettle.propose.forges.api import Api, ApiError
from resettle.propose.git import RETRY_SECONDS

LABEL_PREFIX = "resettle:"


@dataclass(frozen=True)
class PullRequest:
    number: int
    url: str
    state: Literal["open", "merged", "closed"]
    branch: str | None  # None if it comes from a fork, whose branch may have any name
    base: str
    head: str  # the commit
    body: str
    updated_at: datetime
    ended_at: datetime | None
    merge_commit: str | None
    author: str | None
    labels: tuple[str, ...]


@dataclass(frozen=True)
class Approval:
    user: str
    is_person: bool  # as far as the forge can tell
    commit: str | None = None  # that was approved. GitLab does not say.


@dataclass(frozen=True)
class Review:
    begun: bool
    approvals: tuple[Approval, ...]

    @property
    def approvers(self) -> tuple[str, ...]:
        return tuple(sorted(approval.user for approval in self.approvals))


class Comment(Struct):
    id: int
    body: str = ""


class NotYet(ApiError):
    """The forge has not caught up with a push."""


@dataclass(frozen=True)
class Issue:
    number: int
    url: str
    is_open: bool
    body: str


class Forge(ABC):
    git_user: str  # who a token logs in as, over HTTPS
    head_ref: str  # where git keeps a pull request's last commit, by its number

    def __init__(self, api: Api, web_url: str) -> None:
        self.api = api
        self.web_url = web_url

    def pull_requests(self, since: datetime) -> list[PullRequest]:
        """Those that are open and those touched since `since`, oldest first."""
        # Open ones are listed first: one that ends meanwhile is then seen twice, not missed.
        found = {pull.number: pull for pull in self.open_ones()}
        recent = takewhile(lambda pull: pull.updated_at >= since, self.by_last_update())
        found |= {pull.number: pull for pull in recent}
        return [found[number] for number in sorted(found)]

    def auto_merge(self, number: int, head: str, is_new: bool) -> bool:
        """Have it merged once its checks pass, and say whether it is known to be merged already.

        If `head` is new, they may not have started.
        """
        for pause in RETRY_SECONDS:
            try:
                return self._auto_merge(number, head, is_new)
            except NotYet:
                time.sleep(pause)
        return self._auto_merge(number, head, is_new)

    def may_approve(self, user: str) -> bool:
        """For a forge on which anyone who can read a pull request can approve it."""
        return True

    @abstractmethod
    def _auto_merge(self, number: int, head: str, is_new: bool) -> bool: ...

    @abstractmethod
    def open_ones(self) -> Iterator[PullRequest]: ...

    @abstractmethod
    def by_last_update(self) -> Iterator[PullRequest]:
        """Pull requests in any state, the latest first."""

    @abstractmethod
    def open(self, branch: str, base: str, title: str, body: str) -> PullRequest: ...

    @abstractmethod
    def describe(self, number: int, title: str, body: str) -> None: ...

    @abstractmethod
    def close(self, number: int, body: str) -> None:
        """Close it and set its body, in one request."""

    @abstractmethod
    def review(self, number: int) -> Review: ...

    @abstractmethod
    def changed_paths(self, number: int) -> set[str]:
        """With both names of a file that was renamed."""

    @abstractmethod
    def set_labels(self, number: int, labels: Sequence[str]) -> None:
        """Those of our own that the repository lacks are made."""

    @abstractmethod
    def comments(self, number: int) -> Iterator[Comment]: ...

    @abstractmethod
    def edit_comment(self, number: int, comment_id: int, body: str) -> None: ...

    @abstractmethod
    def comment(self, number: int, body: str) -> None: ...

    @abstractmethod
    def issue(self, number: int) -> Issue: ...

    @abstractmethod
    def open_issue(self, title: str, body: str) -> Issue:
        """Asks only once: had a lost request arrived, the next would open a second issue."""

    @abstractmethod
    def edit_issue(self, number: int, body: str, reopen: bool) -> None: ...

    @abstractmethod
    def file_url(self, commit: str, path: str) -> str: ...
