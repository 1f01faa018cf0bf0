"""A question, and the failures that answer it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from resettle.check.selection import chosen_nodes, failure_domains
from resettle.errors import InputError
from resettle.model import changes
from resettle.model.cluster import ClusterModel
from resettle.model.constraints import ZONE
from resettle.model.controllers import Controllers
from resettle.model.growing import GrowingNodes
from resettle.model.impact import Impact, Outcome
from resettle.model.scheduler import Scheduler
from resettle.model.survival import Baseline, Failures
from resettle.planfile.verify import Review
from resettle.policy.syntax.selector_text import parse_selector
from resettle.simulate.idle import homeless
from resettle.sql.database import Database

_ZONES = (ZONE, "failure-domain.beta.kubernetes.io/zone")


@dataclass(frozen=True)
class Question:
    """The options of `resettle simulate`."""

    lose: Sequence[str] = ()
    remove: Sequence[str] = ()
    add: Mapping[str, int] = field(default_factory=dict)
    scale: Mapping[str, int] = field(default_factory=dict)
    lose_each: str | None = None
    peak: bool = False
    no_new_nodes: bool = False
    once: bool = False  # no option, but for callers that do not read `at_risk`


def simulate(
    database: Database, question: Question, namespaces: Collection[str] | None = None
) -> list[Outcome]:
    """One outcome, or with `lose_each` one for each failure, the worst first."""
    if question == Question(no_new_nodes=question.no_new_nodes):
        raise InputError("name a change: --lose, --lose-each, --remove, --add, --scale or --peak")
    return _outcomes(database, question, namespaces)


def as_it_is(database: Database, namespaces: Collection[str] | None = None) -> Outcome:
    """What becomes of the Pending pods if nothing changes."""
    return _outcomes(database, Question(), namespaces)[0]


def _outcomes(
    database: Database, question: Question, namespaces: Collection[str] | None
) -> list[Outcome]:
    simulation, outcomes = _Simulation(database, question), []
    for outcome in map(simulation.play, sorted(simulation.failures)):
        shown = [i for i in outcome.impacts if namespaces is None or i.namespace in namespaces]
        outcomes.append(outcome._replace(impacts=sorted(shown, key=_harm)))
    ranks = ("stays_dark", "goes_dark", "missing", "is_finding", "lost")
    return sorted(outcomes, key=lambda outcome: [-outcome.total(name) for name in ranks])


def new_findings(before: Database, question: Question, after: Sequence[Outcome]) -> list[Outcome]:
    """Of the answer to a question, what its loss alone would not do to the cluster `before`."""
    if not any(each.total("is_finding") for each in after):
        return [each._replace(impacts=[]) for each in after]
    if question.lose or question.lose_each is not None or question.peak:
        loss = replace(question, remove=(), add={}, scale={})
        simulation = _Simulation(before, loss, after[0].failure)
        baseline = Baseline(simulation.failures, simulation.play)
        kept = [each._replace(impacts=baseline.worsened(each)) for each in after]
    else:
        kept = [each._replace(impacts=[i for i in each.impacts if i.is_finding]) for each in after]
    return sorted(kept, key=lambda each: not each.impacts)


class _Simulation:
    def __init__(self, database: Database, question: Question, name: str | None = None) -> None:
        """`name` is that of the one failure of a question without `lose_each`."""
        self._removed = set(chosen_nodes(database, question.remove, "--remove"))
        self._lost = set(chosen_nodes(database, question.lose, "--lose"))
        if question.add or question.scale or question.peak:
            grown = changes.grown(database, question.add, question.scale, question.peak)
            database = database.over(grown)
        name = " ".join([*question.lose, *question.remove]) if name is None else name
        self.failures: Mapping[str, list[str]] = {name: []}
        if question.lose_each is not None:
            domains = failure_domains(database, question.lose_each, "--lose-each")
            left = {name: nodes for name, nodes in domains.items() if {*nodes} - self._removed}
            self.failures = left or self.failures
        self._question = question
        barred = [parse_selector(each) for each in question.remove if each not in self._removed]
        self._homeless = list(homeless(database, self._removed, barred, not question.no_new_nodes))
        cluster = ClusterModel(database, grows=not question.no_new_nodes)
        self._model = Failures(database, Scheduler(cluster))
        self._waiting = _waiting(self._model.scheduler, self._model.controllers)

    def play(self, failure: str) -> Outcome:
        cluster = self._model.scheduler.cluster
        nodes, question = cluster.nodes, self._question
        lost = nodes.named(self._lost.union(self.failures[failure]))
        with cluster.what_if():
            if isinstance(nodes, GrowingNodes):
                gone = [*question.lose, *question.remove]
                if self.failures[failure] and (question.lose_each == "zone" or "=" in failure):
                    gone += [failure] if "=" in failure else [f"{key}={failure}" for key in _ZONES]
                nodes.bar(parse_selector(each) for each in gone if each not in nodes.ids)
            removed = nodes.named(self._removed)
            outcome = self._model.play(failure, lost, removed, self._waiting, once=question.once)
        idle = [each._replace(failure=failure) for each in self._homeless]
        return outcome._replace(impacts=outcome.impacts + idle)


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
    """The unscheduled pods, but for those that could get no node even before any is lost."""
    filters, growth, queued = scheduler.filters, scheduler.growth, set(scheduler.queue.rows)

    def has_hope(pod: int) -> bool:
        has_room = (filters.roomy(pod) | filters.after_preemption(pod)).any()
        return bool(has_room or (growth and growth.offers(pod).any()))

    return [
        pod
        for pod, member in controllers.members.items()
        if not member.is_placeholder and (member.is_new or (pod in queued and has_hope(pod)))
    ]
