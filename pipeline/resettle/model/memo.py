"""A cache that is limited by the size of its results, not by their number."""

from collections.abc import Callable, Hashable
from typing import TypeVar

_Key = TypeVar("_Key", bound=Hashable)
_Value = TypeVar("_Value")
_MOST_ITEMS = 2**21


class _Memo(dict[_Key, _Value]):
    def __init__(self, find: Callable[[_Key], _Value], size: Callable[[_Value], int]) -> None:
        self._find, self._size, self._held = find, size, 0

    def __missing__(self, key: _Key) -> _Value:
        if self._held > _MOST_ITEMS:
            self._held = 0
            self.clear()
        value = self[key] = self._find(key)
        self._held += self._size(value)
        return value


def memo(find: Callable[[_Key], _Value], size: Callable[[_Value], int]) -> Callable[[_Key], _Value]:
    """Most clusters have many small results, which all fit. A few have many large ones."""
    return _Memo(find, size).__getitem__
