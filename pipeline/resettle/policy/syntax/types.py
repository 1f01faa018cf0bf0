"""The building blocks of the policy format. Each reads, writes and gives its JSON Schema."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from resettle.policy.syntax.value import Value, folded, quoted

Json = dict[str, Any]
Attributes = dict[str, Any]
"""Values by the names that the model gives them."""

_NUMBER = r"-?[0-9]{1,18}(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?"  # JSON's 1e-05 is text to YAML


class ValueType(ABC):
    @abstractmethod
    def read(self, value: Value) -> Any: ...

    @abstractmethod
    def schema(self) -> Json: ...

    def write(self, data: Any) -> Any:
        return data


class Flag(ValueType):
    def read(self, value: Value) -> bool:
        scalar = value.node.scalar
        if isinstance(scalar, bool):
            return scalar
        if value.node.text.lower() not in ("true", "false"):
            raise value.mismatch("true or false")
        value.warn(f"read the text {quoted(value.node.text)} as a boolean")
        return value.node.text.lower() == "true"

    def schema(self) -> Json:
        return {"type": "boolean"}


@dataclass(frozen=True)
class Number(ValueType):
    minimum: float = 0
    maximum: int = 2**31 - 1
    is_whole: bool = True

    def read(self, value: Value) -> int | float:
        number = value.node.scalar
        is_text = isinstance(number, str) and re.fullmatch(_NUMBER, number)
        if is_text:
            number = float(value.node.text)
        if (
            isinstance(number, bool)
            or not isinstance(number, int | float)
            or not self.minimum <= number <= self.maximum
            or (self.is_whole and number != int(number))
        ):
            kind = "a whole number" if self.is_whole else "a number"
            raise value.mismatch(f"{kind} from {self.minimum} to {self.maximum}")
        if is_text:
            value.warn(f"read the text {quoted(value.node.text)} as a number")
        elif re.fullmatch(r"[-+]?0[0-7_]+", value.node.text) and abs(number) > 7:
            value.warn(f"YAML reads a leading zero as octal, so this is {number}")
        return int(number) if self.is_whole else float(number)

    def write(self, data: float) -> float:
        return int(data) if data == int(data) else data

    def schema(self) -> Json:
        kind = "integer" if self.is_whole else "number"
        return {"type": kind, "minimum": self.minimum, "maximum": self.maximum}


@dataclass(frozen=True)
class Text(ValueType):
    """A scalar as it was written, so `1.10` and `True` keep their spelling."""

    what: str = "text"
    pattern: str | None = None

    def read(self, value: Value) -> str:
        node = value.node
        if node.foreign_tag:
            raise value.error(f"cannot resolve the YAML tag {quoted(node.foreign_tag)}")
        if node.scalar is None or (self.pattern and not re.fullmatch(self.pattern, node.text)):
            raise value.mismatch(self.what)
        return node.text

    def schema(self) -> Json:
        return {"type": "string"} | ({"pattern": f"^(?:{self.pattern})$"} if self.pattern else {})


class Choice(ValueType):
    def __init__(self, *words: str) -> None:
        self.words = words

    def read(self, value: Value) -> str:
        return value.spelling(Text().read(value), self.words, "value")

    def schema(self) -> Json:
        return {"enum": list(self.words)}


@dataclass(frozen=True)
class Parsed(ValueType):
    """Text that `parse` turns into a value, or refuses with a ValueError."""

    parse: Callable[[str], Any]
    format: Callable[[Any], str]
    pattern: str | None = None

    def read(self, value: Value) -> Any:
        try:
            return self.parse(text := Text().read(value))
        except ValueError as error:
            raise value.error(f"{error}, found {quoted(text)}") from error

    def write(self, data: Any) -> str:
        return self.format(data)

    def schema(self) -> Json:
        return Text(pattern=self.pattern).schema()


@dataclass(frozen=True)
class ListOf(ValueType):
    item: ValueType

    def read(self, value: Value) -> tuple[Any, ...]:
        if value.is_list:
            return tuple(self.item.read(element) for element in value.elements())
        if value.is_mapping != (self.item.schema().get("type") == "object"):
            raise value.mismatch("a list")
        single = self.item.read(value)
        value.warn("expected a list; read as a list of one")
        return (single,)

    def write(self, data: Any) -> list[Any]:
        return [self.item.write(item) for item in data]

    def schema(self) -> Json:
        return {"type": "array", "items": self.item.schema()}


@dataclass(frozen=True)
class MapOf(ValueType):
    item: ValueType

    def read(self, value: Value) -> dict[str, Any]:
        return {key: self.item.read(item) for key, item in sorted(value.entries().items())}

    def write(self, data: Any) -> Json:
        return {key: self.item.write(item) for key, item in data.items()}

    def schema(self) -> Json:
        return {"type": "object", "additionalProperties": self.item.schema()}


@dataclass(frozen=True)
class Unread(ValueType):
    """Hands the place itself on, for a caller that knows more."""

    described_as: Json = field(default_factory=dict)

    def read(self, value: Value) -> Value:
        return value

    def schema(self) -> Json:
        return self.described_as


@dataclass(frozen=True)
class Key:
    """One key of a mapping, and the attribute that it sets.

    Without an attribute, the type reads as attributes that join those of the mapping.
    With an empty one, the value is checked and then dropped.
    A key with a warning is tolerated: it is read, but never written or offered in the schema.
    """

    attribute: str | None
    value_type: ValueType
    warning: str | None = None
    is_required: bool = False
    description: str = ""

    def read(self, value: Value) -> Attributes:
        data = self.value_type.read(value)
        if self.warning:
            value.warn(self.warning)
        if self.attribute is None:
            return dict(data)
        return {self.attribute: data} if self.attribute else {}

    def schema(self) -> Json:
        said = {"description": self.description} if self.description else {}
        return said | self.value_type.schema()


def ignored(why: str) -> Key:
    return Key("", Unread(), f"ignored: {why}")


def group(**keys: Key) -> Key:
    """A nested mapping whose attributes join its parent's."""
    return Key(None, Section(keys))


@dataclass(frozen=True)
class Section(ValueType):
    """A mapping with known keys. Any other is refused, as it may have been meant to protect."""

    keys: Mapping[str, Key]
    hints: Mapping[str, str] = field(default_factory=dict)  # where a stray key belongs

    def read(self, value: Value) -> Attributes:
        self._check_blank_keys(value)
        attributes: Attributes = {}
        for word, item in value.entries().items():
            hint = next(
                (text for key, text in self.hints.items() if folded(key) == folded(word)), ""
            )
            key = self.keys[item.spelling(word, self.keys, "key", hint)]
            join(attributes, key.read(item), item)
        for name, key in self.keys.items():
            if key.is_required and key.attribute not in attributes:
                raise value.error(f"{name} is required")
        return attributes

    def _check_blank_keys(self, value: Value) -> None:
        """YAML reads `{hourly: 0,5}` as the price 0, and a key `5` with nothing after it."""
        for word, item in value.all_children():
            is_blank = item.node.is_null and not item.node.text
            if is_blank and folded(word) not in map(folded, self.keys):
                hint = "inside {...} a comma ends a value, so put one that holds a comma in quotes"
                if not word.isidentifier():
                    raise item.error(f"unknown key {quoted(word)} with no value; {hint}")
                item.warn(f"ignored: an unknown key with no value; {hint}")

    def write(self, data: Attributes) -> Json:
        written = {}
        for name, key in self.keys.items():
            if key.warning:
                continue
            if key.attribute is None and (nested := key.value_type.write(data)):
                written[name] = nested
            elif key.attribute in data:
                written[name] = key.value_type.write(data[key.attribute])
        return written

    def schema(self) -> Json:
        offered = {name: key for name, key in self.keys.items() if not key.warning}
        required = [name for name, key in offered.items() if key.is_required]
        return {
            "type": "object",
            "additionalProperties": False,
            "properties": {name: key.schema() for name, key in offered.items()},
        } | ({"required": required} if required else {})


class Record(ValueType):
    """A mapping that becomes a struct of the model."""

    def __init__(self, struct: type[msgspec.Struct], /, **keys: Key) -> None:
        self._struct, self._section = struct, Section(keys)

    def read(self, value: Value) -> Any:
        attributes = self._section.read(value)
        try:
            return self._struct(**attributes)
        except ValueError as error:
            raise value.error(str(error)) from error

    def write(self, data: msgspec.Struct) -> Json:
        required = (key.attribute or "" for key in self._section.keys.values() if key.is_required)
        return self._section.write(stated(data) | {name: getattr(data, name) for name in required})

    def schema(self) -> Json:
        return self._section.schema()


def join(attributes: Attributes, more: Attributes, place: Value) -> None:
    """Add `more`, which may repeat what is there but not contradict it."""
    for name, data in more.items():
        if name == "exclude_namespaces" and name in attributes:
            attributes[name] = tuple(dict.fromkeys((*attributes[name], *data)))
        elif attributes.setdefault(name, data) != data:
            raise place.error("contradicts another key that sets the same thing; keep one")


def stated(struct: msgspec.Struct) -> Attributes:
    """The attributes that differ from their defaults."""
    attributes = {}
    for info in msgspec.structs.fields(struct):
        has_factory = info.default_factory is not msgspec.NODEFAULT
        default = info.default_factory() if has_factory else info.default
        if (data := getattr(struct, info.name)) != default:
            attributes[info.name] = data
    return attributes
