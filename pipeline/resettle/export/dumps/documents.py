"""From frames to objects in a Capture: lists are opened, and their items get their kind."""

import zlib
from collections.abc import Iterator
from itertools import islice

import msgspec
from msgspec import Raw, Struct, field

from resettle.export.capture import Capture
from resettle.export.dumps import framing
from resettle.export.dumps.framing import TRUNCATED, DumpError, Frame
from resettle.export.kinds import Kind, find_kind
from resettle.export.objects.base import name_in

_BATCH_ITEMS = 500


class _Header(Struct, gc=False):
    kind: object = None
    api_version: object = field(default=None, name="apiVersion")


class _ListMetadata(Struct):
    next_page: str | None = field(default=None, name="continue")


class _List(Struct):
    metadata: _ListMetadata | None = None
    items: list[Raw] | None = None


class _Status(Struct):
    status: object = None
    message: object = None


_decode_header = msgspec.json.Decoder(_Header).decode


class _Waiting:
    """Items that wait for the kind of their list, which sorted keys put last. Kept compressed."""

    def __init__(self) -> None:
        self._packed: list[bytes] = []
        self._batch: list[Frame] = []

    def add(self, item: Frame) -> None:
        self._batch.append(item)
        if len(self._batch) == _BATCH_ITEMS:
            self._packed.append(zlib.compress(msgspec.msgpack.encode(self._batch), 1))
            self._batch = []

    def __iter__(self) -> Iterator[Frame]:
        for packed in self._packed:
            yield from msgspec.msgpack.decode(zlib.decompress(packed), type=list[Frame])
        yield from self._batch


class Documents:
    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        self._objects = 0

    def read(self, frames: Iterator[Frame]) -> None:
        try:
            self._read(frames)
        except DumpError as fault:
            raise _truncation(frames) or fault from None

    def _read(self, frames: Iterator[Frame]) -> None:
        listed, waiting = ("", ""), _Waiting()
        for frame in frames:
            own = _header(frame)
            if frame.part == "head":
                listed = own
            elif frame.part == "whole":
                if not own[0] and _is_object(frame):
                    raise DumpError("this object does not say what kind it is", frame.line)
                self._object(frame, own)
                for item in waiting:
                    self._object(item, _item_header(item, own))
                listed, waiting = ("", ""), _Waiting()
            elif own[0]:
                self._object(frame, own)
            elif listed[0]:
                self._object(frame, _item_header(frame, listed))
            else:
                waiting.add(frame)

    def _object(self, frame: Frame, header: tuple[str, str]) -> None:
        name, api_version = header
        self._objects += 1
        if self._objects > framing.MAX_OBJECTS:
            raise DumpError(f"more than the limit of {framing.MAX_OBJECTS:,} objects", frame.line)
        if kind := find_kind(name, api_version):
            self._add(frame, kind)
        elif name.endswith("List"):
            self._list(frame, header)
        elif name == "Table" and api_version.startswith("meta.k8s.io/"):
            raise DumpError("this is the API's table output, which lacks most fields", frame.line)
        elif header == ("Status", "v1"):
            status = msgspec.json.decode(frame.raw, type=_Status)
            if status.status == "Failure":
                raise DumpError(f"this is an error from the server: {status.message}", frame.line)

    def _add(self, frame: Frame, kind: Kind) -> None:
        known_cluster = kind.name == "Namespace" and self._capture.cluster_uid
        try:
            self._capture.add(kind.name, frame.raw)
        except ValueError as error:
            cause = f"the {kind.name} {name_in(frame.raw)} is malformed: {error}"
            raise DumpError(cause, frame.line) from error
        if known_cluster and b"kube-system" in frame.raw:
            alone = Capture()
            alone.add(kind.name, frame.raw)
            if alone.cluster_uid not in (None, known_cluster):
                cause = "kube-system has another UID than before, so these are two clusters"
                raise DumpError(cause, frame.line)

    def _list(self, frame: Frame, header: tuple[str, str]) -> None:
        kind = find_kind(header[0].removesuffix("List"), header[1])
        if kind is None and header[0] != "List":
            return
        try:
            given = msgspec.json.decode(frame.raw, type=_List)
        except ValueError as error:
            raise DumpError(f"this {header[0]} is malformed: {error}", frame.line) from error
        if given.metadata and given.metadata.next_page:
            cause = "this is only one page of a longer list (it has `metadata.continue`)"
            raise DumpError(cause, frame.line)
        if kind:
            self._capture.mark_captured(kind.name)
        for raw in given.items or ():  # only a list within a list still holds its items
            item = Frame("item", bytes(raw), frame.line)
            own = _header(item)
            self._object(item, own if own[0] else _item_header(item, header))


def _truncation(rest: Iterator[Frame]) -> DumpError | None:
    """If the file breaks off right after a faulty object, that is the cause to name."""
    try:
        list(islice(rest, 2))
    except DumpError as error:
        return error if TRUNCATED in str(error) else None
    return None


def _header(frame: Frame) -> tuple[str, str]:
    """The kind and API version, each empty if it is not stated."""
    if frame.part != "item" and frame.raw.startswith(b"["):
        return "", ""
    try:
        header = _decode_header(frame.raw)
    except msgspec.ValidationError as error:
        raise DumpError("expected a Kubernetes object here", frame.line) from error
    except ValueError as error:
        raise DumpError(f"the object that starts here is damaged: {error}", frame.line) from error
    kind, version = header.kind, header.api_version
    return kind if isinstance(kind, str) else "", version if isinstance(version, str) else ""


def _is_object(frame: Frame) -> bool:
    fields = msgspec.json.decode(frame.raw, type=dict[str, Raw] | list[Raw])
    return "items" not in fields and ("metadata" in fields or "apiVersion" in fields)


def _item_header(item: Frame, listed: tuple[str, str]) -> tuple[str, str]:
    if listed[0] in ("", "List"):
        raise DumpError("neither this item nor its list says what kind it is", item.line)
    return (listed[0].removesuffix("List") if listed[0].endswith("List") else ""), listed[1]
