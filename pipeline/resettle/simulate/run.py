"""A question, and the failures that answer it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from resettle.check.selection import chosen_nodes, failure_domains
from resettle.errors import InputError
from resettle.model import changes
from resettle.model.cluster import ClusterModel
from resettle.model.controllers import Controllers
from resettle.model.failure import play_out
from resettle.model.scheduler import Scheduler
from resettle.planfile.verify import Review
from resettle.simulate.impact import Impact, impacts
from resettle.sql.database import Database


@dataclass(frozen=True)
class Question:
    """The options of `resettle simulate`."""

    lose: Sequence[str] = ()
    remove: Sequence[str] = ()
    add: Mapping[str, int] = field(default_factory=dict)
    scale: Mapping[str, int] = field(default_factory=dict)
    lose_each: str | None = None


class Outcome(NamedTuple):
    failure: str
    nodes: int  # lost or removed
    impacts: list[Impact]  # the worst first

    def total(self, name: str) -> int:
        return sum(getattr(impact, name) for impact in self.impacts)


def simulate(
    database: Database, question: Question, namespaces: Collection[str] | None = None
) -> list[Outcome]:
    """One outcome, or with `lose_each` one for each failure, the worst first."""
    if question == Question():
        raise InputError("name a change: --lose, --lose-each, --remove, --add or --scale")
    removed = set(chosen_nodes(database, question.remove, "--remove"))
    lost = set(chosen_nodes(database, question.lose, "--lose"))
    if question.add or question.scale:
        database = database.over(changes.grown(database, question.add, question.scale))
    failures: Mapping[str, list[str]] = {" ".join([*question.lose, *question.remove]): []}
    if question.lose_each is not None:
        domains = failure_domains(database, question.lose_each, "--lose-each")
        failures = {
            name: nodes for name, nodes in domains.items() if {*nodes} - removed
        } or failures

    scheduler, controllers = Scheduler(ClusterModel(database)), Controllers(database)
    nodes, waiting, outcomes = scheduler.cluster.nodes, _waiting(scheduler, controllers), []
    for failure, names in sorted(failures.items()):
        down = lost.union(names) - removed
        fates = play_out(scheduler, controllers, nodes.named(down), nodes.named(removed), waiting)
        found = impacts(failure, fates, controllers)
        shown = [each for each in found if namespaces is None or each.namespace in namespaces]
        outcomes.append(Outcome(failure, len(down | removed), sorted(shown, key=_harm)))
    ranks = ("stays_dark", "goes_dark", "missing", "is_finding", "lost")
    return sorted(outcomes, key=lambda outcome: [-outcome.total(name) for name in ranks])


def _harm(impact: Impact) -> tuple[bool, bool, bool, int, int]:
    is_spared = not impact.stays_dark, not impact.goes_dark, not impact.is_finding
    return *is_spared, -impact.missing, -impact.lost


def after_plan(database: Database, review: Review) -> Database:
    """The cluster as the approved moves and cordons leave it, if each lands as predicted."""
    if review.plan.snapshot_digest != database.snapshot.digest:
        raise InputError("--plan: it was made from another snapshot; plan again from this one")
    targets = {m.uid: m.predicted_node for m in review.approved if m.replacement != "none"}
    gone = [move.uid for move in review.approved if move.replacement == "none"]
    database = database.over(changes.moved(database, targets, gone))
    return database.over(changes.cordoned(database, [cordon.node for cordon in review.cordons]))


def _waiting(scheduler: Scheduler, controllers: Controllers) -> list[int]:
    """The unscheduled pods, but for those that no node has room for even before any is lost."""
    filters, queued = scheduler.filters, set(scheduler.queue.rows)
    return [
        pod
        for pod, member in controllers.members.items()
        if member.is_new
        or (pod in queued and (filters.roomy(pod) | filters.after_preemption(pod)).any())
    ]
