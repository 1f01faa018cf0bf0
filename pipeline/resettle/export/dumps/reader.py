"""Files, folders, archives and standard input, to one Capture."""

import gzip
import io
import lzma
import os
import re
import sys
import tarfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePath, PurePosixPath
from typing import Any

from resettle.errors import InputError
from resettle.export.capture import Capture
from resettle.export.dumps import framing, sniffing
from resettle.export.dumps.archives import members_of
from resettle.export.dumps.documents import Documents, KindlessError
from resettle.export.dumps.encoding import peek, unpacked, utf8_blocks
from resettle.export.dumps.framing import TRUNCATED, DumpError
from resettle.export.dumps.layout import Layout
from resettle.export.dumps.noise import PODS_FAILED, from_first_data, without_noise
from resettle.export.dumps.split_json import split_json
from resettle.export.dumps.split_yaml import split_yaml
from resettle.export.kinds import BY_NAME, KINDS, Kind

Warn = Callable[[str], None]

STDIN = Path("-")
GOOD_DUMP = "kubectl get {} --all-namespaces -o json > cluster.json".format(
    ",".join(kind.resource for kind in KINDS if not kind.is_custom)
)
_NO_OBJECTS = "skipped, as it holds no Kubernetes objects of a known kind"
_NOT_OPENED = "not opened; if it holds Kubernetes objects, give it to --from by itself"
# Up to 1.13, `cluster-info dump` printed kubectl's internal types, whose fields are not the API's.
_INTERNAL_LIST = re.compile(rb'\{(\s*"\w+": *"[^"]*",)*\s*"Items":')
_OPENSHIFT_FOLDERS = {"cluster-scoped-resources", "insights-operator"}
_TOO_EMPTY = "nodes will seem emptier than they are"


def read_dumps(paths: Sequence[Path], warn: Warn) -> Capture:
    """Each path is a file, a folder, an archive, or `-` for standard input."""
    reader = _Reader()
    try:
        for path in dict.fromkeys(paths):
            reader.read(path)
    finally:
        for remark, names in reader.remarks.items():
            others = f"; the same goes for {len(names) - 1:,} more" if names[1:] else ""
            warn(f"{names[0]}: {remark}{others}")
    capture = reader.capture
    source = ", ".join(map(_name, paths[:3])) + (" and the others" if paths[3:] else "")
    if not capture.count("Node"):
        raise _refusal(source, "there are no nodes in it, so no pod can be placed")
    if "Pod" not in capture.kinds:
        raise _refusal(source, "there are no pods in it")
    namespaces = {pod.namespace for pod in capture.pods()}
    if reader.is_openshift:
        capture.lacks_pods = True
        warn(f"{source}: must-gather and Insights collect only some pods, so {_TOO_EMPTY}")
    elif len(namespaces) == 1 and "Namespace" not in capture.kinds:
        warn(
            f"{source}: every pod is in the namespace {min(namespaces)}; if the dump was made "
            f"without --all-namespaces, {_TOO_EMPTY}"
        )
    return capture


class _Reader:
    def __init__(self) -> None:
        self.capture = Capture()
        self.remarks: dict[str, list[str]] = defaultdict(list)  # the files of which each is true
        self.is_openshift = False
        self._documents = Documents(self.capture)
        self._size = 0  # of the file or archive, unpacked

    def read(self, path: Path) -> None:
        is_folder = path != STDIN and path.is_dir()
        for file in _files_under(path) if is_folder else [path]:
            name, self._size = _name(file), 0
            top = path.absolute() if is_folder else path.absolute().parent
            within = file.absolute().relative_to(top.parent)
            if not is_folder:
                with _refusing(name), _opened(file) as packed:
                    self._read_named(unpacked(packed), name, Layout(within))
            else:
                self._come_upon(within, name, partial(file.open, "rb") if file.is_file() else None)

    def _read_named(self, stream: Any, name: str, layout: Layout) -> None:
        warn = partial(self._remark, name)
        if (members := members_of(stream)) is None:
            self._parse(without_noise(self._blocks(stream), warn), layout, warn)
        stated = 0
        for count, (member, size, open_it) in enumerate(members or (), 1):
            stated += size
            _require_within_limit(max(stated, self._size))
            if count > framing.MAX_FILES:
                raise DumpError(f"it holds more than the limit of {framing.MAX_FILES:,} files")
            within = PurePosixPath(member.replace("\\", "/"))
            inner = f"{name}: {member if member.isprintable() else ascii(member)}"
            if not member.endswith("/"):
                self._come_upon(within, inner, open_it)

    def _remark(self, name: str, remark: str, missing: Kind | None = None) -> None:
        """`missing`: the kind of which objects were lost."""
        self.remarks[remark].append(name)
        self.capture.lacks_pods |= missing is BY_NAME["Pod"] or bool(PODS_FAILED.search(remark))

    def _come_upon(self, path: PurePath, name: str, open_it: Callable[[], Any] | None) -> None:
        """A file of a folder or an archive. A link cannot be opened."""
        self.is_openshift |= not _OPENSHIFT_FOLDERS.isdisjoint(path.parts)
        layout = Layout(path)
        if layout.is_data and open_it:
            with _refusing(name), open_it() as packed:
                self._read_found(packed, name, layout)
        elif layout.may_hold_data or not open_it:
            self._remark(name, _NOT_OPENED, layout.kind)

    def _read_found(self, packed: Any, name: str, layout: Layout) -> None:
        """A bundle holds much else. A fault counts only in a file of a kind that is needed."""
        start, remarks, taken = b"", list[str](), self._documents.taken
        try:
            blocks = without_noise(self._blocks(unpacked(packed)), remarks.append)
            start, blocks = peek(blocks, sniffing.SNIFFED_BYTES)
            if not start.strip():
                self._remark(name, "skipped, as it is empty", layout.kind)
            elif kind := layout.failed_kind:
                self._remark(name, f"the collector failed, so {kind.plural} may be missing", kind)
            elif sniffing.is_worth_reading(start, layout):
                self._parse(blocks, layout, remarks.append)
            elif not sniffing.names_a_kind(start):
                remarks.append(_NO_OBJECTS)
        except DumpError as error:
            is_kindless = isinstance(error, KindlessError)
            is_needed = not start or (not is_kindless and sniffing.is_needed(start, layout))
            if is_needed or self._documents.taken > taken or self._size > framing.MAX_DUMP_BYTES:
                raise
            remarks = [_NO_OBJECTS]
        for remark in remarks:
            self._remark(name, remark)

    def _blocks(self, stream: Any) -> Iterator[bytes]:
        for block in utf8_blocks(stream):
            self._size += len(block)
            _require_within_limit(self._size)
            yield block

    def _parse(self, blocks: Iterator[bytes], layout: Layout, warn: Warn) -> None:
        start, blocks = from_first_data(blocks, warn)
        if not start:
            raise DumpError("it holds no data")
        if _INTERNAL_LIST.match(start):
            raise DumpError(
                "this is how kubectl 1.13 or older dumps a cluster, with fields that are not "
                "the API's; use a newer kubectl"
            )
        is_json = re.match(rb'\{\s*["}]|\[\s*(\{\s*["}]|\])|[{\[\s]*\Z', start)
        self._documents.read(split_json(blocks) if is_json else split_yaml(blocks, warn), layout)


def _require_within_limit(size: int) -> None:
    if size > framing.MAX_DUMP_BYTES:
        raise DumpError(f"it is larger than the limit of {framing.MAX_DUMP_BYTES >> 30} GiB")


def _name(path: Path) -> str:
    return "standard input" if path == STDIN else str(path)


def _opened(path: Path) -> Any:
    stdin: Any = sys.stdin.buffer
    return io.BufferedReader(stdin) if path == STDIN else path.open("rb")


def _refusal(source: str, cause: object) -> InputError:
    return InputError(f"{source}: {cause}\nMake a good dump with:\n  {GOOD_DUMP}")


@contextmanager
def _refusing(name: str) -> Iterator[None]:
    try:
        yield
    except DumpError as error:
        raise _refusal(name, error) from error
    except EOFError as error:
        raise _refusal(name, f"{TRUNCATED}: its packed data ends early") from error
    except tarfile.TarError as error:
        raise _refusal(name, f"{TRUNCATED}, or its tar data is damaged ({error})") from error
    except (gzip.BadGzipFile, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise _refusal(name, f"its packed data is damaged ({error})") from error
    except (OSError, NotImplementedError) as error:  # the latter for a zip method
        raise InputError(
            f"{name}: cannot read: {getattr(error, 'strerror', 0) or error}"
        ) from error


def _files_under(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot read: {error.strerror}") from error

    for parent, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(files))
        yield from filter(Path.is_symlink, (Path(parent, name) for name in folders))
