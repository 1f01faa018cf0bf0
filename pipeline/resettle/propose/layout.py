"""Where things are in a user's repository.

A slot is the place of one proposal: CLUSTER, or CLUSTER+GROUP under --split. It has a folder and a
branch. (Git cannot hold the branches resettle/CLUSTER and resettle/CLUSTER/GROUP at once.)
"""

import re

from resettle.names import safe_name

PLANS = "plans"
RECORDS_BRANCH = "resettle-records"
BRANCH_PREFIX = "resettle/"


def slot_of(cluster: str, group: str | None = None) -> str:
    return safe_name(cluster) + ("" if group is None else f"+{safe_name(group)}")


def is_slot(name: str, cluster: str) -> bool:
    return bool(re.fullmatch(re.escape(safe_name(cluster)) + r"(\+[a-z0-9][a-z0-9._-]*)?", name))


def folder_of(slot: str) -> str:
    return f"{PLANS}/{slot}"


def branch_of(slot: str) -> str:
    return BRANCH_PREFIX + slot


def slot_on(branch: str | None, cluster: str) -> str | None:
    """The slot whose branch this is, if it is one of the cluster's."""
    name = (branch or "").removeprefix(BRANCH_PREFIX)
    return name if name != branch and is_slot(name, cluster) else None
