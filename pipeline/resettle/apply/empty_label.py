"""The label on each cordoned node that is empty, by which people choose the nodes to delete."""

from collections.abc import Callable, Container, Iterable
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
    withheld: Container[str] = ()  # nodes that this run has found the cluster to need

    def correct_all(self, approved: Iterable[Cordon] = (), undecided: Container[str] = ()) -> None:
        """Those that resettle has cordoned or labelled, and the `approved`, whoever closed them.

        The `undecided` may only lose the label.
        """
        ours = filter(is_cordoned_by_us, self._patcher.find(NODES, labelSelector=MARK))
        nodes = [node for node in ours if node.metadata.name not in undecided]
        nodes += self._patcher.find(NODES, labelSelector=EMPTY)
        uids = {node.metadata.name: node.metadata.uid for node in nodes}
        volumes, has_open_node = cache(self._read_volumes), cache(self._has_open_node)
        for name, uid in (uids | {cordon.node: cordon.uid for cordon in approved}).items():
            self.correct(name, uid, lambda node: node in volumes() or not has_open_node())

    def correct(self, name: str, uid: str, is_needed: Callable[[str], bool]) -> None:
        """`is_needed` says whether a node that no pod uses must stay all the same."""

        def change(node: Object) -> Patch | None:
            labels = node.metadata.labels
            is_empty = (
                node.spec.unschedulable
                and labels.get(MARK) != EMPTYING  # it may yet be opened again
                and not any(pod.keeps_node_in_use for pod in self._pods_on(name))
                and not (name in self.withheld or is_needed(name))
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

    def _has_open_node(self) -> bool:
        nodes = self._patcher.find(NODES, fieldSelector="spec.unschedulable=false")
        return any(node.is_true("Ready") for node in nodes)

    def _pods_on(self, name: str) -> list[Object]:
        return self._patcher.find(PODS, fieldSelector=f"spec.nodeName={name}")
