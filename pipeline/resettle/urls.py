"""Credentials in URLs. A URL is copied into plans, receipts and logs, so it may hold none."""

import re
from collections.abc import Sequence


def may_hold_credentials(url: str) -> bool:
    """Whether it has a user, a query or a fragment, none of which a server's address needs.

    The text is not parsed, since a password with a slash in it would pass for a port and a path.
    """
    return bool(re.search(r"[?#]|^(?!\w+://[^/:@]+(:\d+)?/).*@", url))


def redact(text: str, secrets: Sequence[str] = ()) -> str:
    """`text` without `secrets`, and without the user or the tokens of any URL."""
    for secret in secrets:
        text = text.replace(secret, "***")
    text = re.sub(r"(?<=://)[^/\s]+@", "***@", text)
    return re.sub(r"(?i)([?&#]\w*(?:token|key|secret|password)=)[^&\s'\"]+", r"\1***", text)
