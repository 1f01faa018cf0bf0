"""Which plans a pull request touches."""

from pathlib import Path

from resettle.errors import InputError
from resettle.propose import layout, unattended
from resettle.propose.git import Git, GitError


def changed_plans(repo: Path, base: str) -> list[Path]:
    """The plan folders that HEAD has changed since it left `base`, except those it deleted."""
    git = Git(repo)
    return _folders(git, _paths(git, base))


def plans_to_verify(repo: Path, base: str, branch: str | None) -> list[Path]:
    """The same, but a change that could merge without approval must hold its plan alone."""
    git = Git(repo)
    paths = _paths(git, base)
    folders = _folders(git, paths)
    slots = [folder.name for folder in folders]
    for tree in map(layout.folder_of, slots):
        if git.object_at("HEAD", tree):
            git.plain_files(f"HEAD:{tree}")  # as the applier will ask, once it is merged
    if branch and branch.startswith(layout.BRANCH_PREFIX):
        slots.append(branch.removeprefix(layout.BRANCH_PREFIX))
    for slot in filter(layout.is_auto, slots):
        unattended.require_alone(slot, paths)
    return folders


def _paths(git: Git, base: str) -> list[str]:
    try:
        return git.changed_paths(base)
    except GitError as error:
        raise InputError(
            f"{git.folder}: cannot compare with {base}; is its history there? {error}"
        ) from None


def _folders(git: Git, paths: list[str]) -> list[Path]:
    steps = [path.split("/") for path in paths]
    slots = {one[1] for one in steps if one[0] == layout.PLANS and one[2:]}
    return sorted(filter(Path.is_dir, (git.folder / layout.folder_of(slot) for slot in slots)))
