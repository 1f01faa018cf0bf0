"""Whether a failure strands more pods once some nodes are gone than it does today."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from resettle.check.selection import failure_domains
from resettle.model.arrays import Mask
from resettle.model.controllers import Controllers
from resettle.model.failure import State, play_out
from resettle.model.pending import LACK_OF_NODES
from resettle.model.scheduler import Scheduler
from resettle.sql.database import Database

MOST_NAMED = 5
_HAS_ZONES = "SELECT count(zone) > 0 FROM node_zones"


class Cluster:
    """A model in some state, as a failure is played out on it."""

    def __init__(self, database: Database, scheduler: Scheduler) -> None:
        self._database, self.scheduler = database, scheduler
        self.pods_played = 0

    @cached_property
    def _controllers(self) -> Controllers:
        return Controllers(self._database)

    def stranded(self, lost: Mask, removed: Mask) -> Counter[tuple[str, str]]:
        """By workload and reason, the pods that do not run again, or may not."""
        fates = play_out(self.scheduler, self._controllers, lost & ~removed, removed)
        self.pods_played += len(fates)
        found = Counter[tuple[str, str]]()
        for pod, fate in fates.items():
            is_short = fate.state in (State.PENDING, State.NOT_MADE)
            if is_short or fate.is_at_risk:
                member = self._controllers.members[pod]
                reason = fate.refusal.reason if is_short and fate.refusal else LACK_OF_NODES[0]
                found[f"{member.namespace}/{member.workload}", reason] += 1
                found["", LACK_OF_NODES[0]] += is_short and reason in LACK_OF_NODES
        return +found


class Loss(NamedTuple):
    failure: str
    workloads: list[str]

    def __str__(self) -> str:
        named, rest = ", ".join(self.workloads[:MOST_NAMED]), self.workloads[MOST_NAMED:]
        whose = f" of {named}" * bool(named) + f" and {len(rest)} more workloads" * bool(rest)
        return f"losing {self.failure} could leave pods{whose} with no node that find one today"


class Survival:
    def __init__(self, database: Database, today: Cluster, labels: Iterable[str]) -> None:
        """A label with one value has no failure that could be survived."""
        self._today, nodes = today, today.scheduler.cluster.nodes
        self.failures: dict[str, Mask] = {}
        self.labels: list[str] = []
        for label in labels:
            if label == "zone" and not database.values(_HAS_ZONES)[0]:
                continue
            if len(domains := failure_domains(database, label, "survive")) > 1:
                self.labels.append(label)
                for name, members in sorted(domains.items()):
                    self.failures[name if "=" in name else f"{label} {name}"] = nodes.named(members)
        self._known: dict[str, Counter[tuple[str, str]]] = {}

    def losses(self, cluster: Cluster, removed: Mask) -> Iterator[Loss]:
        """The failure that was last found to do harm is tried first."""
        for failure, lost in list(self.failures.items()):
            if not (lost & ~removed).any():
                continue
            stranded = cluster.stranded(lost, removed)
            if stranded and (new := self._beyond_today(failure, stranded)):
                self.failures = {failure: lost} | self.failures
                yield Loss(failure, sorted(new - {""}))

    def _beyond_today(self, failure: str, stranded: Counter[tuple[str, str]]) -> set[str]:
        """What no further node would cure, such as a disk, follows its pod to another zone."""

        def short_of_nodes(found: Counter[tuple[str, str]]) -> Counter[str]:
            return Counter(name for name, reason in found.elements() if reason in LACK_OF_NODES)

        before = self._stranded_today(failure)
        return {*(short_of_nodes(stranded) - short_of_nodes(before))} | {
            name
            for name, reason in stranded - before
            if reason not in LACK_OF_NODES
            and not any(self._stranded_today(each)[name, reason] for each in self.failures)
        }

    def _stranded_today(self, failure: str) -> Counter[tuple[str, str]]:
        if failure not in self._known:
            lost = self.failures[failure]
            self._known[failure] = self._today.stranded(lost, lost & False)
        return self._known[failure]
