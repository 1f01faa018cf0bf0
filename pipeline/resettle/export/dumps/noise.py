"""Blanking the lines that kubectl and shells leave around the data. Line numbers are kept."""

import re
from collections.abc import Callable, Iterator
from itertools import chain

from resettle.export.dumps.encoding import peek
from resettle.export.dumps.framing import TRUNCATED, DumpError

_LONGEST_LINE = 2**16
_PREAMBLE_BYTES = 2**18

# No line of JSON, and none of kubectl's YAML, begins with one of these.
_NOISE = re.compile(
    rb"\n(?![ \n])(?:\xef\xbb\xbf|(?:"
    rb"(?P<logs>==== START logs for )|(?P<failure>Error from server|error: |Unable to connect)"
    rb"|Warning: |WARNING: |[IWEF]\d{4} \d\d:\d\d:\d\d|No resources found|Cluster info dumped|```"
    rb")[^\n]*)"
)
PODS_FAILED = re.compile(r"^kubectl failed.*\bpods\b(?!\.metrics)")  # in a warning
_END_OF_LOGS = re.compile(rb"==== END logs for [^\n]*")
_DATA = re.compile(
    rb"^(?:[ \t]*(?:\{|\[\s*[{\]])|---|%YAML|- +[\"'\w]+:(?: |\r?$)"
    rb"| *[\"']?(?:apiVersion|kind|items|metadata|spec)[\"']? *:)",
    re.MULTILINE,
)
_NOT_DATA = (
    (rb"^(?:NAME|NAMESPACE) +[A-Z]", "this is kubectl's table output, which lacks most fields"),
    (rb"^Name: +\S", "this is the output of `kubectl describe`, which is not meant for programs"),
    (rb"\Ak8s\x00", "this is protobuf"),
)


def without_noise(blocks: Iterator[bytes], warn: Callable[[str], None]) -> Iterator[bytes]:
    """Drops byte order marks, kubectl's messages, and the logs in a `cluster-info dump`."""
    in_logs = False
    for text in _whole_lines(blocks):
        kept, position = [], 0
        while match := (_END_OF_LOGS if in_logs else _NOISE).search(text, position):
            if in_logs:
                kept.append(b"\n" * text.count(b"\n", position, match.start()))
                in_logs = False
            else:
                kept.append(text[position : match.start() + 1])
                in_logs = match["logs"] is not None
                if match["failure"]:
                    said = match[0].decode(errors="replace").strip()[:300]
                    warn(f"kubectl failed while writing it, so objects may be missing: {said}")
            position = match.end()
        kept.append(b"\n" * text.count(b"\n", position) if in_logs else text[position:])
        yield b"".join(kept)
    if in_logs:
        raise DumpError(f"{TRUNCATED}: it ends inside a container's logs")


def _whole_lines(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Blocks that end just before a line break, but within very long lines.

    Every line follows a line break, the first too. `from_first_data` takes that one away.
    """
    rest = b"\n"
    for block in blocks:
        text = rest + block
        cut = text.rfind(b"\n", -_LONGEST_LINE)
        cut = len(text) if cut < 0 else cut
        rest = text[cut:]
        yield text[:cut]
    yield rest


def from_first_data(
    blocks: Iterator[bytes], warn: Callable[[str], None]
) -> tuple[bytes, Iterator[bytes]]:
    """How the data starts (empty if there is none), and the blocks with what is above it blank."""
    start, blocks = peek(blocks, _PREAMBLE_BYTES)
    next(blocks)
    start = start[1:]
    data = _DATA.search(start)
    above, rest = (start[: data.start()], start[data.start() :]) if data else (start, b"")
    for pattern, cause in _NOT_DATA:
        if found := re.search(pattern, above, re.MULTILINE):
            raise DumpError(cause, above.count(b"\n", 0, found.start()) + 1)
    words = re.sub(rb"(?m)^\s*#.*", b"", above).strip()
    if not data and (words or len(start) >= _PREAMBLE_BYTES - 1):
        raise DumpError("it holds neither the JSON nor the YAML of Kubernetes objects")
    if words and not re.match(rb"[a-z]\w*:\s", words):
        warn(f"skipped the text above line {len(above.splitlines()) + 1}, where the data starts")
    elif words:
        above, rest = b"", start  # YAML whose keys come in an unusual order
    return rest.lstrip(), chain([b"\n" * above.count(b"\n") + rest], blocks)
