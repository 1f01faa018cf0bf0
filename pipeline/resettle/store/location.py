"""Where a store is, and the few file operations that a disk and S3 have in common."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from resettle.errors import InputError, ResettleError
from resettle.files import whole_file
from resettle.urls import may_hold_credentials

FORMAT_VERSION = 1
MARKER = "_resettle_store.json"  # Spark and Hive pass over names that start with _ or a dot


@dataclass(frozen=True)
class Store:
    """The methods take and give paths below `root`."""

    location: str  # as the user wrote it
    filesystem: fs.FileSystem
    root: str

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, fs.LocalFileSystem)

    def path(self, relative: str) -> str:
        return f"{self.root}/{relative}".rstrip("/")

    def address(self, relative: str) -> str:
        """The path as the user would write it."""
        return f"{self.location.rstrip('/')}/{relative}".rstrip("/")

    @contextmanager
    def _trying(self, verb: str, relative: str) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            raise ResettleError(f"{self.address(relative)}: cannot {verb}: {error}") from error

    def entries(self, folder: str = "", recursive: bool = False) -> list[fs.FileInfo]:
        selector = fs.FileSelector(self.path(folder), allow_not_found=True, recursive=recursive)
        with self._trying("list", folder):
            return list(self.filesystem.get_file_info(selector))

    def files(self, folder: str) -> dict[str, fs.FileInfo]:
        """Every file below the folder."""
        found = self.entries(folder, recursive=True)
        return {each.path[len(self.root) + 1 :]: each for each in found if each.is_file}

    def has(self, relative: str) -> bool:
        with self._trying("read", relative):
            return bool(self.filesystem.get_file_info(self.path(relative)).is_file)

    def get(self, relative: str) -> pa.Buffer:
        with self._trying("read", relative):
            with self.filesystem.open_input_file(self.path(relative)) as file:
                content = file.read_buffer()
            return content

    def put(self, relative: str, content: bytes | pa.Buffer) -> None:
        """The file appears whole or not at all: by a rename on a disk, and by nature in S3."""
        if self.is_local:
            with whole_file(Path(self.path(relative))) as scratch:
                scratch.write_bytes(content)
            return
        path = self.path(relative)
        with self._trying("write", relative), self.filesystem.open_output_stream(path) as file:
            file.write(content)

    def remove(self, relative: str) -> None:
        """Remove a file if it is there, and its folder if that is then empty."""
        folder = relative.rpartition("/")[0]
        with self._trying("remove", relative), suppress(FileNotFoundError, NotADirectoryError):
            self.filesystem.delete_file(self.path(relative))
            if self.is_local:
                with suppress(OSError):
                    Path(self.path(folder)).rmdir()
            elif not self.entries(folder):
                self.filesystem.delete_dir(self.path(folder))

    def create(self) -> None:
        if not self.has(MARKER):
            self.put(MARKER, json.dumps({"format_version": FORMAT_VERSION}).encode() + b"\n")


def is_store(location: str) -> bool:
    """Whether the location is to be read as a store rather than as a snapshot."""
    return "://" in location or os.path.isfile(Path(location, MARKER))  # noqa: PTH113 (no raise)


def open_store(location: str, must_exist: bool = False) -> Store:
    """An existing store or, unless it `must_exist`, an empty place for a new one."""
    store = _in_s3(location) if "://" in location else _on_disk(location)
    # The marker is the first thing written, so look for it last: another writer may be ahead.
    is_empty = all(entry.base_name.startswith((".", "lost+found")) for entry in store.entries())
    if store.has(MARKER):
        _check_version(store)
    elif must_exist:
        raise InputError(
            f"{location}: is not a store; make one with `resettle export --store STORE`"
        )
    elif not is_empty:
        raise InputError(f"{location}: holds something other than a store; choose another path")
    return store


def _check_version(store: Store) -> None:
    try:
        version = json.loads(store.get(MARKER).to_pybytes())["format_version"]
        is_newer = version > FORMAT_VERSION
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{store.address(MARKER)}: is damaged ({error})") from error
    if is_newer:
        raise InputError(
            f"{store.location}: store format {version} is newer than this resettle reads "
            f"({FORMAT_VERSION}); upgrade resettle"
        )


def _on_disk(location: str) -> Store:
    if not location or os.path.isfile(location):  # noqa: PTH113 (no raise)
        raise InputError(f"{location or repr('')}: is not a folder, so it cannot be a store")
    return Store(location, fs.LocalFileSystem(), Path(location).resolve().as_posix())


def _in_s3(location: str) -> Store:
    scheme, _, root = location.partition("://")
    if may_hold_credentials(location):
        raise InputError(
            "a store's address takes no credentials or options; set AWS_ACCESS_KEY_ID, "
            "AWS_SECRET_ACCESS_KEY, AWS_REGION and AWS_ENDPOINT_URL instead"
        )
    root = root.rstrip("/")
    if scheme != "s3" or "" in root.split("/"):
        raise InputError(f"{location}: a store is a folder or s3://BUCKET/PREFIX")
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    try:
        if not region:
            region = "us-east-1" if endpoint else fs.resolve_s3_region(root.partition("/")[0])
        filesystem = fs.S3FileSystem(
            endpoint_override=endpoint or None,
            region=region,
            connect_timeout=10,
            request_timeout=60,
            allow_delayed_open=True,  # a small file takes one PUT, not a multipart upload
        )
    except (OSError, pa.ArrowException) as error:
        raise ResettleError(f"{location}: cannot reach the bucket: {error}") from error
    return Store(location, filesystem, root)
