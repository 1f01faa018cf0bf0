"""The checks on a reviewed plan that need no cluster.

A plan's folder comes out of a repository that people edit. The one edit that means something is
deleting a manifest, which vetoes what it stands for. Any other that could mislead is refused.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from resettle.errors import InputError
from resettle.output import printable
from resettle.planfile import automerge, limits, ties
from resettle.planfile.document import Cordon, Move, Plan
from resettle.planfile.folder import (
    ACTION_ANNOTATION,
    CORDONS,
    EVICTIONS,
    PLAN_FILE,
    REPORT_FILE,
    cordon_manifest,
    cordon_path,
    eviction,
    manifest_path,
    read_plan,
)
from resettle.policy.load import from_document
from resettle.policy.model import Policy, Settings
from resettle.policy.syntax import tree
from resettle.policy.syntax.durations import format_duration
from resettle.refusal import Reason, Refusal

_HARMLESS_FILES = (".gitkeep", ".DS_Store", "Thumbs.db")
_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")
_MOST_FAULTS_SHOWN = 10
CLOCK_SLACK = timedelta(hours=1)  # between the exporter's clock and any other


@dataclass(frozen=True)
class Review:
    """What the deleting of manifests left of a plan. The moves divide `plan.moves`, in order."""

    plan: Plan
    approved: tuple[Move, ...]
    vetoed: tuple[Move, ...]  # their manifests were deleted, or that of their node's cordon
    dropped: tuple[Move, ...]  # they fall with a vetoed or dropped move
    cordons: tuple[Cordon, ...]  # the approved ones
    vetoed_cordons: tuple[Cordon, ...]

    @property
    def left(self) -> Plan:
        """The plan with what reviewers deleted, and all that falls with it, listed as blocked."""
        refusal = Refusal(
            Reason.VETOED,
            "its manifest was deleted",
            "restore the manifest before the plan is applied",
        )
        nodes = {cordon.node for cordon in self.vetoed_cordons}
        return ties.without(self.plan, {move.key: refusal for move in self.vetoed}, nodes)


@dataclass(frozen=True)
class Reviewed(Review):
    """A review of a plan that has been verified."""

    policy: Policy
    digest: str
    is_unattended: bool = False  # nobody approved it, so only safe moves may be made


def review(plan: Plan, is_there: Callable[[Path], bool]) -> Review:
    """`is_there` tells whether a manifest, by its path in the plan's folder, is still there."""
    left_open = {cordon.node for cordon in plan.cordons if not is_there(cordon_path(cordon))}
    vetoed = {
        move.key: move
        for move in plan.moves
        if move.node in left_open or not is_there(manifest_path(move))
    }
    dropped = ties.fallout(plan, vetoed)
    lost = vetoed.keys() | dropped.keys()
    return Review(
        plan,
        approved=tuple(move for move in plan.moves if move.key not in lost),
        vetoed=tuple(vetoed.values()),
        dropped=tuple(move for move in plan.moves if move.key in dropped),
        cordons=tuple(ties.cordons_left(plan, lost, left_open)),
        vetoed_cordons=tuple(cordon for cordon in plan.cordons if cordon.node in left_open),
    )


def plan_digest(plan_yaml: bytes) -> str:
    """Of plan.yaml alone, whatever its line endings: vetoes and receipts do not change it."""
    content = plan_yaml.replace(b"\r\n", b"\n")
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def verify_plan(folder: Path, policy: Policy | None = None, unattended: bool = False) -> Reviewed:
    """Raises InputError for a plan that must not be applied, or that goes beyond `policy`.

    A plan on the auto-merge path is always `unattended`. Whether it has expired is checked apart.
    """
    file = folder / PLAN_FILE
    for path in (file, folder / REPORT_FILE):
        if path.is_symlink():
            raise InputError(f"{path}: is a symbolic link, so it is not what was reviewed")
    plan = read_plan(folder)
    used = from_document(plan.policy, f"{file}: policy")
    _refuse(f"{file}: {fault}" for fault in (*_faults_in_plan(plan), *_faults_in_drain(plan)))
    key, lasts = _expiry(plan, used.settings)
    if (plan.expires_at - plan.taken_at).total_seconds() > lasts:
        raise InputError(
            f"{file}: expiresAt is more than {key} ({format_duration(lasts)}) after takenAt"
        )
    if policy:
        policy = policy.for_cluster(plan.cluster.name)
        _refuse(
            (f"{file}: {fault}" for fault in limits.breaches(plan, used, policy)),
            "The plan goes beyond the repository's policy; plan again under that policy.",
        )
    if unattended := unattended or automerge.is_auto_merge_path(folder):
        used = _for_unattended(plan, used, policy, file)
    wanted = {folder / manifest_path(move): eviction(plan, move) for move in plan.moves}
    wanted |= {folder / cordon_path(cordon): cordon_manifest(cordon) for cordon in plan.cordons}
    present = dict.fromkeys((*_files(folder / EVICTIONS), *_files(folder / CORDONS)))
    _refuse([fault for path in present if (fault := _fault_in_file(path, wanted.get(path)))])
    left = review(plan, lambda path: folder / path in present)
    digest = plan_digest(file.read_bytes())
    return Reviewed(**vars(left), policy=used, digest=digest, is_unattended=unattended)


def _expiry(plan: Plan, settings: Settings) -> tuple[str, int]:
    if plan.until_empty:
        return "resettle.drain.expiry", settings.drain.expiry_seconds
    return "resettle.planExpiry", settings.plan_expiry_seconds


def _for_unattended(plan: Plan, used: Policy, kept: Policy | None, file: Path) -> Policy:
    """The plan's policy, but with the repository's word on what is safe."""
    if kept is None:
        raise InputError(
            f"{file}: nobody reviews this plan, so give --policy: "
            "only the repository's policy can say which moves are safe"
        )
    _refuse(
        (f"{file}: {fault}" for fault in automerge.breaches(plan, kept.settings)),
        "The plan needs a person's approval, so it cannot be merged or applied unattended.",
    )
    return replace(used, settings=replace(used.settings, auto_merge=kept.settings.auto_merge))


def require_unexpired(plan: Plan, folder: Path, now: datetime) -> None:
    if plan.taken_at - now > CLOCK_SLACK:
        raise InputError(
            f"{folder}: takenAt lies in the future, so the plan would outlast "
            "its expiry; export and plan again"
        )
    if now >= plan.expires_at:
        raise InputError(
            f"{folder}: the plan expired on {plan.expires_at.astimezone(UTC):%Y-%m-%d at %H:%M} "
            "UTC; export and plan again"
        )


def _refuse(found: Iterable[str], *advice: str) -> None:
    if faults := list(found):
        lines = [printable(fault) for fault in faults[:_MOST_FAULTS_SHOWN]]
        if len(faults) > len(lines):
            lines.append(f"and {len(faults) - len(lines)} more")
        raise InputError("\n".join((*lines, *advice)))


def _faults_in_plan(plan: Plan) -> Iterator[str]:
    waves: dict[str, int] = {}
    uids: set[str] = set()
    last_wave = 0
    nodes: set[str] = set()
    for cordon in plan.cordons:
        if not _NAME.fullmatch(cordon.node):
            yield f"node {cordon.node}: is not a name that Kubernetes allows"
        if cordon.node in nodes:
            yield f"node {cordon.node}: is listed twice"
        if not cordon.uid:
            yield f"node {cordon.node}: has no uid, so its cordon could hit a successor"
        nodes.add(cordon.node)
    for move in plan.moves:
        if not (_NAME.fullmatch(move.namespace) and _NAME.fullmatch(move.pod)):
            yield f"{move.key}: is not a name that Kubernetes allows"
        if move.key in waves or move.uid in uids:
            yield f"{move.key}: is listed twice"
        if not move.uid:
            yield f"{move.key}: has no uid, so its eviction could hit a successor"
        if move.wave < last_wave:
            yield f"{move.key}: is in wave {move.wave}, but comes after wave {last_wave}"
        for key in move.after:
            if waves.get(key, move.wave) >= move.wave:
                yield f"{move.key}: waits for {key}, which is not in an earlier wave"
        waves[move.key], last_wave = move.wave, move.wave
        uids.add(move.uid)


def _faults_in_drain(plan: Plan) -> Iterator[str]:
    """No cap bounds an --until-empty plan, so nothing but the drain may ride on it."""
    if not (plan.drain and plan.drain.until_empty):
        return
    if plan.drain.nodes_at_a_time < 1:
        yield "drain.nodesAtATime must be 1 or more"
    drained = {cordon.node for cordon in plan.cordons if cordon.purpose == "drain"}
    others = (
        *(f"node {one.node}: is not drained" for one in plan.cordons if one.node not in drained),
        *(f"{one.key}: is on no drained node" for one in plan.moves if one.node not in drained),
    )
    yield from (f"{other}, and an --until-empty plan holds only its drain" for other in others)


def _files(path: Path) -> Iterator[Path]:
    """All but folders at or below `path`. Links are listed, never followed."""
    try:
        if path.is_dir() and not path.is_symlink():
            for child in sorted(path.iterdir()):
                yield from _files(child)
        elif os.path.lexists(path) and path.name not in _HARMLESS_FILES:
            yield path
    except OSError as error:
        raise InputError(f"{path}: cannot read: {error.strerror}") from error


def _fault_in_file(path: Path, wanted: dict[str, Any] | None) -> str | None:
    if path.is_symlink() or not path.is_file():
        return f"{path}: is a link or a special file, so it is not what was reviewed"
    if wanted is None:
        return f"{path}: is not listed in plan.yaml; a manifest can be deleted, but never added"
    try:
        documents = tree.parse(tree.read_text(path), str(path))
    except InputError as error:
        return str(error)
    documents = [document for document in documents if not document.is_null]
    if len(documents) != 1:
        count = f"one {wanted['kind']}, not {len(documents)}"
        return f"{path}: must hold {count}; to veto it, delete the file"
    advice = "restore the file, or delete it to veto it"
    for line, difference in _differences(documents[0], wanted, ()):
        return f"{path}:{line}: {difference}; {advice}"
    shown, planned = _action(documents[0].plain()), _action(wanted)
    if shown != planned:
        change = f"{ACTION_ANNOTATION} is {shown!r:.100}, but plan.yaml has {planned!r}"
        return f"{path}: {change}; {advice}"
    return None


def _action(manifest: Any) -> object:
    annotations = manifest["metadata"].get("annotations")
    return annotations.get(ACTION_ANNOTATION, "evict") if isinstance(annotations, dict) else "evict"


def _differences(
    node: tree.Node, wanted: object, place: tuple[str, ...]
) -> Iterator[tuple[int | None, str]]:
    name = ".".join(place) or "the manifest"
    if not isinstance(wanted, dict):
        if type(node.scalar) is not type(wanted) or node.scalar != wanted:
            yield node.line, f"{name} is {node.plain()!r:.100}, but plan.yaml has {wanted!r}"
    elif node.pairs is None:
        yield node.line, f"{name} is not a mapping"
    else:
        # But for the action, annotations only explain, and their wording may change.
        free = {"annotations"} if place == ("metadata",) else set()
        seen = set()
        for key, value in node.pairs:
            inner = (*place, key.text)
            if key.text in seen:
                yield key.line, f"{'.'.join(inner)} is given twice"
            elif key.text not in wanted.keys() | free:
                yield key.line, f"{'.'.join(inner)} is not part of the plan"
            elif key.text not in free:
                yield from _differences(value, wanted[key.text], inner)
            seen.add(key.text)
        for missing in sorted(wanted.keys() - seen - free):
            yield node.line, f"{'.'.join((*place, missing))} is missing"
