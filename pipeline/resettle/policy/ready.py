"""The policies and scheduler configurations that ship with resettle, by name."""

import os
from pathlib import Path

from resettle.errors import InputError
from resettle.policy.syntax.types import Text
from resettle.policy.syntax.value import Value
from resettle.shipped import shipped


def file_or_ready(given: Path, shelf: str = "", folder: Path = Path()) -> Path:
    """The file `given` in `folder`, or else the one of that name in `policies/<shelf>`."""
    path = folder / given
    # Unlike Path's, these tests never raise: the read that follows names the cause.
    if os.path.isfile(path):  # noqa: PTH113
        return path
    ready = ready_files(shelf)
    if str(given) in ready:
        return ready[str(given)]
    if str(given) == given.stem and not os.path.exists(path):  # noqa: PTH110
        raise InputError(f"{path}: no such file, and not one of the ready {', '.join(ready)}")
    return path


def named_file(value: Value, shelf: str = "") -> Path:
    """The file that `value` names: beside the one that it stands in, or a ready one."""
    name, folder = Text().read(value), value.source.folder
    try:
        if folder is not None:
            return file_or_ready(Path(name), shelf, folder)
        if name not in ready_files(shelf):
            raise InputError("this policy has no folder, so it cannot name a file")
    except (InputError, ValueError) as error:
        raise value.error(str(error)) from error
    return ready_files(shelf)[name]


class _PolicyName(Text):
    """Reads as a ready policy's name, or as an absolute path."""

    def read(self, value: Value) -> str:
        name, path = super().read(value), named_file(value)
        if not os.path.isfile(path):  # noqa: PTH113
            raise value.error(f"{path}: no such file")
        return name if path == ready_files().get(name) else str(path.absolute())


POLICY_NAME = _PolicyName()


def ready_files(shelf: str = "") -> dict[str, Path]:
    return {file.stem: file for file in sorted((shipped("policies") / shelf).glob("*.yaml"))}
