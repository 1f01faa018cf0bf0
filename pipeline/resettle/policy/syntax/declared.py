"""A policy key is declared once, as a field of the struct that holds its value.

The field's name, type and default give the key's. `Annotated` may add, in any order:

- a sentence that says what it does, with `{}` for the value, or `Words` for each choice;
- what is `Stricter`, without which a plan must keep the repository's value;
- a `ValueType`, where the field's type does not say enough;
- `Named`, where the key is not the field's name in camelCase;
- `REQUIRED`, where the key must be given although the field has a default;
- `DERIVED`, where the reader works the value out from keys of another shape.

Reading, writing, the JSON Schema, `policy check` and `verify --policy` all follow from that.
"""

from collections.abc import Callable, Iterator
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from msgspec import Struct, structs

from resettle.policy.syntax.kubernetes import COUNT, FLAG, NAME
from resettle.policy.syntax.types import Choice, Key, ListOf, MapOf, Record, ValueType, group

REQUIRED, DERIVED = object(), object()


class Named(NamedTuple):
    key: str  # `a.b` stands in the mapping `a`


class Words(dict[str, str]):
    """A sentence for each value that a key may have."""


class Stricter(NamedTuple):
    holds: Callable[[Any, Any], bool]  # whether the first value is as strict as the second


LOWER = OFF = Stricter(lambda used, kept: kept is None or (used is not None and used <= kept))
HIGHER = ON = Stricter(lambda used, kept: kept is None or (used is not None and used >= kept))
FEWER = Stricter(lambda used, kept: set(used) <= set(kept))
MORE = Stricter(lambda used, kept: set(used) >= set(kept))
# These two are for lists where empty stands for all.
NARROWER = Stricter(lambda used, kept: not kept or (bool(used) and set(used) <= set(kept)))
WIDER = Stricter(lambda used, kept: NARROWER.holds(kept, used))
NO_BEARING = Stricter(lambda used, kept: True)
EQUAL = Stricter(lambda used, kept: False)


def in_order(*words: str) -> Stricter:
    """For a choice whose words go from the loosest to the strictest."""
    return Stricter(lambda used, kept: words.index(used) >= words.index(kept))


class Declared(NamedTuple):
    name: str
    attribute: str
    value_type: ValueType | None  # None where it is derived
    is_required: bool
    sentence: str | Words
    stricter: Stricter | None


@cache
def declared(struct: type[Struct]) -> tuple[Declared, ...]:
    return tuple(map(_declare, structs.fields(struct)))


def _declare(field: structs.FieldInfo) -> Declared:
    kind, *notes = get_args(field.type) if get_origin(field.type) is Annotated else (field.type,)

    def note(wanted: Any) -> Any:
        return next((each for each in notes if isinstance(each, wanted)), None)

    first, *rest = field.name.removesuffix("_seconds").split("_")
    return Declared(
        (note(Named) or Named(first + "".join(map(str.capitalize, rest)))).key,
        field.name,
        None if DERIVED in notes else note(ValueType) or _value_type(kind),
        field.required or REQUIRED in notes,
        note(str | Words) or "",
        note(Stricter),
    )


def _value_type(kind: Any) -> ValueType:
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (UnionType, Union):
        return _value_type(next(part for part in parts if part is not NoneType))
    if origin is Literal:
        return Choice(*parts)
    if origin in (tuple, dict):
        return ListOf(_value_type(parts[0])) if origin is tuple else MapOf(_value_type(parts[1]))
    return {bool: FLAG, int: COUNT, str: NAME}.get(kind) or Record(kind, **keys_of(kind))


def keys_of(struct: type[Struct]) -> dict[str, Key]:
    keys: dict[str, Key] = {}
    groups: dict[str, dict[str, Key]] = {}
    for name, attribute, value_type, is_required, sentence, _ in declared(struct):
        if value_type:
            if isinstance(sentence, Words):
                sentence = " ".join(f"{word}: {text}" for word, text in sentence.items())
            key = Key(attribute, value_type, None, is_required, sentence.format("VALUE"))
            outer, _, inner = name.partition(".")
            if inner:
                groups.setdefault(outer, {})[inner] = key
            keys[outer] = group(**groups[outer]) if inner else key
    return keys


def looser(used: Struct, kept: Struct) -> Iterator[str]:
    """The keys in which `used` may allow what `kept` does not."""
    for name, attribute, *_, stricter in declared(type(used)):
        mine, theirs = getattr(used, attribute), getattr(kept, attribute)
        if stricter is None and isinstance(mine, Struct) and isinstance(theirs, Struct):
            yield from (f"{name}.{inner}" for inner in looser(mine, theirs))
        elif mine != theirs and not (stricter or EQUAL).holds(mine, theirs):
            yield name
