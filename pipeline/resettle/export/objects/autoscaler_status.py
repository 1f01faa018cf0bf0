"""The ConfigMap in which Cluster Autoscaler lists its groups: as text up to 1.29, then as YAML."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
import yaml
from msgspec import Meta

from resettle.bounded_yaml import Loader
from resettle.export.objects.base import ApiObject, Metadata, Wire
from resettle.snapshot import rows

NAME = "cluster-autoscaler-status"

_Size = Annotated[int, Meta(ge=0, lt=2**31)]
_TEXT_START = "Cluster-autoscaler status at"
_TEXT_GROUP = re.compile(
    r"(?P<name>\S+)\s+Health: +(?P<status>\w+) \(.*?\bregistered=(?P<total>\d+).*?"
    r"cloudProviderTarget=(?P<target>\d+) \(minSize=(?P<min>\d+), maxSize=(?P<max>\d+)\)"
)


class _Metadata(Metadata, frozen=True):
    annotations: dict[str, Any] | None = None  # type: ignore[assignment]


class ConfigMap(ApiObject, frozen=True):
    metadata: _Metadata
    data: dict[str, Any] = {}


class _Registered(Wire, frozen=True):
    total: _Size | None = None


class _NodeCounts(Wire, frozen=True):
    registered: _Registered = _Registered()


class _Condition(Wire, frozen=True):
    status: str = ""


class _Health(Wire, frozen=True):
    min_size: _Size
    max_size: _Size
    cloud_provider_target: _Size = 0
    status: str = ""
    node_counts: _NodeCounts = _NodeCounts()


class _Group(Wire, frozen=True):
    name: str
    health: _Health
    scale_up: _Condition = _Condition()


class _ClusterWide(Wire, frozen=True):
    health: _Condition = _Condition()


class _Status(Wire, frozen=True):
    node_groups: Annotated[tuple[_Group, ...], Meta(min_length=1)]
    cluster_wide: _ClusterWide = _ClusterWide()


def status_rows(given: ConfigMap) -> list[rows.AutoscalerStatus]:
    """None of another ConfigMap, and one with no name of a status that cannot be read."""
    if given.metadata.name != NAME:
        return []
    text, namespace = str(given.data.get("status", "")), given.metadata.namespace
    try:
        plain = _from_text(text) if _TEXT_START in text else _from_yaml(text)
        status = msgspec.convert(plain, _Status, strict=False)
    except (ValueError, yaml.YAMLError):
        return [rows.AutoscalerStatus(namespace)]
    return [
        rows.AutoscalerStatus(
            namespace,
            group.name,
            group.health.min_size,
            group.health.max_size,
            group.health.cloud_provider_target,
            group.health.node_counts.registered.total,
            "Unhealthy" not in (group.health.status, status.cluster_wide.health.status),
            group.scale_up.status == "Backoff",
            _written_at(given),
        )
        for group in status.node_groups
    ]


def _from_yaml(text: str) -> object:
    loader = Loader(text)
    return next(map(loader.value, loader.documents()), None)


def _from_text(text: str) -> object:
    """In the shape of the YAML."""
    whole, *parts = re.split(r"^ *Name: +", text, flags=re.MULTILINE)
    groups = []
    for part in parts:
        if not (found := _TEXT_GROUP.match(part)):
            raise ValueError("a group has no sizes")
        health = {
            "status": found["status"],
            "minSize": found["min"],
            "maxSize": found["max"],
            "cloudProviderTarget": found["target"],
            "nodeCounts": {"registered": {"total": found["total"]}},
        }
        groups.append({"name": found["name"], "health": health, "scaleUp": _of("ScaleUp", part)})
    return {"nodeGroups": groups, "clusterWide": {"health": _of("Health", whole)}}


def _of(condition: str, text: str) -> dict[str, str]:
    found = re.search(rf"{condition}: +(\w+)", text)
    return {"status": found[1] if found else ""}


def _written_at(given: ConfigMap) -> datetime | None:
    """To the second. The annotation has Go's own form: 2024-01-02 03:04:05.6 +0000 UTC."""
    stated = (given.metadata.annotations or {}).get("cluster-autoscaler.kubernetes.io/last-updated")
    with suppress(ValueError, OverflowError):
        day, time, offset, *_ = str(stated).split()
        return datetime.fromisoformat(f"{day}T{time[:8]}{offset}").astimezone(UTC)
    return None
