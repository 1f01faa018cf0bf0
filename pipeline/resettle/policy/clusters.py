"""A cluster's own policy: `policy.d/NAME.yaml`, beside the `policy.yaml` that it extends."""

import os
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from resettle.errors import InputError
from resettle.policy.loading import wrappers
from resettle.policy.model import Policy
from resettle.policy.ready import named_file
from resettle.policy.syntax.value import Warn, documents

Load = Callable[[Path, Warn], Policy]


def own_policies(shared: Path, load: Load, warn: Warn) -> dict[str, Callable[[], Policy]]:
    """By the cluster's name. Each is read when it is needed, so that a slip stops only its own."""
    files: dict[str, Path] = {}
    folder = shared.with_suffix(".d")
    for file in sorted((*folder.glob("[!.]*.yaml"), *folder.glob("[!.]*.yml"))):
        if (first := files.setdefault(file.stem, file)) != file:
            raise InputError(f"{file}: {first} is for the same cluster; keep one")
    return {name: cache(partial(_own, file, shared, load, warn)) for name, file in files.items()}


def _own(file: Path, shared: Path, load: Load, warn: Warn) -> Policy:
    def warn_if_new(text: str) -> None:
        if not text.startswith(str(file.parent / ".." / shared.name)):
            warn(text)

    policy = load(file, warn_if_new)
    if not _extends(file, shared):
        raise InputError(
            f"{file}: must build on the shared policy, whose protections it would lose; "
            f"set resettle.extends to ../{shared.name}"
        )
    return policy


def _extends(file: Path, base: Path) -> bool:
    found = wrappers.find_policies(documents(file, lambda _: None))
    if not (found and found[0].extends):
        return False
    parent = named_file(found[0].extends)
    return os.path.realpath(parent) == os.path.realpath(base) or _extends(parent, base)
