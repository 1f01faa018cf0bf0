"""Putting untrusted text into Markdown, as GitHub, GitLab and Gitea render it."""

import re
from functools import lru_cache

# Forges find mentions, references and links in the rendered text, where a backslash is long gone.
# Only a character inside the token stops them.
_JOINER = "\u2060"
_SIGIL = re.compile(r"""@ | [#!~%&$^](?=[\w"]) | :(?=//|[\w+-]+:)""", re.VERBOSE)
_PREFIX = re.compile(r"www(?=\.) | \bgh(?=-\d)", re.IGNORECASE | re.VERBOSE)
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|\{(?=[+-])")
# At the start of a line these open a list, underline a heading, or run a GitLab quick action.
_LINE_OPENER = re.compile(r"\d+(?=[.)](?: |$))|(?=[-+=/:])")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]+")
# Most text holds none of these, and finding that out is much faster than escaping it.
_SUSPECT = re.compile(r"[^a-zA-Z0-9 ,.;()=/'\"+?-](?:(?<!:)|(?=//|[\w+-]+:))")
_STAND_IN = "\N{OBJECT REPLACEMENT CHARACTER}"
_NAME = re.compile(r"[\w./:=+-]+", re.ASCII)

_SPAN = re.compile(r"(?<![^ (])`([\w-][\w .,/:=!(){}\[\]'+-]*)`(?![^ .,;:)])", re.ASCII)


@lru_cache(maxsize=1024)
def escape(text: str) -> str:
    """One line that shows as `text`, in a paragraph or a table cell, and mentions nobody."""
    line, lower = text.strip(), text.lower()
    if "www." in lower or "gh-" in lower:
        line = _PREFIX.sub(_break_token, line)
    if _SUSPECT.search(line):
        line = _SIGIL.sub(_break_token, _UNPRINTABLE.sub(" ", line).strip())
        line = _MARKUP.sub(lambda mark: "\\" + mark[0], line)
    if opener := _LINE_OPENER.match(line):
        return f"{opener[0]}\\{line[opener.end() :]}"
    return line


def prose(text: str) -> str:
    """A sentence of resettle's own, in which backticks mark a setting or a command."""
    spans = iter(_SPAN.findall(text))
    line = escape(_SPAN.sub(_STAND_IN, text.replace(_STAND_IN, " ")))
    return re.sub(_STAND_IN, lambda _: f"`{next(spans)}`", line)


def code(text: str) -> str:
    """`text` as a code span. What a span could not hold in a table cell is escaped instead."""
    return f"`{text}`" if _NAME.fullmatch(text) else escape(text)


def _break_token(start: re.Match[str]) -> str:
    return start[0] + _JOINER
