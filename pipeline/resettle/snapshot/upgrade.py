"""What older snapshots lack. No other code knows of snapshot formats.

A table that came later is read as empty, and a column as its default in `rows`, so that default
must be the careful reading of "not recorded". A new field of a nested struct is read as null, and
needs no entry here.
"""

from itertools import chain
from typing import Any

import msgspec

from resettle.errors import InputError
from resettle.snapshot.rows import FORMAT_VERSION, SnapshotInfo

# The tables, and the columns of older tables, that each format brought.
_TABLES_SINCE: dict[int, list[str]] = {
    2: ["limit_ranges", "limit_range_refusals", "csi_nodes"],
    3: ["storage_classes", "autoscalers"],
    4: [
        "scaled_objects",
        "node_pools",
        "node_claims",
        "autoscaler_statuses",
        "csi_drivers",
        "runtime_classes",
        "device_classes",
    ],
}
_COLUMNS_SINCE: dict[int, dict[str, str]] = {
    2: {
        "snapshot": "server_version",
        "nodes": "kubelet_version declared_features",
        "owners": "is_past_deadline",
        "pod_specs": "security_violations required_features is_in_gang has_eviction_responders",
    },
    3: {
        "snapshot": "lacks_pods",
        "owners": "labels annotations max_surge max_unavailable template_labels",
        "pod_specs": "has_readiness_gates ephemeral_volumes",
        "services": "type",
    },
    4: {
        "snapshot": "unrecorded",
        "nodes": "capacity",
        "owners": "min_ready_seconds template_claims claim_templates service_name completions "
        "completion_mode",
        "pod_specs": "unstated runtime_class_name",
        "volumes": "local_source kept_for class_name capacity_bytes offered_modes is_available",
        "claims": "storage_bytes",
        "storage_classes": "allows_expansion",
    },
}
# What no default can stand in for. Other code finds these words in `SnapshotInfo.unrecorded`.
_UNRECORDED_BEFORE = {
    2: ("has_surge", "node_features"),
    3: ("toleration_seconds", "rollout_limits"),
    4: ("mount_paths", "comparable_spec_ids"),
}
ADDED_TABLES = tuple(chain(*_TABLES_SINCE.values()))
"""The last of them is in no snapshot of an older format."""
ADDED_COLUMNS = frozenset(chain(*_COLUMNS_SINCE.values()))
"""The tables that have gained columns."""


def info_of(row: dict[str, Any], source: object) -> SnapshotInfo:
    if row["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{source}: snapshot format {row['format_version']} is newer than this resettle "
            f"reads ({FORMAT_VERSION}); upgrade resettle"
        )
    later = (words for each, words in _UNRECORDED_BEFORE.items() if each > row["format_version"])
    return msgspec.convert(row | {"unrecorded": tuple(chain(*later))}, SnapshotInfo)


def may_lack_table(info: SnapshotInfo, name: str) -> bool:
    return any(name in _TABLES_SINCE[each] for each in _TABLES_SINCE if each > info.format_version)


def later_columns(info: SnapshotInfo, name: str) -> set[str]:
    later = (added for each, added in _COLUMNS_SINCE.items() if each > info.format_version)
    return {column for added in later for column in added.get(name, "").split()}
