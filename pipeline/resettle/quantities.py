"""Kubernetes resource quantities, such as 500m, 1.5Gi or 12e6, in exact arithmetic."""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache

Quantity = str | int | float

LARGEST = 2**63 - 1  # the API server caps quantities here
_MAX_LENGTH = 64
_MAX_EXPONENT = 200  # with at most 64 digits, any larger one changes nothing
_SUFFIXES: dict[str, Fraction] = {
    **{name: Fraction(1000) ** power for power, name in enumerate(("n", "u", "m", ""), -3)},
    **{name: Fraction(1000**power) for power, name in enumerate("kMGTPE", 1)},
    **{f"{name}i": Fraction(1024**power) for power, name in enumerate("KMGTPE", 1)},
}
_QUANTITY = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+))(?:[eE]([+-]?\d+)|([a-zA-Z]*))", re.ASCII)
_IN_MILLICORES = frozenset({"cpu", "requests.cpu", "limits.cpu"})


@lru_cache(maxsize=8192, typed=True)
def parse_milli(quantity: Quantity) -> int:
    """The quantity in thousandths, rounded away from zero. Raises ValueError."""
    text = str(quantity).strip()
    match = _QUANTITY.fullmatch(text) if len(text) <= _MAX_LENGTH else None
    if not match or (match[3] or "") not in _SUFFIXES:
        raise ValueError(f"{text[:_MAX_LENGTH]!r} is not a quantity, such as 500m, 2 or 128Mi")
    number, exponent, suffix = match.groups()
    power = max(-_MAX_EXPONENT, min(int(exponent or 0), _MAX_EXPONENT))
    value = Fraction(number) * Fraction(10) ** power * _SUFFIXES[suffix or ""]
    size = min(math.ceil(abs(value) * 1000), LARGEST * 1000)
    return -size if value < 0 else size


def in_units(resource: str, milli: int) -> int:
    """Thousandths in a snapshot's unit: millicores for cpu, else whole units rounded up."""
    amount = milli if resource in _IN_MILLICORES else -(-milli // 1000)
    return max(-LARGEST, min(amount, LARGEST))


def parse_resources(quantities: Mapping[str, Quantity]) -> dict[str, int]:
    """A resource list in a snapshot's units, sorted by name."""
    return {name: in_units(name, parse_milli(quantities[name])) for name in sorted(quantities)}
