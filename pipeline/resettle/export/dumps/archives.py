"""The files of a tar or zip archive, read in place. Nothing is written, and no link followed."""

import io
import tarfile
import zipfile
from collections.abc import Iterator
from functools import partial
from typing import Any, Self

from resettle.export.dumps import framing
from resettle.export.dumps.framing import TRUNCATED, DumpError

Members = Iterator[tuple[str, int, Any]]  # the name, the size, and what opens it: None for a link


def members_of(stream: Any) -> Members | None:
    """None if the stream, which is already unpacked, is no archive."""
    start = stream.peek(tarfile.BLOCKSIZE)
    if start.startswith(b"PK\x03\x04"):
        return _zip_members(stream)
    return _tar_members(stream) if start[257:263] in (b"ustar\0", b"ustar ") else None


def _zip_members(stream: Any) -> Members:
    if not stream.seekable():
        raise DumpError("a zip archive cannot be read from a pipe; give its path")
    try:
        with zipfile.ZipFile(stream) as archive:
            stream.seek(-22 - len(archive.comment), io.SEEK_END)  # to its last record
            if stream.read(2) != b"PK" or all(each.header_offset for each in archive.infolist()):
                raise DumpError("this is a zip archive joined to another file; give each by itself")
            for each in archive.infolist():
                if each.flag_bits & 1:
                    raise DumpError("this zip archive is encrypted; unpack it first")
                yield each.filename, each.file_size, partial(archive.open, each)
    except zipfile.BadZipFile as error:
        raise DumpError(f"{TRUNCATED}, or its zip data is damaged ({error})") from error


class _Header(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        """tarfile would take a damaged header for padding."""
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if str(error) not in ("end of file header", "empty header"):
                raise tarfile.ReadError(error) from error
            raise


class _Fenced:
    """A stream that is read no further than `fence`. tarfile holds a header whole in memory."""

    def __init__(self, stream: Any) -> None:
        self._stream, self._position, self.fence = stream, 0, framing.MAX_OBJECT_BYTES

    def read(self, size: int) -> Any:
        self._position += size
        if self._position > self.fence:
            raise DumpError(f"a tar header is larger than {framing.MAX_OBJECT_BYTES >> 20} MiB")
        return self._stream.read(size)


def _tar_members(stream: Any) -> Members:
    fenced: Any = _Fenced(stream)
    end = 0  # of the last member
    # The zeros that end an archive are passed over, as another may follow.
    with tarfile.open(fileobj=fenced, mode="r|", tarinfo=_Header, ignore_zeros=True) as archive:
        for each in iter(archive.next, None):
            archive.members.clear()  # type: ignore[attr-defined]  # or it keeps every header
            end, fenced.fence = archive.offset, archive.offset + framing.MAX_OBJECT_BYTES
            if not each.isdir():
                yield (
                    each.name,
                    each.size,
                    partial(archive.extractfile, each) if each.isfile() else None,
                )
        if archive.offset == end:
            raise tarfile.ReadError("it lacks its end")
