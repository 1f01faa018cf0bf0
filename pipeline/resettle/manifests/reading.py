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
from resettle.export.kinds import Kind
from resettle.export.objects.base import ApiObject
from resettle.manifests import recognition
from resettle.manifests.recognition import field_of, word_at
from resettle.policy.syntax import tree
from resettle.policy.syntax.value import Source, Value, Warn, quoted

STDIN, STANDARD_INPUT = Path("-"), "standard input"
ACCEPT = "resettle.io/accept-"
_SUFFIXES = (".yaml", ".yml", ".json")
_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")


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
    others: list[Manifest] = field(default_factory=list)  # only quotas count these
    passed_over: Counter[str] = field(default_factory=Counter)  # the others, and Helm's tests


def read_manifests(paths: Sequence[Path], namespace: str, warn: Warn) -> Manifests:
    """`namespace` is that of the objects that name none."""
    if not _NAME.fullmatch(namespace):
        raise InputError(f"--namespace: {quoted(namespace)} is not the name of a namespace")
    found = Manifests()
    for path in dict.fromkeys(paths):
        before = len(found.objects) + found.passed_over.total()
        for file in _files(path):
            source = Source(_name(file), warn)
            add_manifests(found, tree.parse(_text(file, warn), source.name), source, namespace)
        if len(found.objects) + found.passed_over.total() == before:
            raise InputError(f"{_name(path)}: holds no Kubernetes objects")
    if not any(each.kind.name in recognition.JUDGED for each in found.objects):
        kinds = found.passed_over + Counter(each.kind.name for each in found.objects)
        raise InputError(
            f"{', '.join(map(_name, paths))}: there is nothing to judge: no workload, budget, "
            f"autoscaler or claim would be deployed. Found: {counted(kinds)}"
        )
    return found


def add_manifests(
    found: Manifests, documents: Sequence[tree.Node], source: Source, namespace: str
) -> None:
    for document in documents:
        _refuse_templates(document, source)
        for value in _objects(Value(document, source)):
            kind = recognition.kind_of(value)
            if kind and recognition.is_part_of_a_deploy(value):
                found.objects.append(_manifest(value, kind, namespace))
                continue
            found.passed_over[word_at(value, "kind")] += 1
            if not kind and (cause := recognition.why_unjudged(value)):
                value.warn(cause)
            if not kind and not field_of(value, "metadata", "annotations", "helm.sh/hook"):
                found.others.append(_outline(value, namespace))


def counted(kinds: Counter[str]) -> str:
    return ", ".join(f"{count} {kind}" for kind, count in sorted(kinds.items()))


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
            raise Value(key, source).error(recognition.UNRENDERED)
        _refuse_templates(child, source)
    for child in node.items or ():
        _refuse_templates(child, source)


def _objects(value: Value) -> Iterator[Value]:
    """The object itself, or those of a list."""
    if value.node.is_null:
        return
    recognition.refuse_miscased(value, "apiVersion", "kind")
    keys = [key for key, _ in value.all_children()]
    for key in ("apiVersion", "kind"):
        if keys.count(key) > 1:
            second = [child for name, child in value.all_children() if name == key][1]
            raise second.error("is given twice; put a line of `---` between two objects")
    kind, items = word_at(value, "kind"), value if value.is_list else field_of(value, "items")
    if kind.lower().endswith(("list", "lists")) and "spec" not in keys:
        _refuse_misspelt_list(value, kind)
    if value.is_list or (kind.endswith("List") and "items" in keys):
        if items and not items.is_list:
            raise items.error("expected a list")
        for item in items.elements() if items else ():
            yield from _objects(Value(_stamped(item.node, value), value.source))
    elif kind:
        yield value
    elif not value.is_mapping:
        raise value.error("expected a Kubernetes object")
    elif {"metadata", "spec", "items"}.intersection(keys):
        raise value.error("this object has no `kind`")
    else:
        value.warn("passed over, as it is not a Kubernetes object")


def _refuse_misspelt_list(value: Value, kind: str) -> None:
    """Its objects would be passed over with it."""
    for key, child in value.all_children():
        if child.is_list and any(field_of(each, "metadata") for each in child.elements()):
            if key != "items":
                raise child.error("unknown field; did you mean items?")
            if not kind.endswith("List"):
                meant = kind[: kind.lower().rindex("list")]
                cause = f"unknown kind {quoted(kind)}; did you mean {meant}List?"
                raise (field_of(value, "kind") or value).error(cause)


def _stamped(item: tree.Node, parent: Value) -> tree.Node:
    """The items of a DeploymentList need not say what they are."""
    kind = word_at(parent, "kind").removesuffix("List")
    if not kind or item.pairs is None:
        return item
    own = {key.text for key, _ in item.pairs}
    implied = {"kind": kind, "apiVersion": word_at(parent, "apiVersion")}
    added = tree.from_plain({k: v for k, v in implied.items() if k not in own}, "").pairs or []
    return tree.Node(item.line, pairs=added + item.pairs)


def _manifest(value: Value, kind: Kind, namespace: str) -> Manifest:
    name = word_at(value, "metadata", "name")
    name = name or word_at(value, "metadata", "generateName").strip("-")
    namespace = word_at(value, "metadata", "namespace") or namespace
    if not name:
        raise value.error(f"this {kind.name} has no metadata.name")
    for key, given in (("name", name), ("namespace", namespace)):
        if not _NAME.fullmatch(given):
            written = field_of(value, "metadata", key) or value
            recognition.refuse_placeholder(written)
            raise written.mismatch("lower-case letters, digits, `-` and `.`")
    return Manifest(kind, namespace if kind.is_namespaced else "", name, value)


def _outline(value: Value, namespace: str) -> Manifest:
    """Its name, its place and the findings that it accepts. The rest may be a secret."""
    name, notes = word_at(value, "kind"), field_of(value, "metadata", "annotations")
    plural = re.sub(r"(?<=[^aeiou])y$", "ie", re.sub(r"(?<=s)$", "e", name.lower())) + "s"
    kind = Kind(name, word_at(value, "apiVersion"), plural, "", ApiObject, lambda *_: ())
    given = notes.children() if notes else ()
    accepted = {key: each.node.text for key, each in given if key.startswith(ACCEPT)}
    node = tree.from_plain({"metadata": {"annotations": accepted}}, value.source.name)
    node.line = value.node.line
    namespace = word_at(value, "metadata", "namespace") or namespace
    return Manifest(kind, namespace, word_at(value, "metadata", "name"), Value(node, value.source))
