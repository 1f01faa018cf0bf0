"""Splitting YAML of any size into objects, from the parser's events.

Every scalar but null stays text, so a label of 1.10, 010, no or 2026-01-01 keeps its spelling.
The structs that decode a frame know which fields are numbers.
"""

import codecs
from collections.abc import Callable, Iterator
from typing import Any

import yaml
from msgspec.json import encode

from resettle import bounded_yaml
from resettle.export.dumps import framing
from resettle.export.dumps.framing import TRUNCATED, DumpError, Frame
from resettle.export.objects.base import TEXT_MAPS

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


class _Splitter(bounded_yaml.Loader):
    def __init__(self, source: _Source) -> None:
        self._source = source
        super().__init__(source)
        self._kinds_with_status: set[str] = set()
        self._last_kind: Any = None
        self.cut_short: tuple[str, int] | None = None  # the last object, if it lacks its status
        self.ends_with_list = False

    def frames(self) -> Iterator[Frame]:
        for start in self.documents():
            yield from self._document(start)

    def _document(self, start: Any) -> Iterator[Frame]:
        line = self._begin_object(start)
        if isinstance(start, yaml.SequenceStartEvent):
            yield from self._items([], line)
            yield Frame("whole", b"[]", line)
        elif isinstance(start, yaml.MappingStartEvent):
            yield from self._top_mapping(line)
        elif self.value(start) is not None:
            raise DumpError("expected a Kubernetes object here", line)

    def _top_mapping(self, line: int) -> Iterator[Frame]:
        fields: dict[str, Any] = {}
        self.ends_with_list = False
        while not isinstance(event := self.next_event(), yaml.MappingEndEvent):
            key = self.key(event)
            if key in fields and key in ("apiVersion", "kind", "items"):
                # Outputs that were appended to one file, with no `---` between them.
                yield self._whole(fields, line)
                fields, line = {}, self._begin_object(event)
            event = self.next_event()
            if key == "items" and isinstance(event, yaml.SequenceStartEvent):
                yield from self._items(fields, line)
                fields[key] = []
            else:
                fields[key] = self.value(event)
                self.ends_with_list = "items" in fields
        yield self._whole(fields, line)

    def _whole(self, fields: dict[str, Any], line: int) -> Frame:
        is_kubectls = "apiVersion" in fields or self._last_kind is not None
        if is_kubectls and "items" in fields and fields.get("kind") in (None, "L", "Li", "Lis"):
            raise DumpError(f"{TRUNCATED}: the list that starts here lacks its `kind: List`", line)
        if "items" not in fields:
            self._note_status(fields, line)
        return Frame("whole", encode(fields), line)

    def _items(self, head: object, line: int) -> Iterator[Frame]:
        yield Frame("head", encode(head), line)
        while not isinstance(event := self.next_event(), yaml.SequenceEndEvent):
            line = self._begin_object(event)
            item = self.value(event)
            self._note_status(item, line)
            yield Frame("item", encode(item), line)

    def _note_status(self, item: object, line: int) -> None:
        self.cut_short = None
        kind = self._last_kind = item.get("kind") if isinstance(item, dict) else None
        if isinstance(item, dict) and kind in _ALWAYS_HAVE_STATUS:
            if isinstance(item.get("status"), dict):
                self._kinds_with_status.add(kind)
            elif kind in self._kinds_with_status:
                self.cut_short = (kind, line)

    def _begin_object(self, event: Any) -> int:
        self.aliased_in_object = 0
        self._source.size_at_object = self._source.size
        self._source.object_line = _line(event.start_mark)
        return self._source.object_line

    def scalar(self, event: Any, is_text: bool) -> object:
        return event.value if is_text or event.value not in _NULLS or event.style else None

    def add_field(self, fields: dict[str, Any], key: str, is_text: bool) -> None:
        if (value := self.value(self.next_event(), is_text or key in _TEXT_FIELDS)) is not None:
            fields[key] = value


def _line(mark: Any) -> int:
    return int(mark.line) + 1


def split_yaml(blocks: Iterator[bytes], warn: Callable[[str], None]) -> Iterator[Frame]:
    """YAML has no closing bracket, so a cut shows only in what is missing at the end."""
    source = _Source(blocks)
    try:
        splitter = _Splitter(source)
        yield from splitter.frames()
    except bounded_yaml.RefusedError as error:
        raise DumpError(str(error.problem), _line(error.problem_mark)) from error
    except yaml.MarkedYAMLError as error:
        is_cut = source.is_at_end and not source.ends_in_line_break
        cause = f"{TRUNCATED}, or is not valid YAML" if is_cut else "this is not valid YAML"
        raise DumpError(f"{cause}: {error.problem}", _line(error.problem_mark)) from error
    except yaml.YAMLError as error:
        raise DumpError("it holds control characters, so it is not YAML") from error
    if splitter.ends_with_list:
        return
    if splitter.cut_short:
        kind, line = splitter.cut_short
        raise DumpError(f"{TRUNCATED}: unlike the others, its last {kind} has no status", line)
    if not source.ends_in_line_break:
        warn("its last line is unfinished; if the file is truncated, objects are missing")
