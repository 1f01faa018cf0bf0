"""The example cluster of `resettle demo`."""

from pathlib import Path

import jinja2

from resettle.errors import InputError
from resettle.files import whole_file


def write_example(folder: Path) -> Path:
    """Write the cluster into `folder` as kubectl would dump it, and return the file."""
    source = Path(__file__).with_name("cluster.yaml.j2").read_text(encoding="utf-8")
    text = jinja2.Template(source, trim_blocks=True, lstrip_blocks=True).render().encode()
    file = folder / "example-cluster.yaml"
    if folder.is_file():
        raise InputError(f"{folder}: is a file; choose a folder with --out")
    with whole_file(file) as scratch:
        scratch.write_bytes(text)
    return file
