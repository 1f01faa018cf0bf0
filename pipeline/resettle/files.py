"""Writing files and folders so that they appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from resettle.errors import InputError, ResettleError


def _beside(target: Path) -> Path:
    return target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")


@contextmanager
def whole_file(target: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `target` once the block has succeeded."""
    scratch = _beside(target.absolute())
    try:
        scratch.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        with scratch.open("rb") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
    except OSError as error:
        raise ResettleError(f"{target}: cannot write: {error.strerror or error}") from error
    finally:
        if scratch.exists():
            scratch.unlink()


def require_replaceable(target: Path, what: str, is_ours: Callable[[Path], bool]) -> None:
    """Refuse a target that is neither absent, an empty folder, nor an earlier `what`."""
    if target.exists() and not (target.is_dir() and (not any(target.iterdir()) or is_ours(target))):
        raise InputError(
            f"{target}: exists and holds something other than a {what}; choose another path"
        )


@contextmanager
def whole_folder(target: Path, what: str, is_ours: Callable[[Path], bool]) -> Iterator[Path]:
    """Yield a scratch folder that replaces `target` once the block has succeeded."""
    require_replaceable(target, what, is_ours)
    resolved = target.resolve()
    scratch, old = _beside(resolved), _beside(resolved)
    try:
        scratch.mkdir(parents=True)
        yield scratch
        if resolved.exists():
            resolved.rename(old)
        scratch.rename(resolved)
    except OSError as error:
        raise ResettleError(f"{target}: cannot write: {error.strerror or error}") from error
    finally:
        if old.exists() and not resolved.exists():
            old.rename(resolved)
        shutil.rmtree(scratch, ignore_errors=True)
        shutil.rmtree(old, ignore_errors=True)
