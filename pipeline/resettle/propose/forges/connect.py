"""Finding the forge, its API and the token, from origin's URL and the environment."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import quote, urlsplit

from resettle.errors import InputError
from resettle.propose.forges.api import Api
from resettle.propose.forges.base import Forge
from resettle.propose.forges.gitea import Gitea
from resettle.propose.forges.github import GitHub
from resettle.propose.forges.gitlab import GitLab
from resettle.propose.git import Git
from resettle.urls import may_hold_credentials, redact


@dataclass(frozen=True)
class _Kind:
    client: type[Forge]
    tokens: tuple[str, ...]
    api_path: str
    api_variable: str  # what its CI sets, as are the next two
    project_variable: str
    ci_variable: str


_ACTIONS = ("GITHUB_API_URL", "GITHUB_REPOSITORY")
# Gitea comes first, because its runner also sets GITHUB_ACTIONS.
_KINDS = {
    "gitea": _Kind(Gitea, ("GITEA_TOKEN",), "/api/v1", *_ACTIONS, "GITEA_ACTIONS"),
    "github": _Kind(GitHub, ("GITHUB_TOKEN", "GH_TOKEN"), "/api/v3", *_ACTIONS, "GITHUB_ACTIONS"),
    "gitlab": _Kind(
        GitLab, ("GITLAB_TOKEN",), "/api/v4", "CI_API_V4_URL", "CI_PROJECT_PATH", "GITLAB_CI"
    ),
}
_HOSTS = {"github.com": "github", "gitlab.com": "gitlab", "gitea.com": "gitea"}


@dataclass(frozen=True)
class Origin:
    server: str  # scheme://host[:port] of its web pages
    path: str
    is_http: bool


def parse_origin(url: str) -> Origin | None:
    """None for a path on this machine."""
    if "://" not in url:
        scp = re.fullmatch(r"(?:[^/]*@)?([^/:]{2,}):(.+)", url)
        url = f"ssh://{scp[1]}/{scp[2]}" if scp else ""
    try:
        parts = urlsplit(url)
    except ValueError:
        raise InputError(f"{redact(url)}: origin's URL is malformed") from None
    if not parts.hostname:
        return None
    path = parts.path.strip("/").removesuffix(".git")
    if parts.scheme in ("http", "https"):
        return Origin(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}", path, True)
    return Origin(f"https://{parts.hostname}", path, False)


def connect(
    git: Git, name: str | None, api_url: str | None, warn: Callable[[str], None]
) -> Forge | None:
    """The forge that hosts origin, or None for "none". Git is logged in with the same token."""
    origin = parse_origin(git.origin_url())
    name = name or detect_forge(origin)
    if name is None:
        raise InputError("cannot tell which forge hosts origin; give --forge")
    if name == "none":
        if origin and origin.is_http and (token := _token(())):
            git.log_in(origin.server, GitHub.git_user, token)
        return None
    kind = _KINDS[name]
    token = _token(kind.tokens)
    if not token:
        raise InputError(f"no token for {name}: set RESETTLE_TOKEN or {kind.tokens[0]}")
    if origin and origin.is_http:
        git.log_in(origin.server, kind.client.git_user, token)
    root, web_url = locate(name, origin, api_url)
    return kind.client(Api(root, token, warn), web_url)


def detect_forge(origin: Origin | None) -> str | None:
    if origin is None:
        return "none"
    in_ci = (name for name, kind in _KINDS.items() if os.environ.get(kind.ci_variable))
    return _HOSTS.get(urlsplit(origin.server).hostname or "") or next(in_ci, None)


def locate(name: str, origin: Origin | None, api_url: str | None) -> tuple[str, str]:
    """The repository's URL in the API, and on the web."""
    kind = _KINDS[name]
    ci_api, ci_project = os.environ.get(kind.api_variable), os.environ.get(kind.project_variable)
    project = origin.path if origin else ci_project
    # What CI says describes its own repository, which need not be this one.
    if project and ci_project and f"/{project}".endswith(f"/{ci_project}"):
        api_url = api_url or ci_api
    if api_url and may_hold_credentials(api_url):
        raise InputError("--api-url takes no credentials or query; put the token in RESETTLE_TOKEN")
    if api_url and not re.match(r"https?://[^/\s]+\S*$", api_url):
        raise InputError(f"--api-url {api_url}: not an http or https URL")
    if not project or not (origin or api_url):
        raise InputError(
            f"origin is not on a {name} server; use --forge none, or give --api-url and set "
            f"{kind.project_variable}"
        )
    api_url = api_url and api_url.rstrip("/")
    server = origin.server if origin else (api_url or "").removesuffix(kind.api_path)
    web_url = f"{server}/{quote(project)}"
    if name == "gitlab":
        api_url = api_url or server + kind.api_path
        prefix = urlsplit(api_url).path.removesuffix(kind.api_path).strip("/")
        return f"{api_url}/projects/{quote(project.removeprefix(prefix + '/'), safe='')}", web_url
    # Anything before OWNER/NAME is the folder that the server is installed under.
    steps = quote(project).split("/")
    if server == "https://github.com":
        api_url = api_url or "https://api.github.com"
    api_url = api_url or "/".join([server, *steps[:-2]]) + kind.api_path
    return f"{api_url}/repos/{'/'.join(steps[-2:])}", web_url


def _token(variables: tuple[str, ...]) -> str | None:
    for variable in ("RESETTLE_TOKEN", *variables):
        if token := os.environ.get(variable, "").strip():
            if not re.fullmatch(r"[!-~]+", token):
                raise InputError(f"{variable}: holds spaces or other characters that no token has")
            return token
    return None
