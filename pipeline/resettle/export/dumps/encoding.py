"""From a file's bytes to blocks of UTF-8, whatever packed or encoded it."""

import codecs
import zlib
from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO

from resettle.export.dumps import framing
from resettle.export.dumps.framing import TRUNCATED, DumpError

BLOCK_BYTES = 2**20
_GZIP = b"\x1f\x8b"
_OTHER_PACKING = {
    b"PK\x03\x04": "a zip archive",
    b"BZh9": "packed with bzip2",
    b"\xfd7zXZ": "packed with xz",
    b"\x28\xb5\x2f\xfd": "packed with zstd",
}
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def utf8_blocks(stream: BinaryIO) -> Iterator[bytes]:
    start, blocks = peek(iter(lambda: stream.read(BLOCK_BYTES), b""), 512)
    if start.startswith(_GZIP):
        start, blocks = peek(_unpacked(blocks), 512)
    if start[257:262] == b"ustar":
        raise DumpError("this is a tar archive; unpack it and give the folder")
    for magic, what in _OTHER_PACKING.items():
        if start.startswith(magic):
            raise DumpError(f"this is {what}; unpack it first")
    if encoding := _wide_encoding(start):
        blocks = _transcoded(blocks, encoding)
    size = 0
    for block in blocks:
        size += len(block)
        if size > framing.MAX_DUMP_BYTES:
            raise DumpError(f"it is larger than the limit of {framing.MAX_DUMP_BYTES >> 30} GiB")
        yield block


def peek(blocks: Iterator[bytes], size: int) -> tuple[bytes, Iterator[bytes]]:
    """At least the first `size` bytes if there are that many, and all the blocks again."""
    start = b""
    for block in blocks:
        start += block
        if len(start) >= size:
            break
    return start, chain([start], blocks)


def _unpacked(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Reads any number of gzip members, a bounded block at a time."""
    member = zlib.decompressobj(wbits=31)
    try:
        for packed in blocks:
            while packed:
                if member.eof:
                    member = zlib.decompressobj(wbits=31)
                yield member.decompress(packed, BLOCK_BYTES)
                packed = member.unused_data if member.eof else member.unconsumed_tail
        yield member.flush()
    except zlib.error as error:
        raise DumpError(f"its gzip data is damaged ({error})") from error
    if not member.eof:
        raise DumpError(f"{TRUNCATED}: its gzip data ends early")


def _wide_encoding(start: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    zeros = "".join("x" if byte else "0" for byte in start[:4])
    return {"x0x0": "utf-16-le", "0x0x": "utf-16-be"}.get(zeros)


def _transcoded(blocks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    try:
        for text in codecs.iterdecode(blocks, encoding):
            yield text.encode()
    except UnicodeError as error:
        raise DumpError(f"it starts as {encoding.upper()} but is damaged or truncated") from error
