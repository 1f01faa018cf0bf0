"""Reading YAML within limits on depth, size and what aliases expand to.

Values are built from the parser's events, so a limit stops the reading as soon as it is passed.
"""

import sys
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import yaml

MAX_DEPTH = 200
MAX_ALIASED = 32 * 2**20  # characters that aliases may add to one object
MAX_ALIAS_GROWTH = 100  # and to all of them, beyond that: times the size of the text
TAG = "tag:yaml.org,2002:"

_PARSER: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_resolve: Any = yaml.resolver.Resolver().resolve


class RefusedError(yaml.MarkedYAMLError):
    """The text may be valid YAML, but is not read."""

    def __init__(self, cause: str, event: Any) -> None:
        super().__init__(problem=cause, problem_mark=event.start_mark)


class Loader:
    """Builds plain values. A subclass may build others, and set lower limits."""

    max_depth, max_values = MAX_DEPTH, sys.maxsize  # with aliases expanded

    def __init__(self, stream: object) -> None:
        self.next_event: Callable[[], Any] = _PARSER(stream).get_event
        self.aliased_in_object = 0
        self._anchors: dict[str, tuple[Any, int, int, int]] = {}  # value, values, size and height
        self._values = self._size = self._aliased = self._depth = self._deepest = 0

    def documents(self) -> Iterator[Any]:
        """The first event of each document."""
        while (event := self.next_event()) is not None:
            if isinstance(event, yaml.DocumentStartEvent):
                self._anchors.clear()
                yield self.next_event()

    def value(self, event: Any, is_text: bool = False) -> Any:
        """The value that starts with `event`. With `is_text`, its scalars stay as written."""
        kind, values, size = type(event), self._values, self._size
        self._values += 1
        if values >= self.max_values:
            cause = f"more than the limit of {self.max_values:,} values, with aliases expanded"
            raise RefusedError(cause, event)
        if kind is yaml.ScalarEvent:
            self._size += len(event.value) + 1
            value, height = self.scalar(event, is_text), 0
        elif kind is yaml.AliasEvent:
            return self._alias(event)
        else:
            deepest, self._deepest = self._deepest, 0
            self._size += 1
            self._depth += 1
            self._reach(self._depth, event)
            value = (self.mapping if kind is yaml.MappingStartEvent else self.items)(event, is_text)
            self._depth -= 1
            height, self._deepest = self._deepest - self._depth, max(deepest, self._deepest)
        if event.anchor is not None:
            self._anchors[event.anchor] = (value, self._values - values, self._size - size, height)
        return value

    def scalar(self, event: Any, is_text: bool) -> Any:
        is_plain = event.implicit[0] or event.tag
        return _typed(event.value, event.tag) if is_plain and not is_text else event.value

    def items(self, start: Any, is_text: bool) -> Any:
        values = []
        while not isinstance(event := self.next_event(), yaml.CollectionEndEvent):
            values.append(self.value(event, is_text))
        return values

    def mapping(self, start: Any, is_text: bool) -> Any:
        fields: dict[str, Any] = {}
        while type(event := self.next_event()) is not yaml.MappingEndEvent:
            key = self.key(event)
            if key == "<<" and not getattr(event, "style", None):
                value = self.value(self.next_event(), is_text)
                for merged in value if isinstance(value, list) else [value]:
                    fields = (merged if isinstance(merged, dict) else {}) | fields
            else:
                self.add_field(fields, key, is_text)
        return fields

    def add_field(self, fields: dict[str, Any], key: str, is_text: bool) -> None:
        fields[key] = self.value(self.next_event(), is_text)

    def key(self, event: Any) -> str:
        if not isinstance(key := self.value(event, is_text=True), str):
            raise RefusedError("a key is not text; is this a template?", event)
        return key

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            # It is not named, as it may be a password that lacks its quotes.
            raise RefusedError("an alias (`*`) follows no complete anchor", event)
        value, values, size, height = self._anchors[event.anchor]
        self._values += values - 1
        self._size += size
        self._aliased += size
        self.aliased_in_object += size
        self._reach(self._depth + height, event)
        growth = self._aliased - MAX_ALIAS_GROWTH * event.start_mark.index
        if max(self.aliased_in_object, growth) > MAX_ALIASED:
            limits = f"{MAX_ALIASED >> 20} MiB an object and {MAX_ALIAS_GROWTH} times the file"
            raise RefusedError(f"YAML aliases expand past the limits of {limits}", event)
        return value

    def _reach(self, depth: int, event: Any) -> None:
        self._deepest = max(self._deepest, depth)
        if depth > self.max_depth:
            raise RefusedError(f"nested deeper than the limit of {self.max_depth} levels", event)


@lru_cache(maxsize=4096)
def _typed(text: str, tag: str | None) -> bool | int | float | str | None:
    """As Kubernetes reads it: a date stays text, and so does a number in base 60 like 22:00."""
    kind = (tag or _resolve(yaml.ScalarNode, text, (True, False))).removeprefix(TAG)
    if kind not in ("bool", "int", "float") or ":" in text:
        return None if kind == "null" else text
    construct = getattr(yaml.constructor.SafeConstructor(), f"construct_yaml_{kind}")
    try:
        number: bool | int | float = construct(yaml.ScalarNode(TAG + kind, text))
    except (ValueError, LookupError):
        return text
    return number
