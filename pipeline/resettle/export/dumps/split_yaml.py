"""Splitting YAML of any size into objects, from the parser's events.

Every scalar but null stays text, so a label of 1.10, 010, no or 2026-01-01 keeps its spelling.
The structs that decode a frame know which fields are numbers.
"""

import codecs
from collections.abc import Callable, Iterator
from typing import Any

import yaml
from msgspec.json import encode

from resettle.export.dumps import framing
from resettle.export.dumps.framing import TRUNCATED, DumpError, Frame
from resettle.export.objects.base import TEXT_MAPS

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_TEXT_FIELDS = TEXT_MAPS | {"values"}
_ALWAYS_HAVE_STATUS = ("Node", "Pod")


class _Source:
    """The blocks as a file. It bounds what the parser may read for one object."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        # Whatever placement depends on is ASCII, so a stray byte elsewhere does no harm.
        self._texts = codecs.iterdecode(blocks, "utf-8", "replace")
        self.size = self.size_at_object = self.object_line = 0
        self.ends_in_line_break = self.is_at_end = False

    def read(self, _: int) -> str:
        if self.size - self.size_at_object > framing.MAX_OBJECT_BYTES:
            raise framing.too_large(self.object_line)
        text = next(self._texts, "")
        self.size += len(text)
        self.is_at_end = not text
        self.ends_in_line_break = text.endswith("\n") if text else self.ends_in_line_break
        return text


class _Splitter:
    def __init__(self, source: _Source) -> None:
        self._source = source
        self._next: Callable[[], Any] = _LOADER(source).get_event  # type: ignore[arg-type]
        self._anchors: dict[str, tuple[object, int, int]] = {}  # value, size and height
        self._size = self._size_at_object = 0  # in characters, with aliases expanded
        self._deepest = 0
        self._kinds_with_status: set[str] = set()
        self.cut_short: tuple[str, int] | None = None  # the last object, if it lacks its status
        self.ends_with_list = False

    def frames(self) -> Iterator[Frame]:
        while (event := self._next()) is not None:
            if isinstance(event, yaml.DocumentStartEvent):
                self._anchors.clear()
                yield from self._document(self._next())

    def _document(self, start: Any) -> Iterator[Frame]:
        line = self._begin_object(start)
        if isinstance(start, yaml.SequenceStartEvent):
            yield from self._items([], line)
            yield Frame("whole", b"[]", line)
        elif isinstance(start, yaml.MappingStartEvent):
            yield from self._top_mapping(line)
        elif self._value(start, 1) is not None:
            raise DumpError("expected a Kubernetes object here", line)

    def _top_mapping(self, line: int) -> Iterator[Frame]:
        fields: dict[str, Any] = {}
        self.ends_with_list = False
        while not isinstance(event := self._next(), yaml.MappingEndEvent):
            key = self._key(event)
            if key in fields and key in ("apiVersion", "kind", "items"):
                # Outputs that were appended to one file, with no `---` between them.
                yield self._whole(fields, line)
                fields, line = {}, self._begin_object(event)
            event = self._next()
            if key == "items" and isinstance(event, yaml.SequenceStartEvent):
                yield from self._items(fields, line)
                fields[key] = []
            else:
                fields[key] = self._value(event, 2)
                self.ends_with_list = "items" in fields
        yield self._whole(fields, line)

    def _whole(self, fields: dict[str, Any], line: int) -> Frame:
        if "items" in fields and fields.get("kind") in (None, "L", "Li", "Lis"):
            raise DumpError(f"{TRUNCATED}: the list that starts here lacks its `kind: List`", line)
        if "items" not in fields:
            self._note_status(fields, line)
        return Frame("whole", encode(fields), line)

    def _items(self, head: object, line: int) -> Iterator[Frame]:
        yield Frame("head", encode(head), line)
        while not isinstance(event := self._next(), yaml.SequenceEndEvent):
            line = self._begin_object(event)
            item = self._value(event, 3)
            self._note_status(item, line)
            yield Frame("item", encode(item), line)

    def _note_status(self, item: object, line: int) -> None:
        self.cut_short = None
        kind = item.get("kind") if isinstance(item, dict) else None
        if isinstance(item, dict) and kind in _ALWAYS_HAVE_STATUS:
            if isinstance(item.get("status"), dict):
                self._kinds_with_status.add(kind)
            elif kind in self._kinds_with_status:
                self.cut_short = (kind, line)

    def _begin_object(self, event: Any) -> int:
        self._size_at_object = self._size
        self._source.size_at_object = self._source.size
        self._source.object_line = _line(event)
        return self._source.object_line

    def _key(self, event: Any) -> str:
        key = self._value(event, 0, is_text=True)
        if not isinstance(key, str):
            raise DumpError("a key is not text; is this a template?", _line(event))
        return key

    def _value(self, event: Any, depth: int, is_text: bool = False) -> object:
        kind = type(event)
        if kind is yaml.ScalarEvent and event.anchor is None:
            self._size += len(event.value) + 1
            return event.value if event.value not in _NULLS or is_text or event.style else None
        if kind is yaml.AliasEvent:
            return self._aliased(event, depth)
        if depth > framing.MAX_DEPTH:
            raise framing.too_deep(_line(event))
        size, deepest, self._deepest = self._size, self._deepest, depth
        self._size += 1
        value: object
        if kind is yaml.MappingStartEvent:
            value = self._mapping(depth + 1, is_text)
        elif kind is yaml.SequenceStartEvent:
            value = self._sequence(depth + 1, is_text)
        else:
            self._size += len(event.value)
            value = event.value if event.value not in _NULLS or is_text or event.style else None
        if event.anchor is not None:
            self._anchors[event.anchor] = (value, self._size - size, self._deepest - depth)
        self._deepest = max(deepest, self._deepest)
        return value

    def _sequence(self, depth: int, is_text: bool) -> list[object]:
        values = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            values.append(self._value(event, depth, is_text))
        return values

    def _mapping(self, depth: int, is_text: bool) -> dict[str, object]:
        fields: dict[str, object] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key = self._key(event)
            value = self._value(self._next(), depth, is_text or key in _TEXT_FIELDS)
            if key == "<<" and not event.style and isinstance(value, dict | list):
                for merged in value if isinstance(value, list) else [value]:
                    fields = (merged if isinstance(merged, dict) else {}) | fields
            elif value is not None:
                fields[key] = value
        return fields

    def _aliased(self, event: Any, depth: int) -> object:
        if event.anchor not in self._anchors:
            raise DumpError("an alias names no finished anchor", _line(event))
        value, size, height = self._anchors[event.anchor]
        self._size += size
        self._deepest = max(self._deepest, depth + height)
        if self._deepest > framing.MAX_DEPTH:
            raise framing.too_deep(_line(event))
        allowed = framing.MAX_OBJECT_BYTES + framing.MAX_ALIAS_GROWTH * self._source.size
        if self._size - self._size_at_object > framing.MAX_OBJECT_BYTES or self._size > allowed:
            raise DumpError(
                f"YAML aliases expand past the limits of {framing.MAX_OBJECT_BYTES >> 20} MiB an "
                f"object and {framing.MAX_ALIAS_GROWTH} times the file's size",
                _line(event),
            )
        return value


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def split_yaml(blocks: Iterator[bytes], warn: Callable[[str], None]) -> Iterator[Frame]:
    """YAML has no closing bracket, so a cut shows only in what is missing at the end."""
    source = _Source(blocks)
    try:
        splitter = _Splitter(source)
        yield from splitter.frames()
    except yaml.MarkedYAMLError as error:
        is_cut = source.is_at_end and not source.ends_in_line_break
        cause = f"{TRUNCATED}, or is not valid YAML" if is_cut else "this is not valid YAML"
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise DumpError(f"{cause}: {error.problem}", line) from error
    except yaml.YAMLError as error:
        raise DumpError("it holds control characters, so it is not YAML") from error
    if splitter.ends_with_list:
        return
    if splitter.cut_short:
        kind, line = splitter.cut_short
        raise DumpError(f"{TRUNCATED}: unlike the others, its last {kind} has no status", line)
    if not source.ends_in_line_break:
        warn("its last line is unfinished; if the file is truncated, objects are missing")
