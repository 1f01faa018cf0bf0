"""The files that `resettle init` writes."""

import importlib.metadata
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import jinja2

from resettle.errors import InputError
from resettle.files import whole_file
from resettle.names import safe_name
from resettle.policy.ready import file_or_ready, ready_files
from resettle.policy.scheduler.load import load_scheduler_config
from resettle.propose.git import Git, redact
from resettle.shipped import shipped

PLACEHOLDER_SOURCE = "https://git.example.com/YOUR-ORG/resettle.git"
_MARK = "Written by `resettle init`"
# Where a file goes when the repository already has one of that name for another purpose.
_SECOND_CHOICE = {"README.md": "README.resettle.md", ".gitlab-ci.yml": ".gitlab/resettle.yml"}
# These values go into YAML that CI systems expand, so they keep to plain characters.
_SOURCE = re.compile(r"(https?://|ssh://(?:[\w.-]+@)?|file://)[\w.:-]*/[\w./~%+@-]+", re.ASCII)
_PLAIN_PATH = re.compile(r"\.?\w[\w./-]*", re.ASCII)


def scaffold(
    folder: Path,
    forge: str,
    source: str | None,
    clusters: Sequence[str],
    branch: str | None,
    scheduler_config: Path | None,
    warn: Callable[[str], None],
) -> Iterator[tuple[Path, bool]]:
    """Write what is missing. Yields each file and whether it is new, the README last."""
    for cluster in clusters:
        if safe_name(cluster) != cluster:
            raise InputError(
                f"--cluster {cluster!r}: use lower-case letters, digits and single . _ or -, "
                "and give the kubeconfig context that name"
            )
    branch = branch or _default_branch(folder)
    if not _PLAIN_PATH.fullmatch(branch):
        raise InputError(f"--branch {branch!r}: use letters, digits and . _ - or /")
    if scheduler_config:
        if not _PLAIN_PATH.fullmatch(scheduler_config.as_posix()):
            raise InputError(
                f"--scheduler-config {str(scheduler_config)!r}: give a ready name, or a path "
                f"within {folder} of letters, digits and . _ - or /"
            )
        load_scheduler_config(file_or_ready(scheduler_config, "schedulers", folder), warn)
    source = source or _installed_from()
    if source is None:
        warn(f"no --source: replace {PLACEHOLDER_SOURCE} in the workflows with resettle's git URL")
    values: dict[str, object] = {
        "forge": forge,
        "source": _git_url(source or PLACEHOLDER_SOURCE),
        "clusters": list(dict.fromkeys(clusters)),
        "branch": branch,
        "scheduler_config": scheduler_config.as_posix() if scheduler_config else "",
        "schedulers": list(ready_files("schedulers")),
        "mark": _MARK,
        "ci_file": _place(folder, ".gitlab-ci.yml"),
    }
    files = {folder / _place(folder, name): text for name, text in _render(forge, values).items()}
    for path in files:
        for parent in path.parents:
            if os.path.lexists(parent) and not parent.is_dir():
                raise InputError(f"{parent}: is not a folder, so {path} cannot be written")
    for path, text in files.items():
        if is_new := not os.path.lexists(path):
            with whole_file(path) as scratch:
                scratch.write_text(text, encoding="utf-8")
        yield path, is_new


def _render(forge: str, values: dict[str, object]) -> dict[str, str]:
    # Workflows are full of ${{ }}, so these templates use other brackets.
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("resettle.init"),
        variable_start_string="<<",
        variable_end_string=">>",
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    names = {".gitlab-ci.yml": "gitlab-ci.yml.j2"}
    if forge != "gitlab":
        names = {
            f".{forge}/workflows/resettle-{job}.yml": f"{job}.yml.j2"
            for job in ("propose", "verify", "apply")
        }
    names |= {
        "policy.yaml": "policy.yaml.j2",
        ".sourceignore": "sourceignore.j2",
        "README.md": "README.md.j2",
    }
    roles = {
        f"deploy/{file.name}": file.read_text(encoding="utf-8")
        for file in sorted(shipped("deploy").glob("*.yaml"))
        if file.stem not in ("Chart", "values")
    }
    return roles | {
        name: templates.get_template(template).render(values) for name, template in names.items()
    }


def _place(folder: Path, name: str) -> str:
    path = folder / name
    if name not in _SECOND_CHOICE or not os.path.lexists(path):
        return name
    is_ours = path.is_file() and _MARK.encode() in path.read_bytes()
    return name if is_ours else _SECOND_CHOICE[name]


def _git_url(source: str) -> str:
    """`source` as pip takes it after `git+`."""
    url = source.removeprefix("git+")
    if url.startswith("/"):
        url = f"file://{url}"
    elif scp := re.fullmatch(r"([\w.-]+@[\w.-]+):(.+)", url):
        url = f"ssh://{scp[1]}/{scp[2]}"
    if not _SOURCE.fullmatch(url):
        raise InputError(
            f"--source {redact(source, [])!r}: give a git URL without credentials, such as "
            f"{PLACEHOLDER_SOURCE}@v0.1.0"
        )
    return url


def _installed_from() -> str | None:
    """The URL and commit that pip installed this copy from, if it was a git repository."""
    try:
        record = importlib.metadata.distribution("resettle").read_text("direct_url.json")
        origin = json.loads(record or "{}")
        return f"{origin['url']}@{origin['vcs_info']['commit_id']}"
    except (importlib.metadata.PackageNotFoundError, KeyError):
        return None


def _default_branch(folder: Path) -> str:
    return (Git(folder).default_branch() if (folder / ".git").exists() else None) or "main"
