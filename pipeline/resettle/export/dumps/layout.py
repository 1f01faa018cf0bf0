"""What a file's path says of the objects in it. Support bundles often leave their `kind` out."""

import re
from pathlib import PurePath
from typing import Any

import msgspec

from resettle.export.kinds import BY_NAME, KINDS, Kind
from resettle.export.objects.base import group_of

_DATA = r"\.(json|jsonl|ndjson|yaml|yml)"
DATA_FILE = re.compile(rf"([^.].*){_DATA}(\.(gz|xz|bz2|zst))?", re.IGNORECASE | re.DOTALL)
# Archives, and what was data before it was packed or renamed. Rotated logs are neither.
_MAY_HOLD_DATA = re.compile(
    rf"[^.].*({_DATA}\.\w+|\.(zip|7z|rar|t[gx]z|tbz2?|tzst|tar(\.\w+)?))|[^.]+\.(gz|xz|bz2|zst|lz4)",
    re.IGNORECASE | re.DOTALL,
)
_SHORT = {
    "pv": "PersistentVolume",
    "pvc": "PersistentVolumeClaim",
    "pdb": "PodDisruptionBudget",
    "hpa": "HorizontalPodAutoscaler",
}
_BY_WORD = {word: kind for kind in KINDS for word in (kind.name.lower(), kind.plural)} | {
    word: BY_NAME[name] for short, name in _SHORT.items() for word in (short, f"{short}s")
}
# A field of its spec or status by which an object is known, by the table that it goes to.
_SIGNS = {"pods": "containers", "nodes": "allocatable", "owners": "template"}


class _Outline(msgspec.Struct):
    metadata: dict[str, Any]
    spec: dict[str, msgspec.Raw] | None = None
    status: dict[str, msgspec.Raw] | None = None


def _kind_called(word: str) -> Kind | None:
    """`Pods`, `pod-disruption-budgets` and `core_v1_pods` each name one."""
    return _BY_WORD.get(re.sub(r"^.*_v\d\w*?_|[-_]", "", word.lower()))


class Layout:
    def __init__(self, path: PurePath) -> None:
        named = DATA_FILE.fullmatch(path.name)
        self._words = [
            named[1] if named else path.name.partition(".")[0],
            *reversed(path.parts[:-1]),
        ]
        # What the file's name or its folder's stands for.
        self.kind = next(filter(None, map(_kind_called, self._words[:2])), None)
        self.is_data = named is not None
        self.may_hold_data = bool(
            _MAY_HOLD_DATA.fullmatch(path.name) or _kind_called(self._words[0])
        )
        # troubleshoot.sh tells in pods-errors.json which pods it could not list.
        subject, _, last = self._words[0].rpartition("-")
        is_report = last == "errors" and self._words[1:2] == ["cluster-resources"]
        self.failed_kind = _kind_called(subject) if is_report else None

    def kind_of(self, raw: bytes, api_version: str) -> Kind | None:
        """The nearest word counts, the object's own name and namespace aside.

        One further up counts if the object bears that kind's sign, or, for a kind without a sign,
        if it is the next.
        """
        try:
            given = msgspec.json.decode(raw, type=_Outline)
        except ValueError:
            return None
        words, namespace = self._words.copy(), given.metadata.get("namespace")
        for own in (given.metadata.get("name"), namespace):
            if own in words:
                words.remove(own)
        fields = [*(given.spec or ()), *(given.status or ())]
        for distance, word in enumerate(words):
            kind = _kind_called(word)
            if not kind or (namespace and not kind.is_namespaced):
                continue
            sign = _SIGNS.get(kind.table)
            is_likely = distance == 0 or (sign in fields if sign else distance == 1)
            if is_likely and (not api_version or group_of(api_version) == kind.group):
                return kind
        return None
