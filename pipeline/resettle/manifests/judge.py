"""Every question about a set of manifests, and which answers are worse than the snapshot's."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from resettle.errors import InputError
from resettle.manifests.budgets import blocking_budgets
from resettle.manifests.change import Change, change_of
from resettle.manifests.deploy import Deploy
from resettle.manifests.findings import Check, Finding, acceptances
from resettle.manifests.reading import Manifest
from resettle.manifests.survival import failed_survival
from resettle.manifests.workloads import Key, Workload, as_they_run
from resettle.model.changes import grown
from resettle.simulate.run import Question
from resettle.sql.database import Database

_ANNOTATIONS = """
    SELECT (namespace, kind || '/' || name), annotations
    FROM owners WHERE cardinality(annotations) > 0
"""
_OLD_FORMAT = (
    "This snapshot is too old to hold autoscalers, maxSurge or maxUnavailable, so running "
    "workloads are taken to have the defaults, and every template to have changed. "
    "Export the cluster again."
)


class Verdict(NamedTuple):
    workloads: list[Workload]
    findings: list[Finding]
    old_findings: int  # left out, since the snapshot has them too

    @property
    def has_failed(self) -> bool:
        return any(each.status == "failed" for each in self.findings)


def judge(
    database: Database, manifests: Sequence[Manifest], question: Question, *, only_new: bool
) -> Verdict:
    """The question's nodes are added before the deploy, and lost or removed after it."""
    if question.scale:
        raise InputError("--scale does not go with --manifests; set `replicas` in a manifest")
    accepting = {id(each): acceptances(each) for each in manifests}
    if question.add:
        database = database.over(grown(database, question.add, {}))
    loss = Question(question.lose, question.remove, lose_each=question.lose_each)
    change = change_of(database, manifests)
    deploy = Deploy(change.database, list(change.workloads.values()))
    found = [*deploy.together(), *_own_budgets(deploy, change)]
    kept = _new(database, found) if only_new else found
    old = len(found) - len(kept)
    if loss != Question():
        losses, old_losses = failed_survival(database, deploy, loss, only_new=only_new)
        kept, old = kept + losses, old + old_losses
    notes = deploy.database.mapping(_ANNOTATIONS) if kept else {}
    findings = [
        each.accepted_by(notes.get(each.key, {}) | accepting.get(id(each.manifest), {}))
        for each in kept
    ]
    findings.sort(key=lambda each: (each.file is None, each.file, each.line, each.key))
    return Verdict(list(change.workloads.values()), findings, old)


def judge_each_alone(database: Database, manifests: Sequence[Manifest]) -> list[Finding]:
    """What each workload's manifest would make worse by itself, and what the budgets would."""
    change = change_of(database, manifests)
    deploy = Deploy(change.database, list(change.workloads.values()))
    return _new(database, [*deploy.each_alone(), *_own_budgets(deploy, change)], is_alone=True)


def unrecorded(database: Database) -> list[str]:
    """What a snapshot of an older format cannot tell about a deploy."""
    return [_OLD_FORMAT] if database.snapshot.info.format_version < 3 else []


def _own_budgets(deploy: Deploy, change: Change) -> Iterator[Finding]:
    return (each for each in blocking_budgets(deploy, change.budgets) if each.manifest)


def _new(database: Database, found: list[Finding], *, is_alone: bool = False) -> list[Finding]:
    """The same questions are asked of the workloads as they run. Most changes need none."""
    played: set[Key] = {f.key for f in found if f.check not in (Check.BUDGET, Check.ROLLOUT)}
    has_budgets = any(each.check == Check.BUDGET for each in found)
    if not (played or has_budgets):
        return found
    before = Deploy(database, list(as_they_run(database, played).values()))
    old = list(before.each_alone() if is_alone else before.together())
    old += blocking_budgets(before, {}) if has_budgets else ()
    pods = {(each.key, each.check, each.subject): each.pods for each in old}
    return [each for each in found if each.pods > pods.get((each.key, each.check, each.subject), 0)]
