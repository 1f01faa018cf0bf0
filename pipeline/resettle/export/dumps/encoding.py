"""From a file's bytes to blocks of UTF-8, whatever packed or encoded it."""

import bz2
import codecs
import gzip
import io
import json
import lzma
from collections.abc import Iterator
from itertools import chain
from typing import Any

import pyarrow as pa

from resettle.export.dumps.framing import DumpError

BLOCK_BYTES = 2**20


def unpacked(stream: Any) -> Any:
    """Takes and gives a buffered binary file. Streams that were concatenated are read as one."""
    start = stream.peek(8)
    if start.startswith(b"\x28\xb5\x2f\xfd"):
        return io.BufferedReader(pa.CompressedInputStream(stream, "zstd"))
    if start.startswith((b"\xfd7zXZ", b"BZh")):
        opened: Any = (bz2.BZ2File if start.startswith(b"BZh") else lzma.LZMAFile)(stream)
        opened._buffer.raw._trailing_error = ()  # or it drops what follows the last good stream
        return opened
    return gzip.open(stream) if start.startswith(b"\x1f\x8b") else stream


def utf8_blocks(stream: Any) -> Iterator[bytes]:
    """A stray byte is passed on as it is."""
    encoding = json.detect_encoding(stream.peek(4))
    blocks = iter(lambda: stream.read(BLOCK_BYTES), b"")
    try:
        for text in codecs.iterdecode(blocks, encoding, "surrogateescape"):
            yield text.encode(errors="surrogateescape")
    except UnicodeError as error:
        raise DumpError(f"it starts as {encoding.upper()} but is damaged or truncated") from error


def peek(blocks: Iterator[bytes], size: int) -> tuple[bytes, Iterator[bytes]]:
    """At least the first `size` bytes if there are that many, and all the blocks again."""
    start = b""
    for block in blocks:
        start += block
        if len(start) >= size:
            break
    return start, chain([start], blocks)
