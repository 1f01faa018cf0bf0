"""Finding the cluster and the credentials that kubectl would use.

The official client's loaders read them. Where those differ from kubectl, kubectl is followed.
"""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

import yaml
from kubernetes.client import Configuration
from kubernetes.config import ConfigException, load_incluster_config
from kubernetes.config.kube_config import KubeConfigLoader

from resettle.errors import InputError, ResettleError
from resettle.urls import may_hold_credentials

_REREAD_SECONDS = 60  # a token file may be rotated at any time
_EXPIRY_MARGIN_SECONDS = 30


@dataclass(frozen=True)
class Route:
    """Everything that goes into opening a connection."""

    server: str
    authority_file: str | None = None
    certificate_file: str | None = None
    key_file: str | None = None
    verifies: bool = True
    server_name: str | None = None
    proxy: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Credentials:
    cluster_name: str
    route: Route
    headers: tuple[tuple[str, str], ...] = field(repr=False)
    reload_at: float  # as time.time()
    is_in_cluster: bool = False


class Source:
    """Loads credentials again and again, always for the same context."""

    def __init__(self, kubeconfig: Path | None, context: str | None) -> None:
        self._files = _files(kubeconfig)
        self._context = context
        if not self._files and (context or not os.environ.get("KUBERNETES_SERVICE_HOST")):
            looked_at = os.environ.get("KUBECONFIG") or "~/.kube/config"
            raise InputError(
                f"no cluster to talk to: there is no kubeconfig in {looked_at}; give --kubeconfig"
            )

    def load(self) -> Credentials:
        where = ", ".join(map(str, self._files)) or "the pod's service account"
        try:
            return self._from_files() if self._files else _in_cluster()
        except yaml.YAMLError as error:  # its own message would quote the line, secrets and all
            mark = getattr(error, "problem_mark", None)
            place = f"{mark.name}: line {mark.line + 1}" if mark else where
            raise InputError(f"{place}: this is not valid YAML") from error
        except (ConfigException, OSError) as error:
            raise InputError(f"{where}: {error}") from error
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"{where}: this is not a valid kubeconfig") from error

    @cached_property
    def _documents(self) -> dict[Path, Any]:
        """Read once, as by kubectl: a file may be a pipe, or be switched to another cluster."""
        return {file.absolute(): _document(file) for file in self._files}

    def _named(self, part: str) -> dict[str, tuple[Path, Any]]:
        """Each cluster, context or user, with its file. The first file to use a name wins."""
        lists = [(file, each.get(f"{part}s") or ()) for file, each in self._documents.items()]
        return {e["name"]: (file, e.get(part) or {}) for file, some in lists[::-1] for e in some}

    def _from_files(self) -> Credentials:
        context = self._chosen_context()
        file, cluster = self._named("cluster").get(context["cluster"], (Path(), {}))
        if authority := cluster.get("certificate-authority"):
            cluster = cluster | {"certificate-authority": str(file.parent / authority)}
        file, user = self._named("user").get(context.get("user"), (file, {}))
        parts = {"cluster": cluster, "user": user, "context": {"cluster": "-", "user": "-"}}
        loader = KubeConfigLoader(
            {f"{part}s": [{"name": "-", part: each}] for part, each in parts.items()},
            "-",
            config_base_path=str(file.parent),
            # An OIDC provider may rotate its refresh token.
            config_persister=lambda: file.write_text(yaml.safe_dump(self._documents[file])),
        )
        loaded = Configuration(host="", proxy="")
        with _logged_errors() as errors:
            loader.load_and_set(loaded)
        if errors:  # the loader would carry on as an anonymous user
            raise ResettleError(
                f"the credential plugin of context {self._context!r} failed: {errors[0]}"
            )
        if expiry := getattr(loader, "expiry", None):
            reload_at = max(expiry.timestamp() - _EXPIRY_MARGIN_SECONDS, time.time() + 1)
        else:
            reload_at = float("inf") if "exec" in user else time.time() + _REREAD_SECONDS
        headers = (*_authorization(loaded), *_impersonation(user))
        return Credentials(str(context["cluster"]), _route(loaded), headers, reload_at)

    def _chosen_context(self) -> Any:
        current = (each.get("current-context") for each in self._documents.values())
        self._context = chosen = self._context or next(filter(None, current), None)
        if chosen not in (contexts := self._named("context")):
            cause = f"there is no context {chosen!r}" if chosen else "no current-context is set"
            names = ", ".join(sorted(contexts)) or "none"
            raise ConfigException(f"{cause}; give --context, one of: {names}")
        return contexts[chosen][1]


def _document(file: Path) -> Any:
    with file.open("rb") as stream:
        return yaml.safe_load(stream) or {}


def _files(kubeconfig: Path | None) -> list[Path]:
    if kubeconfig is not None:
        if not _has_content(kubeconfig.expanduser()):
            raise InputError(f"{kubeconfig}: this kubeconfig does not exist, or is empty")
        return [kubeconfig.expanduser()]
    listed = os.environ.get("KUBECONFIG") or "~/.kube/config"
    paths = (Path(each).expanduser() for each in listed.split(os.pathsep) if each)
    return [path for path in dict.fromkeys(paths) if _has_content(path)]


def _has_content(path: Path) -> bool:
    return path.exists() and (not path.is_file() or path.stat().st_size > 0)


def _in_cluster() -> Credentials:
    loaded = Configuration(host="", proxy="")
    load_incluster_config(loaded, try_refresh_token=False)
    reload_at = time.time() + _REREAD_SECONDS
    return Credentials("cluster", _route(loaded), tuple(_authorization(loaded)), reload_at, True)


def _route(loaded: Configuration) -> Route:
    if not loaded.host.startswith(("https://", "http://")):
        raise ConfigException("the context needs a cluster whose `server` starts with https://")
    if may_hold_credentials(loaded.host):
        raise ConfigException("`server` takes no credentials or query; give them under `user`")
    tls = (loaded.ssl_ca_cert, loaded.cert_file, loaded.key_file, loaded.verify_ssl)
    return Route(loaded.host, *tls, loaded.tls_server_name, loaded.proxy or None)


def _authorization(loaded: Configuration) -> Iterator[tuple[str, str]]:
    if token := loaded.api_key.get("BearerToken", "").strip():
        if not (token.isascii() and token.isprintable()):
            raise ConfigException("the token holds a line break, or is not ASCII")
        scheme, _, secret = token.partition(" ")
        yield "Authorization", f"{scheme.capitalize()} {secret}"


def _impersonation(user: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """The loader ignores these, which would give a session more rights than kubectl has."""
    for key, header in (("as", "Impersonate-User"), ("as-uid", "Impersonate-Uid")):
        if user.get(key):
            yield header, str(user[key])
    for group in user.get("as-groups") or ():
        yield "Impersonate-Group", str(group)
    for key, values in (user.get("as-user-extra") or {}).items():
        for value in values:
            yield f"Impersonate-Extra-{quote(key, safe='')}", str(value)


@contextmanager
def _logged_errors() -> Iterator[list[str]]:
    errors: list[str] = []

    def take(record: logging.LogRecord) -> bool:
        is_ours = record.module == "kube_config" and record.levelno >= logging.ERROR
        if is_ours:
            errors.append(record.getMessage())
        return not is_ours

    logging.root.addFilter(take)
    try:
        yield errors
    finally:
        logging.root.removeFilter(take)
