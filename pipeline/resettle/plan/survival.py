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
from resettle.planfile.wording import listed
from resettle.refusal import Reason, Refusal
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
        """By workload and reason, the pods that do not run again, or may not.

        Under no workload's name stand all that are left Pending for lack of nodes.
        """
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
    label: str
    failure: str
    workloads: list[str]  # none, where no open node would be left

    def __str__(self) -> str:
        if not self.workloads:
            return f"losing {self.failure} would leave no open node"
        whose = listed(self.workloads, MOST_NAMED)
        return f"losing {self.failure} could leave pods of {whose} Pending that find a node today"

    @property
    def refusal(self) -> Refusal:
        return Refusal(Reason.NO_PLACE, f"without it, {self}", f"take {self.label} out of survive")


class Survival:
    def __init__(self, database: Database, today: Cluster, labels: Iterable[str]) -> None:
        """A label with one value has no failure that could be survived."""
        self._today, nodes = today, today.scheduler.cluster.nodes
        self.failures: dict[str, Mask] = {}
        self._labels: dict[str, str] = {}  # of each failure
        for label in labels:
            if label == "zone" and not database.values(_HAS_ZONES)[0]:
                continue
            if len(domains := failure_domains(database, label, "survive")) > 1:
                for name, members in sorted(domains.items()):
                    failure = name if "=" in name else f"{label} {name}"
                    self.failures[failure], self._labels[failure] = nodes.named(members), label
        self.labels = list(dict.fromkeys(self._labels.values()))
        self._is_open = nodes.is_ready & ~nodes.is_unschedulable
        self._known: dict[str, Counter[tuple[str, str]]] = {}

    def losses(self, cluster: Cluster, removed: Mask) -> Iterator[Loss]:
        """The failure that was last found to do harm is tried first."""
        for failure, lost in list(self.failures.items()):
            if not (lost & ~removed).any():
                continue
            stranded = cluster.stranded(lost, removed)
            new = self._beyond_today(failure, stranded) if stranded else set()
            if new == {""}:  # the same workloads are at risk, but more of their pods lose
                new = {name for name, reason in stranded if reason in LACK_OF_NODES}
            left = self._is_open & ~lost
            if new or (left.any() and not (left & ~removed).any()):
                self.failures = {failure: lost} | self.failures
                yield Loss(self._labels[failure], failure, sorted(new - {""}))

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
