"""Gitea, whose API follows GitHub's closely."""

from collections.abc import Sequence
from urllib.parse import quote

from msgspec import Struct

from resettle.propose.forges.api import ApiError
from resettle.propose.forges.base import LABEL_PREFIX, NotYet
from resettle.propose.forges.github import GitHub, Label

_LABEL_COLOUR = "#ededed"


class _Repository(Struct):
    default_merge_style: str = "merge"


class Gitea(GitHub):
    _page: dict[str, object] = {"limit": 50}
    _latest_first = {"sort": "recentupdate"}

    def may_approve(self, user: str) -> bool:
        return True  # each review says so itself

    def set_labels(self, number: int, labels: Sequence[str]) -> None:
        """Gitea passes over a name that it does not know."""
        known = {label.name for label in self.api.pages("/labels", Label, self._page)}
        for name in labels:
            if name.startswith(LABEL_PREFIX) and name not in known:
                fields = {"name": name, "color": _LABEL_COLOUR}
                self.api.call("POST", "/labels", Label, fields, once=True)
        super().set_labels(number, labels)

    def file_url(self, commit: str, path: str) -> str:
        return f"{self.web_url}/src/commit/{commit}/{quote(path)}"

    def _auto_merge(self, number: int, head: str, is_new: bool) -> bool:
        style = self.api.call("GET", "", _Repository).default_merge_style
        fields = {"Do": style, "head_commit_id": head, "merge_when_checks_succeed": True}
        try:
            self.api.call("POST", f"/pulls/{number}/merge", object, fields)
        except ApiError as error:
            if error.status == 405 and "try again later" in str(error):  # it looks for conflicts
                raise NotYet(str(error)) from None
            if "already scheduled" not in str(error):
                raise
        return False

    def _branch(self, ref: str, label: str | None) -> str:
        return label or ref  # once the branch is deleted, `ref` becomes refs/pull/N/head
