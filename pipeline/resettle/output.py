"""Printing rows. Whatever a cluster put in them stays text for a terminal and a spreadsheet."""

import csv
import io
import json
import math
import re
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from itertools import zip_longest

Row = Sequence[object]
FOR_PEOPLE = ("table", "markdown")

# Control characters, line separators, and the marks that reorder the text around them.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")
_WIDEST_PADDING = 100  # one very long value must not widen every line
_NARROWEST_PROSE = 16


def printable(text: str, keep: str = "") -> str:
    """The text with control characters, except those in `keep`, spelled out as escapes."""
    return _UNPRINTABLE.sub(
        lambda found: found[0] if found[0] in keep else found[0].encode("unicode_escape").decode(),
        text,
    )


def plain(value: object) -> object:
    """The value in JSON's types. Times are RFC 3339, and intervals are seconds."""
    match value:
        case None | str() | int():
            return value
        case float():
            return _without_noise(value) if math.isfinite(value) else None
        case Decimal():
            return int(value) if value == value.to_integral_value() else float(value)
        case datetime() if value.tzinfo:
            return value.astimezone(UTC).isoformat().replace("+00:00", "Z")
        case date() | time():
            return value.isoformat()
        case timedelta():
            return plain(Decimal(str(value.total_seconds())))
        case bytes():
            return value.hex()
        case dict():
            return {cell_text(key): plain(item) for key, item in value.items()}
        case list() | tuple():
            return [plain(item) for item in value]
    return str(value)


def cell_text(value: object) -> str:
    """The value as one cell: nothing for NULL, and JSON for lists and maps."""
    if type(value) in (str, int):  # most cells
        return str(value)
    if isinstance(value, timedelta) or (isinstance(value, float) and not math.isfinite(value)):
        return str(value)
    if isinstance(value, Decimal):
        return f"{value:f}"
    value = plain(value)
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)


def _without_noise(value: float) -> float:
    """Adding up prices gives 937.3199999999999, where 937.32 is meant."""
    return round(value, 6) if math.isclose(round(value, 6), value, rel_tol=1e-12) else value


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _wrap(text: str, width: int, indent: str = "") -> list[str]:
    """Breaks lines only between words."""
    wrapper = textwrap.TextWrapper(
        width, indent, indent, break_long_words=False, break_on_hyphens=False
    )
    return wrapper.wrap(text) or [""]


def _fitted(lines: list[list[str]], widths: list[int], most: int) -> list[int] | None:
    """Narrows the widest columns, none below its longest word. None if that is not enough."""
    least = [
        max(map(_width, " ".join(cells).split()), default=0) for cells in zip(*lines, strict=True)
    ]
    for cap in range(_WIDEST_PADDING, _NARROWEST_PROSE - 1, -1):
        fitted = [max(min(width, cap), word) for width, word in zip(widths, least, strict=True)]
        if sum(fitted) + 2 * (len(fitted) - 1) <= most:
            return fitted
    return None


def _records(lines: list[list[str]], most: int) -> Iterator[str]:
    """Each row as a paragraph, with a line for each value."""
    names, *rows = lines
    margin = max(map(len, names)) + 2
    for number, row in enumerate(rows):
        yield "\n" * (number > 0)
        for name, cell in zip(names, row, strict=True):
            for index, part in enumerate(_wrap(cell, max(most - margin, 1)) if cell else ()):
                yield f"{'' if index else name:{margin}}{part}\n"


def _table(columns: Sequence[str], rows: Iterable[Row], most: int | None = None) -> Iterator[str]:
    values = list(rows)
    lines = [[printable(cell_text(value)) for value in row] for row in [columns, *values]]
    widths = [min(max(map(_width, cells)), _WIDEST_PADDING) for cells in zip(*lines, strict=True)]
    if most and values:
        if (fitted := _fitted(lines, widths, most)) is None:
            yield from _records(lines, most)
            return
        widths = fitted
    to_right = [any(_is_number(row[index]) for row in values) for index in range(len(columns))]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        parts = [
            _wrap(cell, width) if most and len(cell) > width > 0 else [cell]
            for cell, width in zip(line, widths, strict=True)
        ]
        for level in zip_longest(*parts, fillvalue=""):
            cells = []
            for cell, width, right in zip(level, widths, to_right, strict=True):
                padding = " " * (width - _width(cell))
                cells.append(padding + cell if right else cell + padding)
            yield "  ".join(cells).rstrip() + "\n"


def _csv_cell(value: object) -> str:
    text = cell_text(value)
    quote = "'" if not _is_number(value) and _FORMULA.match(text) else ""
    return quote + printable(text, keep="\t\n")


def _csv(columns: Sequence[str], rows: Iterable[Row]) -> Iterator[str]:
    def line(row: Row) -> str:
        buffer = io.StringIO()
        csv.writer(buffer, lineterminator="\n").writerow(map(_csv_cell, row))
        return buffer.getvalue()

    yield line(columns)
    yield from map(line, rows)


def distinct_names(columns: Sequence[str]) -> list[str]:
    """Numbers a repeated column name (name, name_1), so that no column is lost."""
    names: list[str] = []
    for column in columns:
        name, number = column, 0
        while name in names or (number and name in columns):
            number += 1
            name = f"{column}_{number}"
        names.append(name)
    return names


def _json(columns: Sequence[str], rows: Iterable[Row]) -> Iterator[str]:
    names, before = distinct_names(columns), "[\n"
    for row in rows:
        yield f"{before}  {json.dumps(dict(zip(names, map(plain, row), strict=True)))}"
        before = ",\n"
    yield "[]\n" if before == "[\n" else "\n]\n"


def _markdown(columns: Sequence[str], rows: Iterable[Row]) -> Iterator[str]:
    from resettle.markdown import escape

    def line(row: Row) -> str:
        return f"| {' | '.join(escape(printable(cell_text(value))) for value in row)} |\n"

    yield line(columns)
    yield "|" + " --- |" * len(columns) + "\n"
    yield from map(line, rows)


_FORMATS: dict[str, Callable[[Sequence[str], Iterable[Row]], Iterator[str]]] = {
    "csv": _csv,
    "json": _json,
    "markdown": _markdown,
}


def render_rows(
    columns: Sequence[str], rows: Iterable[Row], style: str = "table", width: int | None = None
) -> Iterator[str]:
    """Pieces of text in the `style` table, csv, json or markdown. All but a table stream.

    A table keeps within `width`, and otherwise has one line for each row.
    """
    return _table(columns, rows, width) if style == "table" else _FORMATS[style](columns, rows)


def _terminal_width() -> int | None:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def print_rows(columns: Sequence[str], rows: Iterable[Row], style: str = "table") -> None:
    sys.stdout.writelines(render_rows(columns, rows, style, _terminal_width()))
    sys.stdout.flush()


def print_text(text: str, style: str | None = "table", indent: str = "") -> None:
    """A paragraph that goes with a table, or with Markdown."""
    if style == "markdown":
        from resettle.markdown import escape

        print(escape(printable(text)))
    else:
        width = min(_terminal_width() or _WIDEST_PADDING, _WIDEST_PADDING)
        print(*_wrap(printable(text), width, indent), sep="\n", flush=True)
