"""Putting untrusted text into Markdown, as GitHub, GitLab and Gitea render it."""

import re
from functools import lru_cache

# Forges find mentions, references and links in the rendered text, where a backslash is long gone.
# Only a character inside the token stops them.
_JOINER = "\u2060"
_LIVE_TOKEN = re.compile(
    r"""@ | [#!~%&$^](?=[\w"]) | :(?=//|[\w+-]+:) | www(?=\.) | \bgh(?=-\d)""",
    re.IGNORECASE | re.VERBOSE,
)
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$#{}]")
# At the start of a line these open a list, underline a heading, or run a GitLab quick action.
_LINE_OPENER = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+=/:]))")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]+")


@lru_cache(maxsize=65536)
def escape(text: str) -> str:
    """One line that shows as `text`, in a paragraph or a table cell, and mentions nobody."""
    line = _UNPRINTABLE.sub(" ", text).strip()
    line = _LIVE_TOKEN.sub(lambda token: token[0] + _JOINER, line)
    line = _MARKUP.sub(lambda mark: "\\" + mark[0], line)
    return _LINE_OPENER.sub(lambda opener: opener[0] + "\\", line)


@lru_cache(maxsize=65536)
def code(text: str) -> str:
    """`text` as a code span. What a span could not hold in a table cell is escaped instead."""
    if re.fullmatch(r"[\w./:=+-]+", text, re.ASCII):
        return f"`{text}`"
    return escape(text)
