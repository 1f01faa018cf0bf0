"""Reading the policy that an earlier release put in a plan or a store."""

import re
from contextlib import suppress
from typing import Any

_OLD_DEFAULTS = {"resettle": {"downtime": "allow", "toSpot": "allow", "surge": {"when": "never"}}}


def upgrade_policy(document: Any) -> Any:
    """What is amiss in the document is left for the policy's reader to say."""
    with suppress(LookupError, TypeError):  # a query in this URL never worked, and is now refused
        prometheus = document["metricsProviders"][-1]["prometheus"]
        prometheus["url"] = re.split("[?#]", prometheus["url"])[0]
    return _filled(document, _OLD_DEFAULTS)


def _filled(document: Any, defaults: Any) -> Any:
    """With the defaults that went unsaid, before each setting was written out."""
    if not (isinstance(document, dict) and isinstance(defaults, dict)):
        return document
    return document | {
        key: _filled(document.get(key, default), default) for key, default in defaults.items()
    }
