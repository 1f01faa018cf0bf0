"""Files, folders and standard input, to one Capture."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import BinaryIO

from resettle.errors import InputError
from resettle.export.capture import Capture
from resettle.export.dumps.documents import Documents
from resettle.export.dumps.encoding import peek, utf8_blocks
from resettle.export.dumps.framing import DumpError
from resettle.export.dumps.noise import from_first_data, without_noise
from resettle.export.dumps.split_json import split_json
from resettle.export.dumps.split_yaml import split_yaml
from resettle.export.kinds import KINDS

Warn = Callable[[str], None]

STDIN = Path("-")
GOOD_DUMP = "kubectl get {} --all-namespaces -o json > cluster.json".format(
    ",".join(kind.resource for kind in KINDS if not kind.is_custom)
)
_DATA_FILE = re.compile(r".*\.(json|jsonl|ndjson|yaml|yml)(\.gz)?", re.IGNORECASE | re.DOTALL)
_SIGN_OF_OBJECTS = re.compile(rb"apiVersion|\bitems[\"']?\s*:|\bmetadata[\"']?\s*:")
_SNIFFED_BYTES = 2**16


def read_dumps(paths: Sequence[Path], warn: Warn) -> Capture:
    """Each path is a file, a folder, or `-` for standard input."""
    capture = Capture()
    documents = Documents(capture)
    for path in paths:
        is_folder = path != STDIN and path.is_dir()
        for file in _files_under(path) if is_folder else [path]:
            _read_file(file, documents, warn, is_named=not is_folder)
    source = ", ".join(map(_name, paths[:3])) + (" and the others" if paths[3:] else "")
    if not capture.count("Node"):
        raise _refusal(source, "there are no nodes in it, so no pod can be placed")
    if "Pod" not in capture.kinds:
        raise _refusal(source, "there are no pods in it")
    namespaces = {pod.namespace for pod in capture.pods()}
    if len(namespaces) == 1 and "Namespace" not in capture.kinds:
        warn(
            f"{source}: every pod is in the namespace {min(namespaces)}; if the dump was made "
            "without --all-namespaces, nodes will seem emptier than they are"
        )
    return capture


def _name(path: Path) -> str:
    return "standard input" if path == STDIN else str(path)


def _refusal(source: str, cause: object) -> InputError:
    return InputError(f"{source}: {cause}\nMake a good dump with:\n  {GOOD_DUMP}")


def _files_under(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot read: {error.strerror}") from error

    for parent, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(files):
            if _DATA_FILE.fullmatch(name) and not name.startswith("."):
                yield Path(parent, name)


def _read_file(path: Path, documents: Documents, warn: Warn, is_named: bool) -> None:
    name = _name(path)
    try:
        with nullcontext(sys.stdin.buffer) if path == STDIN else path.open("rb") as stream:
            _read_stream(stream, documents, lambda text: warn(f"{name}: {text}"), is_named)
    except OSError as error:
        raise InputError(f"{name}: cannot read: {error.strerror or error}") from error
    except DumpError as error:
        raise _refusal(name, error) from error


def _read_stream(stream: BinaryIO, documents: Documents, warn: Warn, is_named: bool) -> None:
    """A file that was only found in a folder may hold something else, as in a must-gather."""
    start, blocks = peek(without_noise(utf8_blocks(stream), warn), _SNIFFED_BYTES)
    is_named = is_named or start.lstrip().startswith(b"NAME")
    if not is_named and not _SIGN_OF_OBJECTS.search(start):
        warn(f"skipped, as it {'holds no Kubernetes objects' if start.strip() else 'is empty'}")
        return
    start, blocks = from_first_data(blocks, warn)
    if not start:
        raise DumpError("it holds no data")
    is_json = re.match(rb'\{\s*["}]|\[\s*(\{\s*["}]|\])|[{\[\s]*\Z', start)
    documents.read(split_json(blocks) if is_json else split_yaml(blocks, warn))
