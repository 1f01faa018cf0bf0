"""Telling from its start whether a file that was found in a bundle holds what a snapshot needs."""

import re

from resettle.export.dumps.layout import Layout
from resettle.export.kinds import AUTOSCALER_STATUS, BY_NAME
from resettle.export.objects import autoscaler_status

SNIFFED_BYTES = 2**22
_KIND = re.compile(rb"""kind["']?\s*:\s*["']?(\w+)""")
_SIGN_OF_OBJECTS = re.compile(rb"""apiVersion|(?:items|metadata)["']?\s*:""")
_TABLE_OF_PODS_OR_NODES = re.compile(rb"\s*NAME.*(READY +STATUS|STATUS +ROLES)")
_NEEDED = {
    f"{name}{end}".encode()
    for name in BY_NAME.keys() - {AUTOSCALER_STATUS.name}
    for end in ("", "List")
}
_NAMES_THE_STATUS = re.compile(rf"""name["']?\s*:\s*["']?{autoscaler_status.NAME}\b""".encode())


def names_a_kind(start: bytes) -> bool:
    return not {b"List", b"Status"}.issuperset(_KIND.findall(start))


def is_worth_reading(start: bytes, layout: Layout) -> bool:
    """Not if it is whole, and names only other kinds: most of a bundle, and slow to parse."""
    if _TABLE_OF_PODS_OR_NODES.match(start):
        return True
    if not _SIGN_OF_OBJECTS.search(start, 0, 2**16):
        return bool(layout.kind and layout.kind.is_required) and start.lstrip()[:1] in b"{\0"
    kinds = set(_KIND.findall(start)) - {b"List"}
    if kinds & {b"ConfigMap", b"ConfigMapList"} and _NAMES_THE_STATUS.search(start):
        return True
    return bool(layout.kind or not kinds or kinds & _NEEDED or len(start) >= SNIFFED_BYTES)


def is_needed(start: bytes, layout: Layout) -> bool:
    """Goes by the least indented `kind`, as events and owner references name kinds too."""
    if _TABLE_OF_PODS_OR_NODES.match(start):
        return True
    found = []
    for match in _KIND.finditer(start, 0, 2**16):
        if match[1] not in (b"List", b"Status"):
            found.append((match.start() - start.rfind(b"\n", 0, match.start()), match[1]))
    outermost = min(found, default=(0,))[0]
    is_named = any(kind in _NEEDED for indent, kind in found if indent == outermost)
    return is_named or layout.kind is not None
