"""Where the data folders that ship with the package are."""

from pathlib import Path

_PACKAGE = Path(__file__).parent


def shipped(folder: str) -> Path:
    """A top-level folder such as `queries`: inside an installed wheel, else in the checkout."""
    packaged = _PACKAGE / "_shipped" / folder
    return packaged if packaged.is_dir() else _PACKAGE.parent.parent / folder
