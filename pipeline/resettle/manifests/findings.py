"""What is wrong with a manifest, and the annotation that accepts it."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum

from resettle.manifests.reading import ACCEPT, Manifest
from resettle.manifests.workloads import Key
from resettle.policy.syntax.value import quoted, suggestion
from resettle.refusal import Reason, Refusal

COLUMNS = (
    "file",
    "line",
    "namespace",
    "workload",
    "check",
    "status",
    "message",
    "remedy",
    "reason",
)


class Check(StrEnum):
    ADMISSION = "admission"
    FIT = "fit"
    PREEMPTION = "preemption"
    ROLLOUT = "rollout"
    NEXT_ROLLOUT = "next-rollout"
    BUDGET = "budget"
    SURVIVAL = "survival"


@dataclass(frozen=True)
class Finding:
    key: Key
    check: Check
    message: str
    remedy: str
    manifest: Manifest | None = None
    is_unknown: bool = False  # the model cannot tell
    reason: str | None = None  # for which it is accepted
    subject: Hashable = None  # tells apart the findings of one check on one workload
    pods: int = 1  # how many it harms
    cause: Refusal | None = None  # where a change to the manifest might do away with it

    @property
    def status(self) -> str:
        return "accepted" if self.reason else "unknown" if self.is_unknown else "failed"

    @property
    def identity(self) -> Hashable:
        return self.key, self.check, self.subject

    @property
    def file(self) -> str | None:
        return self.manifest.value.source.name if self.manifest else None

    @property
    def line(self) -> int | None:
        return self.manifest.value.node.line if self.manifest else None

    @property
    def row(self) -> tuple[object, ...]:
        """The values of `COLUMNS`."""
        words = self.status, self.message, self.remedy, self.reason
        return self.file, self.line, *self.key, str(self.check), *words

    def accepted_by(self, annotations: Mapping[str, str]) -> "Finding":
        return replace(self, reason=annotations.get(ACCEPT + self.check, "").strip() or None)


def refused(manifest: Manifest, why: Refusal) -> Finding:
    """The API server would not take the object."""
    key, is_unknown = Key(manifest.namespace, manifest.title), why.reason == Reason.UNKNOWN
    message = f"it {'may' if is_unknown else 'would'} be refused: {why.message}"
    return Finding(key, Check.ADMISSION, message, why.remedy, manifest, is_unknown, subject=message)


def acceptances(manifest: Manifest) -> dict[str, str]:
    """A slip in one must not leave its author thinking that the finding is accepted."""
    notes, found = manifest.at("metadata", "annotations"), {}
    for key, value in notes.all_children() if notes else ():
        if key.startswith(ACCEPT.rstrip("-")):
            valid = [ACCEPT + check for check in Check]
            if key not in valid:
                raise value.error(f"{quoted(key)} names no check; {suggestion(key, valid)}")
            found[key] = "" if value.node.is_null else value.node.text.strip()
            if found[key].lower() in ("", "true", "false"):
                raise value.error("give the reason for which the finding is accepted")
    return found
