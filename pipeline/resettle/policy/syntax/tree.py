"""YAML or JSON text as a tree whose every value knows its line."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from resettle import bounded_yaml
from resettle.errors import InputError

MAX_BYTES = 8 * 2**20
MAX_DEPTH = 100
MAX_VALUES = 500_000  # with aliases expanded

_JSON_ESCAPE = re.compile(r"\\\\|(\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})")
_HINTS = {
    "\t": "indent with spaces, not tabs",
    "\N{NO-BREAK SPACE}": "replace the no-break space with a plain one",
    "```": "remove the Markdown fence",
    "{{": "if this is a template, render it first",
}


@dataclass(slots=True)
class Node:
    """A scalar, a list (`items`) or a mapping (`pairs`, in which a key may repeat)."""

    line: int | None
    scalar: bool | int | float | str | None = None
    text: str = ""  # a scalar as it was written
    items: list["Node"] | None = None
    pairs: list[tuple["Node", "Node"]] | None = None
    is_literal: bool = False  # a `|` block, whose lines are the file's
    foreign_tag: str | None = None
    is_quoted: bool = False

    @property
    def is_null(self) -> bool:
        return self.scalar is None and self.items is None and self.pairs is None

    def plain(self) -> Any:
        if self.items is not None:
            return [item.plain() for item in self.items]
        if self.pairs is not None:
            return {key.text: value.plain() for key, value in self.pairs}
        return self.scalar


def read_text(path: Path) -> str:
    """A small text file, in UTF-8, UTF-16 or UTF-32."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot read: {getattr(error, 'strerror', error)}") from error
    if len(raw) > MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_BYTES // 2**20} MiB")
    try:
        return raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from error


def from_plain(data: Any, source: str, depth: int = 0) -> Node:
    """The tree of data that is already decoded, and so has no lines."""
    if depth > MAX_DEPTH:
        raise InputError(f"{source}: nested deeper than the limit of {MAX_DEPTH}")
    if isinstance(data, dict):
        pairs = [
            (from_plain(str(key), source), from_plain(value, source, depth + 1))
            for key, value in data.items()
        ]
        return Node(None, pairs=pairs)
    if isinstance(data, list | tuple):
        return Node(None, items=[from_plain(item, source, depth + 1) for item in data])
    is_scalar = data is None or isinstance(data, bool | int | float)
    return Node(None, data if is_scalar else str(data), str(data))


def parse(text: str, source: str, within: Node | None = None) -> list[Node]:
    """The documents in `text`. `within` is the scalar that held it, if it was embedded."""
    if text.lstrip().startswith("{"):
        text = _JSON_ESCAPE.sub(_as_yaml_escape, text)
    try:
        builder = _Builder(text, within)
        return [builder.value(start) for start in builder.documents()]
    except bounded_yaml.RefusedError as error:
        line = _line(error.problem_mark, within)
        raise InputError(f"{source}:{line}: {error.problem}") from error
    except yaml.MarkedYAMLError as error:
        line = _line(error.problem_mark, within)
        index = error.problem_mark.line if error.problem_mark else 0
        near = text.split("\n")[max(0, index - 1) : index + 1]
        raise InputError(
            f"{source}:{line}: not valid YAML: {error.problem}{_hint(''.join(near))}"
        ) from error
    except (yaml.YAMLError, UnicodeError) as error:
        cause = getattr(error, "reason", error)
        raise InputError(f"{source}: not valid YAML: {cause}") from error


def _as_yaml_escape(match: re.Match[str]) -> str:
    """JSON spells a character past U+FFFF as two escapes, which YAML refuses."""
    return "\\U{:08x}".format(ord(json.loads(f'"{match[0]}"'))) if match[1] else match[0]


def _hint(near: str) -> str:
    return next((f"; {hint}" for sign, hint in _HINTS.items() if sign in near), "")


def _line(mark: Any, within: Node | None) -> int | None:
    own = int(mark.line) + 1 if mark else 1
    if within is None:
        return own
    return within.line + own if within.line and within.is_literal else within.line


class _Builder(bounded_yaml.Loader):
    max_depth, max_values = MAX_DEPTH, MAX_VALUES

    def __init__(self, text: str, within: Node | None) -> None:
        super().__init__(text)
        self._within = within

    def scalar(self, event: Any, is_text: bool) -> Node:
        scalar = super().scalar(event, is_text)
        style = {"is_literal": event.style == "|", "is_quoted": event.style in ("'", '"')}
        return self._node(event, scalar=scalar, text=event.value, **style)

    def items(self, start: Any, is_text: bool) -> Node:
        return self._node(start, items=super().items(start, is_text))

    def mapping(self, start: Any, is_text: bool) -> Node:
        nodes = super().items(start, is_text)
        return self._node(start, pairs=_merged(list(zip(nodes[::2], nodes[1::2], strict=True))))

    def _node(self, event: Any, **content: Any) -> Node:
        is_foreign = event.tag not in (None, "!") and not event.tag.startswith(bounded_yaml.TAG)
        line = _line(event.start_mark, self._within)
        return Node(line, foreign_tag=event.tag if is_foreign else None, **content)


def _merged(pairs: list[tuple[Node, Node]]) -> list[tuple[Node, Node]]:
    """Expand `<<` keys: a mapping's own keys win, then those of the earlier source."""
    result, sources = [], []
    for key, value in pairs:
        merged = value.items or [value]
        if key.text == "<<" and all(source.pairs is not None for source in merged):
            sources += merged
        else:
            result.append((key, value))
    taken = {key.text for key, _ in result}
    for source in sources:
        added = [pair for pair in source.pairs or () if pair[0].text not in taken]
        taken.update(key.text for key, _ in added)
        result += added
    return result
