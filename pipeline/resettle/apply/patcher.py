"""Reading and writing single objects, with patience. Each call blocks until it has an answer."""

import time
from collections.abc import Callable, Container
from dataclasses import dataclass
from posixpath import basename
from typing import Any, TypeVar

from resettle.apply.objects import Json, Object, decode_object
from resettle.errors import ResettleError
from resettle.kube.client import ApiError, Client, ConnectionFailed

FIELD_MANAGER = "resettle"
REFUSALS = (400, 403, 422)  # by RBAC, an admission policy or a webhook
NODES, PODS = "/api/v1/nodes", "/api/v1/pods"
_REQUEST_SECONDS = 20.0

Patch = dict[str, Any]
T = TypeVar("T")


def pods_in(namespace: str) -> str:
    return f"/api/v1/namespaces/{namespace}/pods"


def is_refusal(error: Exception) -> bool:
    return isinstance(error, ApiError) and error.status in REFUSALS


def lacks_role(error: Exception) -> bool:
    """Whether RBAC refused a patch, and not a policy or a webhook."""
    return is_refusal(error) and "cannot patch resource" in str(error)


@dataclass(frozen=True)
class Patcher:
    client: Client
    patience: float  # seconds for a failing API server to recover

    def find(self, path: str, **query: str) -> list[Object]:
        """A kind that the server does not have is a 404, which is not waited out."""
        return self._patiently(lambda: self._list(path, query), lasting=(*REFUSALS, 404))

    def read(self, path: str) -> list[Json]:
        """Every object of a kind, whole."""
        return self._patiently(lambda: [r for page in self.client.pages(path) for r in page.items])

    def patch(
        self, path: str, name: str, uid: str, change: Callable[[Object], Patch | None]
    ) -> Object | None:
        """The object afterwards, or None if it is gone.

        The patch holds only for the version that `change` saw. After a conflict or a lost answer,
        `change` is asked again.
        """

        def attempt() -> Object | None:
            found = self._list(path, {"fieldSelector": f"metadata.name={name}"})
            item = next((each for each in found if each.metadata.uid == uid), None)
            if item is None or (patch := change(item)) is None:
                return item
            guard = {"uid": uid, "resourceVersion": item.metadata.resource_version}
            guarded = patch | {"metadata": patch.get("metadata", {}) | guard}
            return self._send(f"{path}/{name}", guarded, "strategic-merge-patch+json")

        return self._patiently(attempt)

    def apply(self, path: str, manifest: Patch, is_dry_run: bool = False) -> Object:
        """Create or replace an object, by server-side apply."""
        query = {"force": "true"} | ({"dryRun": "All"} if is_dry_run else {})
        return self._patiently(lambda: self._send(path, manifest, "apply-patch+yaml", **query))

    def delete(self, path: str, uid: str | None) -> None:
        """With a UID, another object that has taken the name is left alone."""

        def attempt() -> None:
            options = {"preconditions": {"uid": uid}}
            response = self.client.request("DELETE", path, options, timeout=_REQUEST_SECONDS)
            if response.status not in (200, 202, 404, 409):
                raise ApiError(response.status, response.message, f"delete {basename(path)}")

        self._patiently(attempt)

    def _send(self, path: str, patch: Patch, form: str, **query: str) -> Object:
        response = self.client.request(
            "PATCH",
            path,
            patch,
            query={"fieldManager": FIELD_MANAGER, **query},
            content_type=f"application/{form}",
            timeout=_REQUEST_SECONDS,
        )
        if response.status not in (200, 201):
            raise ApiError(response.status, response.message, f"patch {basename(path)}")
        return decode_object(response.body)

    def _list(self, path: str, query: dict[str, str]) -> list[Object]:
        return [decode_object(raw) for page in self.client.pages(path, query) for raw in page.items]

    def _patiently(self, attempt: Callable[[], T], lasting: Container[int] = REFUSALS) -> T:
        started = time.monotonic()
        while True:
            try:
                return attempt()
            except (ApiError, ConnectionFailed) as error:
                waited = time.monotonic() - started
                is_lasting = isinstance(error, ApiError) and error.status in lasting
                if is_lasting or waited >= self.patience:
                    raise
                time.sleep(min(0.05 + waited / 4, 5.0))
            except ValueError as error:
                raise ResettleError(f"the server sent a malformed object: {error}") from error
