"""Finding what an applier has left half done, by its marks, and finishing or undoing it.

Only the holder of the Lease may sweep: the marks may be those of an applier that is at work.
"""

from collections.abc import Container
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from resettle.apply.brake import check_pause
from resettle.apply.executors.cordon import EMPTYING, MARK, settle
from resettle.apply.identity import read_namespaces
from resettle.apply.journal import Say
from resettle.apply.objects import PLAN, RELEASED, Object
from resettle.apply.options import Options
from resettle.apply.patcher import NODES, PODS, Patcher
from resettle.apply.release import hand_back
from resettle.apply.steering import POD, find_entries, remove_entry
from resettle.errors import ResettleError
from resettle.records.documents import CordonOutcome


class Leftover(NamedTuple):
    name: str  # for people
    state: Literal["steered", "released", "cordoned"]
    item: Object  # the steering entry, the pod or the node


def find_leftovers(patcher: Patcher) -> list[Leftover]:
    found = []
    for entry in find_entries(patcher) or ():
        meta = entry.metadata
        name = f"the owner of {meta.namespace}/{meta.annotations.get(POD, meta.name)}"
        if PLAN in meta.annotations:  # else it is someone's own
            found.append(Leftover(name, "steered", entry))
    for pod in patcher.find(PODS, labelSelector=RELEASED):
        if not pod.is_leaving:
            found.append(Leftover(f"{pod.metadata.namespace}/{pod.metadata.name}", "released", pod))
    for node in patcher.find(NODES, labelSelector=f"{MARK}={EMPTYING}"):
        found.append(Leftover(f"node {node.metadata.name}", "cordoned", node))
    return found


@dataclass
class Swept:
    nodes: dict[str, CordonOutcome] = field(default_factory=dict)
    troubles: dict[str | None, str] = field(default_factory=dict)  # by the plan's mark


def sweep(
    patcher: Patcher,
    options: Options,
    note: Say,
    warn: Say,
    spared_nodes: Container[str],
    needless_nodes: Container[str],
) -> Swept:
    """`spared_nodes`, by UID, are left as they are. Of the other nodes that were being emptied,
    all are opened but `needless_nodes`, by name, which the cluster has just been found to spare."""

    def require_unpaused() -> None:
        check_pause(read_namespaces(patcher.client, options.namespaces), options.namespaces)

    swept = Swept()
    for name, state, item in find_leftovers(patcher):
        meta = item.metadata
        try:
            if state == "steered":
                remove_entry(patcher, meta.namespace, meta.name, meta.uid)
                note(f"{name}: was left steered, and is no longer")
            elif state == "released":
                fate = "handed back" if hand_back(patcher, item, require_unpaused) else "removed"
                note(f"{name}: was left released, and has been {fate}")
            elif meta.uid not in spared_nodes and (
                outcome := settle(patcher, item, meta.name not in needless_nodes)
            ):
                swept.nodes[meta.name] = outcome
                note(f"{name}: {_WORDS[outcome]}")
        except ResettleError as error:
            swept.troubles[meta.annotations.get(PLAN)] = trouble = f"{name} stays {state}: {error}"
            warn(trouble)
    return swept


_WORDS = {
    "emptied": "emptied; it stays cordoned",
    "lifted": "not called empty; it is open again",
    "cordoned": "someone else has cordoned it since; it stays so",
}
