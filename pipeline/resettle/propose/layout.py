"""Where things are in a user's repository.

A slot is the place of one proposal, and has a folder and a branch. It is CLUSTER, CLUSTER+GROUP
under --split, CLUSTER+auto for moves that merge by themselves, or CLUSTER+drain+NAME. (Git cannot
hold the branches resettle/CLUSTER and resettle/CLUSTER/GROUP at once.)
"""

import re
from collections.abc import Iterable

from resettle.names import safe_name
from resettle.planfile.automerge import AUTO_SUFFIX

PLANS = "plans"
RECORDS_BRANCH = "resettle-records"
BRANCH_PREFIX = "resettle/"
_DRAIN = "+drain+"


def slot_of(cluster: str, group: str | None = None) -> str:
    """A group that is called auto must not land on the path that needs no approval."""
    slot = safe_name(cluster) + ("" if group is None else f"+{safe_name(group)}")
    return f"{slot}--group" if is_auto(slot) else slot


def auto_slot(cluster: str) -> str:
    return safe_name(cluster) + AUTO_SUFFIX


def drain_slot(cluster: str, selectors: Iterable[str]) -> str:
    slot = safe_name(cluster) + _DRAIN + safe_name(" ".join(sorted(set(selectors))))
    return f"{slot}--node" if is_auto(slot) else slot


def is_auto(slot: str) -> bool:
    return slot.endswith(AUTO_SUFFIX)


def is_drain(slot: str) -> bool:
    return _DRAIN in slot


def is_slot(name: str, cluster: str) -> bool:
    rest = r"((\+drain)?\+[a-z0-9][a-z0-9._-]*)?"
    return bool(re.fullmatch(re.escape(safe_name(cluster)) + rest, name))


def folder_of(slot: str) -> str:
    return f"{PLANS}/{slot}"


def branch_of(slot: str) -> str:
    return BRANCH_PREFIX + slot


def slot_on(branch: str | None, cluster: str) -> str | None:
    """The slot whose branch this is, if it is one of the cluster's."""
    name = (branch or "").removeprefix(BRANCH_PREFIX)
    return name if name != branch and is_slot(name, cluster) else None
