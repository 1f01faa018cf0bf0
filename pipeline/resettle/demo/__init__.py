"""The example clusters of `resettle demo` and of the guides."""

from pathlib import Path

import jinja2

from resettle.errors import InputError
from resettle.files import whole_file

_EXAMPLES = ("example-cluster.yaml", "two-pools.yaml", "autoscaled.yaml")


def write_examples(folder: Path) -> Path:
    """Write the clusters into `folder` as kubectl would dump them, and return the demo's own."""
    if folder.is_file():
        raise InputError(f"{folder}: is a file; choose a folder with --out")
    loader = jinja2.PackageLoader(__name__, ".")
    templates = jinja2.Environment(loader=loader, trim_blocks=True, lstrip_blocks=True)
    for name in _EXAMPLES:
        with whole_file(folder / name) as scratch:
            scratch.write_bytes(templates.get_template(f"{name}.j2").render().encode())
    return folder / _EXAMPLES[0]
