"""The defaults that plans and stores left unsaid, before they came to write each setting out."""

from typing import Any

_OLD_DEFAULTS = {"resettle": {"downtime": "allow", "toSpot": "allow", "surge": {"when": "never"}}}


def with_old_defaults(document: Any, defaults: Any = _OLD_DEFAULTS) -> Any:
    """What is amiss in the document is left for the policy's reader to say."""
    if not (isinstance(document, dict) and isinstance(defaults, dict)):
        return document
    return document | {
        key: with_old_defaults(document.get(key, default), default)
        for key, default in defaults.items()
    }
