"""Which plans a pull request touches."""

from pathlib import Path

from resettle.errors import InputError
from resettle.propose.git import Git, GitError
from resettle.propose.layout import PLANS


def changed_plans(repo: Path, base: str) -> list[Path]:
    """The plan folders that HEAD has changed since it left `base`, except those it deleted."""
    git = Git(repo)
    try:
        paths = [Path(path) for path in git.changed_paths(base)]
    except GitError as error:
        raise InputError(
            f"{repo}: cannot compare with {base}; is its history there? {error}"
        ) from None
    folders = {
        git.folder / PLANS / path.parts[1]
        for path in paths
        if path.parts[0] == PLANS and path.parts[2:]
    }
    return sorted(folder for folder in folders if folder.is_dir())
