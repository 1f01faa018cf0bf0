"""Array types, and a relation of two columns as a look-up."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

NOWHERE = -1
NO_ROWS: Ints = np.empty(0, np.int64)


def column(table: pa.Table, name: str, dtype: type[Any] = np.int64) -> NDArray[Any]:
    """A column that holds no NULL, as an array that may be written to."""
    return np.array(table[name].to_numpy(), dtype=dtype)


def shared_values(table: pa.Table, name: str) -> list[Any]:
    """A column as Python's values, in which equal ones are one object."""
    encoded = table[name].combine_chunks().dictionary_encode(null_encoding="encode")
    return [*map(encoded.dictionary.to_pylist().__getitem__, encoded.indices.to_numpy().tolist())]


def has_any(mask: Mask) -> bool:
    """On a few thousand items, `any` takes five times as long. So do `max` and `min`."""
    return bool(np.count_nonzero(mask))


def most(values: Floats | Ints) -> float:
    return float(values.item(values.argmax()))


def least(values: Floats | Ints) -> float:
    return float(values.item(values.argmin()))


def among(rows: Ints, ordered: Ints) -> Mask:
    if not len(ordered):
        return np.zeros(len(rows), np.bool_)
    found: Mask = ordered.take(ordered.searchsorted(rows), mode="clip") == rows
    return found


def distinct(rows: Ints) -> Ints:
    """In ascending order. np.unique hashes them first, which takes many times as long."""
    ordered = np.sort(rows)
    return np.delete(ordered, np.flatnonzero(ordered[1:] == ordered[:-1]))


def without(ordered: Ints, some: Ints) -> Ints:
    """Each of `some` is among `ordered`."""
    return np.delete(ordered, ordered.searchsorted(some))


class Groups:
    """For each key, the values that go with it, in ascending order."""

    def __init__(self, keys: Ints, values: Ints) -> None:
        order = np.lexsort((values, keys))
        self._keys, self._values = keys[order], values[order]

    @classmethod
    def of(cls, table: pa.Table) -> "Groups":
        keys, values = table.column_names
        return cls(column(table, keys), column(table, values))

    def __getitem__(self, key: int) -> Ints:
        return self._values[self._keys.searchsorted(key) : self._keys.searchsorted(key, "right")]

    def of_all(self, keys: Ints) -> Ints:
        """The values of these keys, one key after another."""
        if len(keys) == 1:
            return self[int(keys[0])]
        starts = self._keys.searchsorted(keys)
        sizes = self._keys.searchsorted(keys, "right") - starts
        offsets = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
        values: Ints = self._values[offsets + np.arange(len(offsets))]
        return values
