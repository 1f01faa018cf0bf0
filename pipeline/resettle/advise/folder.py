"""The folder of advice: a README, and a file for each patch."""

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path, PurePosixPath

import yaml

from resettle.advise.patches import Advice, Patch
from resettle.advise.run import Advised
from resettle.files import whole_folder
from resettle.manifests.recognition import BUDGET
from resettle.markdown import code, escape
from resettle.output import printable
from resettle.planfile.wording import advice_file
from resettle.snapshot.rows import SnapshotInfo

README = "README.md"

TITLE = "# Advice from resettle"
_HOW_TO_USE = """\
Each patch was tried on the snapshot first: its rollout finishes, and preempts no pod. Nothing has
been changed. Put a patch where the workload's manifests are kept, or the next deploy may undo it:

- With Kustomize, list it under `patches`. A budget that is new goes under `resources`.
- With Helm, set the same fields through the chart's values.
- To apply it directly, run `kubectl patch -f FILE --patch-file FILE`, or for a budget that is new,
  `kubectl apply -f FILE`.

A patch to a Deployment or StatefulSet replaces its pods, as any change to its template does.
"""


class Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    """It also quotes what only kubectl would take for a boolean or a number, such as y or 1e3."""


Dumper.add_implicit_resolver("!quoted", re.compile(r"[yYnN]$|[0-9.]"), list("yYnN0123456789."))


def kept_patches(advised: Sequence[Advised]) -> dict[PurePosixPath, Patch]:
    patches = (patch for each in advised for _, patch in each.advice if patch)
    return {_path(patch): patch for patch in patches if not patch.dropped_for}


def write_advice(advised: Sequence[Advised], info: SnapshotInfo, folder: Path) -> None:
    files = {path: _patch_text(patch) for path, patch in kept_patches(advised).items()}
    files[PurePosixPath(README)] = "\n".join(_readme(advised, info))
    write_files(files, folder)


def write_files(files: Mapping[PurePosixPath, str], folder: Path) -> None:
    """Each starts with the TITLE."""
    with whole_folder(folder, "folder of advice", is_advice) as scratch:
        for path, text in files.items():
            (scratch / path).parent.mkdir(exist_ok=True)
            (scratch / path).write_bytes(text.encode())


def is_advice(folder: Path) -> bool:
    """Whether every file in it was written by `write_files`."""

    def is_ours(file: Path) -> bool:
        with file.open("rb") as stream:
            return stream.read(len(TITLE)) == TITLE.encode()

    files = [path for path in folder.rglob("*") if not path.is_dir()]
    return folder / README in files and all(file.is_file() and is_ours(file) for file in files)


def _path(patch: Patch) -> PurePosixPath:
    """The names have been read as those of a manifest, so they hold no slash."""
    return PurePosixPath(advice_file(patch.namespace, f"{patch.kind}/{patch.name}"))


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def _deployer(advice: Advice) -> list[tuple[str, str]]:
    named = ("Helm release", advice.helm_release), ("Argo CD application", advice.argo_application)
    return [(what, name) for what, name in named if name]


def _warnings(patch: Patch) -> list[str]:
    cause = f"This patch takes the workload down until its new pods are Ready: {patch.downtime}."
    return [cause] if patch.downtime else []


@cache
def _wrapped(note: str) -> list[str]:
    return textwrap.wrap(note, 98, break_on_hyphens=False)


def _patch_text(patch: Patch) -> str:
    first = patch.advice[0]
    notes = [f"{_sentence(each.message)} So: {each.remedy}." for each in patch.advice]
    notes += [f"{first.object} comes from the {what} {name}." for what, name in _deployer(first)]
    if patch.kind != BUDGET:
        notes.append("This patch changes the pod template, as a deploy does.")
    notes += _warnings(patch)
    if patch.is_new:
        notes.append("This is a new object: list it under Kustomize's resources, or apply it.")
    else:
        notes.append("To apply it directly: kubectl patch -f FILE --patch-file FILE")
    lines = [f"{TITLE}, for {first.object}."]
    for note in dict.fromkeys(notes):
        lines += (f"# {line}" for line in _wrapped(note))
    # YAML allows no U+FFFE or U+FFFF, even in a comment.
    comment = re.sub("[\ufffe\uffff]", "?", "\n".join(map(printable, lines)))
    return f"{comment}\n{yaml.dump(patch.document, Dumper=Dumper, sort_keys=False)}"


def _readme(advised: Sequence[Advised], info: SnapshotInfo) -> Iterator[str]:
    yield f"{TITLE}\n"
    when = f"The cluster {code(info.cluster)}, as it was on {info.taken_at:%Y-%m-%d at %H:%M} UTC"
    if not advised:
        yield f"{when}, needs no change to its manifests.\n"
        return
    yield f"{when}. The workloads with the most at stake come first.\n"
    yield _HOW_TO_USE
    for rank, each in enumerate(advised, 1):
        first = each.advice[0][0]
        yield f"## {rank}. {code('/'.join(each.key))}\n"
        facts = [f"It has {first.pods} pod{'s' * (first.pods != 1)}."]
        if first.workload != first.object:
            facts.append(f"It belongs to {code(first.workload)}.")
        facts += [f"It comes from the {what} {code(name)}." for what, name in _deployer(first)]
        if each.times_moved > 1:
            facts.append(f"**{each.times_moved} plans have had to move it.**")
        yield f"{' '.join(facts)}\n"
        yield from (_item(advice, patch) for advice, patch in each.advice)
        yield ""


def _item(advice: Advice, patch: Patch | None) -> str:
    words = f"- {escape(_sentence(advice.message))} {escape(_sentence(advice.remedy))}"
    if patch is None:
        return words
    if patch.dropped_for:
        return f"{words} The patch for this was dropped: {escape(patch.dropped_for)}."
    words += "".join(f" **{escape(each)}**" for each in _warnings(patch))
    return f"{words} Patch: [{_path(patch)}]({_path(patch)})"
