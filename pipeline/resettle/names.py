"""The one spelling of a cluster's or group's name in paths and git branches."""

import hashlib
import re

_PLAIN = re.compile(r"[a-z0-9]+([._-][a-z0-9]+)*")
_LONGEST = 80


def safe_name(name: str) -> str:
    """`name` itself if it is plain and lower-case, else a readable form, `--` and a digest.

    A plain name never holds `--`, so two names never share a spelling, even on a file system
    that ignores case.
    """
    if len(name) <= _LONGEST and _PLAIN.fullmatch(name) and not name.endswith(".lock"):
        return name
    readable = re.sub(r"[^a-z0-9]+", "-", name.lower())[-_LONGEST:].strip("-") or "x"
    digest = hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()
    return f"{readable}--{digest[:12]}"
