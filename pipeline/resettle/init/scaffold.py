"""The files that `resettle init` writes."""

import importlib.metadata
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from resettle.errors import InputError
from resettle.files import whole_file
from resettle.names import safe_name
from resettle.policy.ready import file_or_ready, ready_files
from resettle.policy.scheduler.load import load_scheduler_config
from resettle.policy.syntax.selector_text import LABEL_KEY
from resettle.propose.git import Git
from resettle.shipped import shipped
from resettle.urls import redact

PLACEHOLDER_SOURCE = "https://git.example.com/YOUR-ORG/resettle.git"
_MARK = "Written by `resettle init`"
# Where a file goes when the repository already has one of that name for another purpose.
_SECOND_CHOICE = {"README.md": "README.resettle.md", ".gitlab-ci.yml": ".gitlab/resettle.yml"}
# These values go into YAML that CI systems expand, so they keep to plain characters.
_SOURCE = re.compile(r"(https?://|ssh://(?:[\w.-]+@)?|file://)[\w.:-]*/[\w./~%+@-]+", re.ASCII)
_PLAIN_PATH = re.compile(r"\.?\w[\w./-]*", re.ASCII)


@dataclass(frozen=True)
class Options:
    forge: str
    source: str | None
    clusters: Sequence[str]
    branch: str | None
    scheduler_config: Path | None
    split_label: str | None
    auto_merge: bool
    requires_approval: bool


def scaffold(
    folder: Path, options: Options, warn: Callable[[str], None]
) -> Iterator[tuple[Path, bool]]:
    """Write what is missing. Yields each file and whether it is new, the README last."""
    texts = _render(options.forge, _values(folder, options, warn))
    files = {folder / _place(folder, name): text for name, text in texts.items()}
    for path in files:
        for parent in path.parents:
            if os.path.lexists(parent) and not parent.is_dir():
                raise InputError(f"{parent}: is not a folder, so {path} cannot be written")
    if os.path.lexists(folder / "policy.yaml"):
        for given, flag, key in (
            (options.split_label, "split", "namespaceGroupLabel"),
            (options.auto_merge, "auto-merge", "autoMerge"),
            (options.scheduler_config, "scheduler-config", "schedulerConfig"),
        ):
            if given:
                warn(f"policy.yaml is kept, so for --{flag} set resettle.{key} there")
    for path, text in files.items():
        if is_new := not os.path.lexists(path):
            with whole_file(path) as scratch:
                scratch.write_text(text, encoding="utf-8")
        yield path, is_new


def _values(folder: Path, options: Options, warn: Callable[[str], None]) -> dict[str, object]:
    """What the templates are filled with, each checked to be safe there."""
    secrets: dict[str, str] = {}
    for cluster in options.clusters:
        if safe_name(cluster) != cluster:
            raise InputError(
                f"--cluster {cluster!r}: use lower-case letters, digits and single . _ or -, "
                "and give the kubeconfig context that name"
            )
        suffix = re.sub(r"[.-]", "_", cluster.upper())  # as Gitea's workflows spell it
        if (other := secrets.setdefault(suffix, cluster)) != cluster and options.forge == "gitea":
            raise InputError(
                f"--cluster {cluster!r}: would share the secret APPLIER_KUBECONFIG_{suffix} "
                f"with {other!r}; rename one"
            )
    branch = options.branch or _default_branch(folder)
    if not _PLAIN_PATH.fullmatch(branch):
        raise InputError(f"--branch {branch!r}: use letters, digits and . _ - or /")
    if options.split_label is not None and not re.fullmatch(LABEL_KEY, options.split_label):
        raise InputError(f"--split {options.split_label!r}: give a label's key, such as team")
    if scheduler := options.scheduler_config:
        if not _PLAIN_PATH.fullmatch(scheduler.as_posix()):
            raise InputError(
                f"--scheduler-config {str(scheduler)!r}: give a ready name, or a path "
                f"within {folder} of letters, digits and . _ - or /"
            )
        load_scheduler_config(file_or_ready(scheduler, "schedulers", folder), warn)
    return vars(options) | {
        "source": _source(options.source, warn),
        "clusters": list(dict.fromkeys(options.clusters)),
        "secret_suffix": next(iter(secrets)),
        "branch": branch,
        "scheduler_config": scheduler.as_posix() if scheduler else "",
        "schedulers": list(ready_files("schedulers")),
        "mark": _MARK,
        "ci_file": _place(folder, ".gitlab-ci.yml"),
    }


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
            for job in ("propose", "drain", "verify", "apply")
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


def _source(given: str | None, warn: Callable[[str], None]) -> str:
    if given:
        if (url := _git_url(given)).startswith("file:"):
            warn(f"--source {url} is on this machine, so only a runner here can install from it")
        return url
    if _SOURCE.fullmatch(url := _installed_from()) and not url.startswith("file:"):
        return url
    warn(
        "no --source, and this copy came from no git server that a runner could reach: "
        f"replace {PLACEHOLDER_SOURCE} in the workflows with resettle's git URL"
    )
    return PLACEHOLDER_SOURCE


def _git_url(source: str) -> str:
    """`source` as pip takes it after `git+`."""
    url = source.removeprefix("git+")
    if url.startswith("/"):
        url = f"file://{url}"
    elif scp := re.fullmatch(r"([\w.-]+@[\w.-]+):(.+)", url):
        url = f"ssh://{scp[1]}/{scp[2]}"
    if not _SOURCE.fullmatch(url):
        raise InputError(
            f"--source {redact(source)!r}: give a git URL without credentials, such as "
            f"{PLACEHOLDER_SOURCE}@v0.1.0"
        )
    return url


def _installed_from() -> str:
    """The URL and commit that pip installed this copy from, if it was a git repository."""
    try:
        record = importlib.metadata.distribution("resettle").read_text("direct_url.json")
        origin = json.loads(record or "{}")
        return f"{origin['url']}@{origin['vcs_info']['commit_id']}"
    except (importlib.metadata.PackageNotFoundError, KeyError):
        return ""


def _default_branch(folder: Path) -> str:
    return (Git(folder).default_branch() if (folder / ".git").exists() else None) or "main"
