"""Whether a failure hurts more than it did before some change."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from resettle.check.selection import failure_domains
from resettle.model.arrays import NOWHERE, Mask
from resettle.model.cluster import ClusterModel
from resettle.model.controllers import Controllers
from resettle.model.failure import Fate, play_out
from resettle.model.impact import Impact, Outcome, Outcomes, Workload
from resettle.model.scheduler import Scheduler
from resettle.sql.database import Database

_HAS_ZONES = "SELECT count(zone) > 0 FROM node_zones"


class Failures:
    """Plays failures out on a model as it stands, and leaves it so."""

    def __init__(self, database: Database, scheduler: Scheduler | None = None) -> None:
        self.database = database
        self.scheduler = scheduler or Scheduler(ClusterModel(database))
        self.pods_played = 0

    @cached_property
    def controllers(self) -> Controllers:
        return Controllers(self.database)

    @cached_property
    def _outcomes(self) -> Outcomes:
        return Outcomes(self.controllers)

    def play(
        self,
        failure: str,
        lost: Mask,
        removed: Mask,
        waiting: Sequence[int] = (),
        *,
        once: bool = False,
    ) -> Outcome:
        """With `once`, only one order of arrival is tried, so some pods at risk may be missed."""
        *_, fates = islice(self._fates(lost, removed, waiting), 1 if once else None)
        return self._outcomes.of(failure, int(np.count_nonzero(lost | removed)), fates)

    def worsening(self, failure: str, lost: Mask, removed: Mask) -> Iterator[Outcome]:
        """The last is what `play` gives. One before it may lack some pods at risk."""
        nodes = int(np.count_nonzero(lost | removed))
        return (self._outcomes.of(failure, nodes, each) for each in self._fates(lost, removed, ()))

    def source(self, workload: Workload, lost: Mask, removed: Mask) -> int | None:
        """A closed node from which a pod of the workload has been moved into the lost ones."""
        cluster = self.scheduler.cluster
        for pod in (each.pod_id for each in self.controllers.workloads[workload]):
            home, landing = cluster.pods.node[pod], cluster.ledger.live[pod + cluster.pods.count]
            is_closed = home != NOWHERE and (removed[home] or cluster.nodes.is_unschedulable[home])
            if is_closed and landing != NOWHERE and lost[landing] and not lost[home]:
                return int(home)
        return None

    def _fates(
        self, lost: Mask, removed: Mask, waiting: Sequence[int]
    ) -> Iterator[dict[int, Fate]]:
        for fates in play_out(self.scheduler, self.controllers, lost & ~removed, removed, waiting):
            self.pods_played += len(fates)
            yield fates


class _Harm(NamedTuple):
    """What one failure does to one workload. More is worse."""

    short: int = 0  # pods that more nodes would help, or that are at risk
    stuck: int = 0  # pods that stay away for another reason, such as a disk
    may_stay_dark: bool = False
    goes_dark: bool = False
    is_below_budget: bool = False
    is_finding: bool = False

    def exceeds(self, other: "_Harm") -> bool:
        return any(new > old for new, old in zip(self, other, strict=True))


class _Record(NamedTuple):
    harm: _Harm = _Harm()
    lost: int = 0
    stranded: int = 0


def _records(outcome: Outcome) -> dict[Workload, _Record]:
    found = {}
    for each in outcome.impacts:
        stranded = min(outcome.stranded[each.key], max(each.pending - each.pending_before, 0))
        unsure = outcome.unsure[each.key]
        harm = _Harm(
            stranded + unsure,
            each.missing - stranded,
            each.goes_dark and each.placed + each.unknown <= unsure,
            each.goes_dark,
            each.below_budget is not None,
            each.is_finding,
        )
        found[each.key] = _Record(harm, each.lost, stranded)
    return found


class Baseline:
    """What some failures do before a change. Each is played at most once, and only if needed."""

    def __init__(self, failures: Collection[str], play: Callable[[str], Outcome]) -> None:
        self._failures = failures
        self._before = cache(lambda name: _records(play(name)) if name in failures else {})

    def worsened(self, after: Outcome) -> list[Impact]:
        """The findings of an outcome that the change is to blame for.

        A pod that only changes domain takes its harm along, and that is not new. So a workload
        is worse off if it suffers more than in its worst failure before, or if a pod lacks a node
        that found one in this same failure.
        """
        findings = [each for each in after.impacts if each.is_finding]
        if not findings:
            return []
        before, worse, more_stranded = self._before(after.failure), set(), set()
        growth = after.stranded.total() - sum(each.stranded for each in before.values())
        for key, new in _records(after).items():
            old = before.get(key, _Record())
            arrived = max(new.lost - old.lost, 0)
            if new.harm.exceeds(old.harm) and (
                new.harm.short > old.harm.short + arrived
                or new.harm.exceeds(self._worst.get(key, _Harm()))
            ):
                worse.add(key)
            growth -= min(arrived, max(new.stranded - old.stranded, 0))
            if new.stranded > old.stranded + arrived:
                more_stranded.add(key)
        if growth > 0:  # the same pods may be at risk, but more of them lose
            worse = worse or more_stranded
        return [each for each in findings if each.key in worse]

    @cached_property
    def _worst(self) -> dict[Workload, _Harm]:
        worst: dict[Workload, _Harm] = {}
        for failure in self._failures:
            for key, record in self._before(failure).items():
                worst[key] = _Harm._make(map(max, worst.get(key, record.harm), record.harm))
        return worst


class Loss(NamedTuple):
    """A failure that is survived less well without some nodes."""

    label: str
    failure: str
    impacts: list[Impact]  # none, where no open node would be left
    # Where no pod goes missing, the nodes whose pods have landed beside their siblings.
    sources: Mapping[int, list[Impact]]


class Survival:
    """The loss of any one domain of some labels, as `today` survives it."""

    def __init__(self, today: Failures, labels: Iterable[str]) -> None:
        """A label with one value has no failure that could be survived."""
        database, nodes = today.database, today.scheduler.cluster.nodes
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
        self._baseline = Baseline(
            self._labels, lambda failure: today.play(failure, self.failures[failure], ~nodes.all)
        )

    def losses(self, after: Failures, removed: Mask) -> Iterator[Loss]:
        """`after` has the same nodes. The failure that was last found to do harm is tried first."""
        for failure, lost in list(self.failures.items()):
            if not (lost & ~removed).any():
                continue
            outcomes = after.worsening(failure, lost, removed)
            found = (self._loss(each, after, removed) for each in outcomes)
            loss, left = next(filter(None, found), None), self._is_open & ~lost
            if loss or (left.any() and not (left & ~removed).any()):
                self.failures = {failure: lost} | self.failures
                yield loss or Loss(self._labels[failure], failure, [], {})

    def _loss(self, outcome: Outcome, after: Failures, removed: Mask) -> Loss | None:
        """A workload that only has more pods in the domain counts if closing a node did that."""
        lost = self.failures[outcome.failure]
        exposed = {
            each.key: after.source(each.key, lost, removed)
            for each in outcome.impacts
            if each.is_finding and not (each.missing or each.at_risk or each.preempted)
        }
        own = [each for each in outcome.impacts if exposed.get(each.key, NOWHERE) is not None]
        worse = self._baseline.worsened(outcome._replace(impacts=own))
        sources: dict[int, list[Impact]] = defaultdict(list)
        if all(each.key in exposed for each in worse):
            for each in worse:
                sources[exposed[each.key] or 0].append(each)
        return (
            Loss(self._labels[outcome.failure], outcome.failure, worse, sources) if worse else None
        )
