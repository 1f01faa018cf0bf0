"""Manifests from files, folders and standard input, each with the place where it stands."""

import io
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from resettle.errors import InputError
from resettle.export.dumps.encoding import utf8_blocks
from resettle.export.dumps.framing import DumpError
from resettle.export.dumps.noise import without_noise
from resettle.export.kinds import BY_NAME, Kind, find_kind
from resettle.export.objects.base import group_of
from resettle.policy.syntax import tree
from resettle.policy.syntax.value import Source, Value, Warn, quoted, suggestion

STDIN, STANDARD_INPUT = Path("-"), "standard input"
WORKLOADS = (
    *("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController"),
    *("Job", "CronJob", "Pod"),
)
BUDGET = "PodDisruptionBudget"
# These are not judged, but bear on whether a workload is admitted and how many pods it has.
_SURROUNDINGS = (
    *("Namespace", "PriorityClass", "Service", "ResourceQuota", "LimitRange"),
    *("PersistentVolumeClaim", "HorizontalPodAutoscaler"),
)
_READ = (*WORKLOADS, BUDGET, *_SURROUNDINGS)
_WORKLOAD_GROUPS = ("apps", "batch", "policy")
_OTHERS_OF_THOSE_GROUPS = ("ControllerRevision", "Eviction", "PodSecurityPolicy")
_SUFFIXES = (".yaml", ".yml", ".json")
_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")
_PLACEHOLDER = re.compile(r"\{\{|\$\{")
UNRENDERED = "this is a template; render it first, as with `helm template`"


@dataclass(frozen=True)
class Manifest:
    kind: Kind
    namespace: str  # empty for a kind that has none
    name: str
    value: Value

    @property
    def title(self) -> str:
        return f"{self.kind.name}/{self.name}"

    def at(self, *keys: str) -> Value | None:
        return field_of(self.value, *keys)

    def nearest(self, *keys: str) -> Value:
        """The field, or as much of the way to it as is written."""
        return self.at(*keys) or self.nearest(*keys[:-1])


@dataclass
class Manifests:
    objects: list[Manifest] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)  # only their kinds are kept


def field_of(value: Value, *keys: str) -> Value | None:
    """As for kubectl, null means absent, and of a repeated key the last counts."""
    found: Value | None = value
    for key in keys:
        found = dict(found.all_children()).get(key) if found else None
    return None if found is None or found.node.is_null else found


def read_manifests(paths: Sequence[Path], namespace: str, warn: Warn) -> Manifests:
    """`namespace` is that of the objects that name none."""
    if not _NAME.fullmatch(namespace):
        raise InputError(f"--namespace: {quoted(namespace)} is not the name of a namespace")
    found = Manifests()
    for path in dict.fromkeys(paths):
        before = len(found.objects) + found.passed_over.total()
        for file in _files(path):
            add_manifests(found, _text(file, warn), Source(_name(file), warn), namespace)
        if len(found.objects) + found.passed_over.total() == before:
            raise InputError(f"{_name(path)}: holds no Kubernetes objects")
    return found


def add_manifests(found: Manifests, text: str, source: Source, namespace: str) -> None:
    for document in tree.parse(text, source.name):
        _refuse_templates(document, source)
        for value in _objects(Value(document, source)):
            if manifest := _manifest(value, namespace):
                found.objects.append(manifest)
            else:
                found.passed_over[_word(value, "kind")] += 1


def refuse_placeholder(value: Value) -> None:
    if _PLACEHOLDER.search(value.node.text):
        raise value.error(f"{quoted(value.node.text)} is not filled in: {UNRENDERED}")


def _name(path: Path) -> str:
    return STANDARD_INPUT if path == STDIN else str(path)


def _files(path: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot read: {error.strerror}") from error

    if path == STDIN or not path.is_dir():
        yield path
        return
    for parent, folders, names in os.walk(path, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if name.lower().endswith(_SUFFIXES) and not name.startswith("."):
                yield Path(parent, name)


def _text(file: Path, warn: Warn) -> str:
    name = _name(file)
    try:
        if file == STDIN:
            raw = sys.stdin.buffer.read(tree.MAX_BYTES + 1)
        else:
            with file.open("rb") as stream:
                raw = stream.read(tree.MAX_BYTES + 1)
        if len(raw) > tree.MAX_BYTES:
            raise DumpError(f"larger than the limit of {tree.MAX_BYTES >> 20} MiB; split it")
        buffer: Any = io.BytesIO(raw)
        blocks = utf8_blocks(io.BufferedReader(buffer))
        lines = b"".join(without_noise(blocks, lambda remark: warn(f"{name}: {remark}")))
    except OSError as error:
        raise InputError(f"{name}: cannot read: {error.strerror}") from error
    except DumpError as error:
        raise InputError(f"{name}: {error}") from error
    return lines.removeprefix(b"\n").decode(errors="replace")


def _refuse_templates(node: tree.Node, source: Source) -> None:
    """`{{ name }}` is valid YAML: a mapping whose key is a mapping."""
    for key, child in node.pairs or ():
        if key.pairs is not None:
            raise Value(key, source).error(UNRENDERED)
        _refuse_templates(child, source)
    for child in node.items or ():
        _refuse_templates(child, source)


def _objects(value: Value) -> Iterator[Value]:
    """The object itself, or those of a list."""
    if value.node.is_null:
        return
    keys = [key for key, _ in value.all_children()]
    for key in ("apiVersion", "kind"):
        if keys.count(key) > 1:
            second = [child for name, child in value.all_children() if name == key][1]
            raise second.error("is given twice; put a line of `---` between two objects")
    kind, items = _word(value, "kind"), value if value.is_list else field_of(value, "items")
    if value.is_list or (kind.endswith("List") and "items" in keys):
        for item in items.elements() if items else ():
            yield from _objects(Value(_stamped(item.node, value), value.source))
    elif kind:
        yield value
    elif not value.is_mapping:
        raise value.error("expected a Kubernetes object")
    elif "metadata" in keys or "spec" in keys:
        raise value.error("this object has no `kind`")
    else:
        value.warn("passed over, as it is not a Kubernetes object")


def _stamped(item: tree.Node, parent: Value) -> tree.Node:
    """The items of a DeploymentList need not say what they are."""
    kind = _word(parent, "kind").removesuffix("List")
    if not kind or item.pairs is None:
        return item
    own = {key.text for key, _ in item.pairs}
    implied = {"kind": kind, "apiVersion": _word(parent, "apiVersion")}
    added = tree.from_plain({k: v for k, v in implied.items() if k not in own}, "").pairs or []
    return tree.Node(item.line, pairs=added + item.pairs)


def _word(value: Value, *keys: str) -> str:
    found = field_of(value, *keys)
    return found.node.text if found else ""


def _manifest(value: Value, namespace: str) -> Manifest | None:
    kind = _kind(value)
    hooks = _word(value, "metadata", "annotations", "helm.sh/hook")
    # Helm prints its tests and every hook, but runs only these on the way in.
    if kind is None or (hooks and not re.search("install|upgrade", hooks)):
        return None
    name = _word(value, "metadata", "name") or _word(value, "metadata", "generateName").strip("-")
    namespace = _word(value, "metadata", "namespace") or namespace
    if not name:
        raise value.error(f"this {kind.name} has no metadata.name")
    for key, given in (("name", name), ("namespace", namespace)):
        if not _NAME.fullmatch(given):
            written = field_of(value, "metadata", key) or value
            refuse_placeholder(written)
            raise written.mismatch("lower-case letters, digits, `-` and `.`")
    return Manifest(kind, namespace if kind.is_namespaced else "", name, value)


def _kind(value: Value) -> Kind | None:
    """None for a kind that says nothing of placement. A slip must not pass for one of those."""
    name, version = _word(value, "kind"), _word(value, "apiVersion")
    written = field_of(value, "apiVersion") or value
    refuse_placeholder(written)
    if name == "Kustomization" and not version.startswith("kustomize.toolkit."):
        value.warn("this is not carried out; give the output of `kustomize build` instead")
    if name not in _READ:
        is_slip = group_of(version) in _WORKLOAD_GROUPS and name not in _OTHERS_OF_THOSE_GROUPS
        if is_slip or (name.lower() in map(str.lower, _READ) and "." not in group_of(version)):
            raise (field_of(value, "kind") or value).error(
                f"unknown kind {quoted(name)}; {suggestion(name, _READ)}"
            )
        if (name, group_of(version)) == ("Rollout", BY_NAME["Rollout"].group):
            value.warn("an Argo Rollout is not judged")
        return None
    kind = BY_NAME[name]
    if not version or not find_kind(name, version):
        if "." in group_of(version):  # a custom resource of the same name
            return None
        raise written.error(f"a {name} needs `apiVersion: {kind.api_version}`")
    if version not in (kind.api_version, "autoscaling/v1"):
        written.warn(f"read as {kind.api_version}; today's clusters do not serve {quoted(version)}")
    return kind
