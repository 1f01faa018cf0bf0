"""Printing rows. Whatever a cluster put in them stays text for a terminal and a spreadsheet."""

import csv
import io
import json
import math
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

Row = Sequence[object]

# Control characters, line separators, and the marks that reorder the text around them.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")
_WIDEST_PADDING = 100  # one very long value must not widen every line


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
            return value if math.isfinite(value) else None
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


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _table(columns: Sequence[str], rows: Iterable[Row]) -> Iterator[str]:
    values = list(rows)
    lines = [[printable(cell_text(value)) for value in row] for row in [columns, *values]]
    widths = [min(max(map(_width, cells)), _WIDEST_PADDING) for cells in zip(*lines, strict=True)]
    to_right = [any(_is_number(row[index]) for row in values) for index in range(len(columns))]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        cells = []
        for cell, width, right in zip(line, widths, to_right, strict=True):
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
    "table": _table,
    "csv": _csv,
    "json": _json,
    "markdown": _markdown,
}


def render_rows(columns: Sequence[str], rows: Iterable[Row], style: str = "table") -> Iterator[str]:
    """Pieces of text in the `style` table, csv, json or markdown. All but a table stream."""
    return _FORMATS[style](columns, rows)


def print_rows(columns: Sequence[str], rows: Iterable[Row], style: str = "table") -> None:
    sys.stdout.writelines(render_rows(columns, rows, style))
    sys.stdout.flush()
