"""Durations as Go writes them (`1h30m`), and days."""

import math
import re
from fractions import Fraction

_SECONDS = {
    "ns": Fraction(1, 10**9),
    "us": Fraction(1, 10**6),
    "\N{MICRO SIGN}s": Fraction(1, 10**6),
    "\N{GREEK SMALL LETTER MU}s": Fraction(1, 10**6),
    "ms": Fraction(1, 1000),
    "s": Fraction(1),
    "m": Fraction(60),
    "h": Fraction(3600),
    "d": Fraction(86400),
}
_PART = rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_SECONDS)})"
PATTERN = rf"\+?(?:0|(?:{_PART})+)"
MAX_SECONDS = 2**63 // 10**9  # Go's limit, about 292 years
_MAX_LENGTH = 100


def parse_duration(text: str) -> int:
    """Whole seconds, rounded up. Raises ValueError."""
    if len(text) > _MAX_LENGTH or not re.fullmatch(PATTERN, text):
        raise ValueError("expected a duration such as 90s, 1h30m or 7d")
    parts = re.findall(_PART, text)
    seconds = math.ceil(sum(Fraction(number) * _SECONDS[unit] for number, unit in parts))
    if seconds > MAX_SECONDS:
        raise ValueError("expected a duration of at most 292 years")
    return seconds


def parse_positive(text: str) -> int:
    if seconds := parse_duration(text):
        return seconds
    raise ValueError("expected a duration above zero")


def format_duration(seconds: int) -> str:
    """Without days, so that Go reads it too."""
    parts = ((seconds // 3600, "h"), (seconds // 60 % 60, "m"), (seconds % 60, "s"))
    return "".join(f"{count}{unit}" for count, unit in parts if count) or "0s"
