"""The label on each cordoned node that is empty, by which people choose the nodes to delete."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache

from resettle.apply.executors.cordon import EMPTYING, MARK, is_cordoned_by_us
from resettle.apply.journal import Say, now
from resettle.apply.objects import EMPTY, Object
from resettle.apply.patcher import NODES, PODS, Patch, Patcher
from resettle.errors import ResettleError
from resettle.export.capture import Capture
from resettle.export.kinds import BY_NAME
from resettle.plan.recheck import KeptVolumes, kept_volumes_in
from resettle.planfile.document import Cordon


@dataclass
class EmptyLabels:
    """Needs no Lease, since it writes only what it has just read to be so."""

    _patcher: Patcher
    _warn: Say
    _has_failed: bool = False

    def correct_all(self, approved: Iterable[Cordon] = ()) -> None:
        """Those that resettle has cordoned or labelled, and the `approved`, whoever closed them."""
        nodes = [n for n in self._patcher.find(NODES, labelSelector=MARK) if is_cordoned_by_us(n)]
        nodes += self._patcher.find(NODES, labelSelector=EMPTY)
        uids = {node.metadata.name: node.metadata.uid for node in nodes}
        volumes = cache(self._read_volumes)
        for name, uid in (uids | {cordon.node: cordon.uid for cordon in approved}).items():
            self.correct(name, uid, lambda node: node in volumes())

    def correct(self, name: str, uid: str, is_needed: Callable[[str], bool]) -> None:
        """`is_needed` says whether a node that no pod uses must stay all the same."""

        def change(node: Object) -> Patch | None:
            labels = node.metadata.labels
            is_empty = (
                node.spec.unschedulable
                and labels.get(MARK) != EMPTYING  # it may yet be opened again
                and not any(pod.keeps_node_in_use for pod in self._pods_on(name))
                and not is_needed(name)
            )
            label = "true" if is_empty else None
            if labels.get(EMPTY) == label or (is_empty and self._has_failed):
                return None
            return {"metadata": {"labels": {EMPTY: label}}}

        try:
            self._patcher.patch(NODES, name, uid, change)
        except ResettleError as error:
            self._has_failed = True
            self._warn(f"node {name}: cannot update the label {EMPTY}: {error}")

    def _read_volumes(self) -> KeptVolumes:
        capture = Capture()
        for kind in ("PersistentVolume", "PersistentVolumeClaim", "Node"):
            for raw in self._patcher.read(BY_NAME[kind].path):
                capture.add(kind, raw)
            if not capture.count("PersistentVolume"):
                return {}
        return kept_volumes_in(capture.snapshot("", now()))

    def _pods_on(self, name: str) -> list[Object]:
        return self._patcher.find(PODS, fieldSelector=f"spec.nodeName={name}")
