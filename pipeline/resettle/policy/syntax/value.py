"""A place in a policy file: what stands there, and how to complain about it."""

import difflib
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from resettle.errors import InputError

# The policy's model imports this module, and a query needs that but not the slow import of YAML.
if TYPE_CHECKING:
    from resettle.policy.syntax.tree import Node

Warn = Callable[[str], None]


@dataclass(frozen=True)
class Source:
    name: str
    warn: Warn
    folder: Path | None = None  # which other files are relative to; None: there are none


@dataclass(frozen=True)
class Value:
    node: "Node"
    source: Source
    path: str = ""
    line: int | None = None  # of its key, where it has one

    @property
    def place(self) -> str:
        line = self.line or self.node.line
        file = f"{self.source.name}:{line}" if line else self.source.name
        return f"{file}: {self.path}" if self.path else file

    @property
    def is_mapping(self) -> bool:
        return self.node.pairs is not None

    @property
    def is_list(self) -> bool:
        return self.node.items is not None

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.place}: {cause}")

    def warn(self, text: str) -> None:
        self.source.warn(f"{self.place}: {text}")

    def mismatch(self, expected: str) -> InputError:
        if self.is_mapping or self.is_list:
            found = "a mapping" if self.is_mapping else "a list"
        else:
            found = "nothing" if self.node.is_null else quoted(self.node.text)
        return self.error(f"expected {expected}, found {found}")

    def children(self) -> list[tuple[str, "Value"]]:
        """A mapping's keys and values, unchecked. Null means absent."""
        return [pair for pair in self.all_children() if not pair[1].node.is_null]

    def all_children(self) -> list[tuple[str, "Value"]]:
        children = []
        for key, node in self.node.pairs or ():
            step = key.text if key.text.isprintable() and len(key.text) < 80 else quoted(key.text)
            path = f"{self.path}.{step}" if self.path else step
            children.append((key.text, Value(node, self.source, path, key.line)))
        return children

    def get(self, key: str) -> "Value | None":
        """The value of `key` in any letter case, if this is a mapping that has it."""
        return next((v for k, v in reversed(self.children()) if folded(k) == folded(key)), None)

    def peek(self, key: str) -> str | None:
        value = self.get(key)
        return value.node.text if value else None

    def entries(self) -> dict[str, "Value"]:
        """A mapping's keys and values. A key may repeat only with the same value."""
        if not self.is_mapping and not self.node.is_null:
            raise self.mismatch("a mapping")
        entries: dict[str, Value] = {}
        for key, value in self.all_children():
            first = entries.setdefault(key, value)
            if first is not value:
                if first.node.plain() != value.node.plain():
                    raise value.error(f"also given on line {first.line}, differently; keep one")
                value.warn(f"repeats line {first.line}")
        return {key: value for key, value in entries.items() if not value.node.is_null}

    def elements(self) -> list["Value"]:
        """A list's items; none if this is no list."""
        return [
            Value(node, self.source, f"{self.path}[{index}]")
            for index, node in enumerate(self.node.items or ())
        ]

    def without(self, *keys: str) -> "Value":
        dropped = {folded(key) for key in keys}
        pairs = [pair for pair in self.node.pairs or () if folded(pair[0].text) not in dropped]
        return replace(self, node=replace(self.node, pairs=pairs))

    def embedded(self) -> list["Value"]:
        """The YAML documents in this string."""
        from resettle.policy.syntax import tree

        documents = tree.parse(self.node.text, self.source.name, self.node)
        return [Value(node, self.source) for node in documents]

    def spelling(self, word: str, valid: Collection[str], what: str, hint: str = "") -> str:
        """The one of `valid` that `word` is, letter case aside."""
        if word in valid:
            return word
        for candidate in valid:
            if folded(candidate) == folded(word):
                self.warn(f"read {quoted(word)} as {candidate}")
                return candidate
        raise self.error(f"unknown {what} {quoted(word)}; {hint or suggestion(word, valid)}")


def documents(path: Path, warn: Warn) -> list[Value]:
    from resettle.policy.syntax import tree

    source = Source(str(path), warn, path.parent)
    return [Value(node, source) for node in tree.parse(tree.read_text(path), source.name)]


def folded(word: str) -> str:
    return word.lower().replace("_", "").replace("-", "")


def quoted(text: str) -> str:
    return repr(text if len(text) <= 80 else f"{text[:77]}...")


def suggestion(word: str, valid: Collection[str]) -> str:
    by_fold = {folded(candidate): candidate for candidate in valid}
    nearest = difflib.get_close_matches(folded(word[:200]), by_fold, n=1, cutoff=0.7)
    if nearest:
        return f"did you mean {by_fold[nearest[0]]}?"
    return f"expected one of {', '.join(sorted(valid))}" if valid else "none is expected here"
