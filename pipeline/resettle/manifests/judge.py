"""Every question about a set of manifests, and which answers are worse than the snapshot's."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from resettle.errors import InputError
from resettle.manifests.budgets import blocking_budgets
from resettle.manifests.change import Change, change_of
from resettle.manifests.deploy import Deploy
from resettle.manifests.disks import never_bound
from resettle.manifests.findings import Check, Finding, acceptances
from resettle.manifests.reading import Manifests
from resettle.manifests.recognition import CLAIM
from resettle.manifests.remedies import with_remedies
from resettle.manifests.survival import failed_survival
from resettle.manifests.workloads import Key, Workload, as_they_run, autoscaled, scales
from resettle.model.changes import grown
from resettle.simulate.run import Question
from resettle.sql.database import Database

_ANNOTATIONS = """
    SELECT (namespace, kind || '/' || name), annotations
    FROM owners WHERE cardinality(annotations) > 0
"""
_UNRECORDED = {
    "rollout_limits": "hold autoscalers, maxSurge or maxUnavailable, so running workloads are "
    "taken to have the defaults",
    "comparable_spec_ids": "compare templates with, so each is taken to have changed",
}


class Verdict(NamedTuple):
    workloads: list[Workload]
    findings: list[Finding]
    old_findings: int  # left out, since the snapshot has them too

    @property
    def has_failed(self) -> bool:
        return any(each.status == "failed" for each in self.findings)


def judge(
    database: Database, manifests: Manifests, question: Question, *, only_new: bool
) -> Verdict:
    """The question's nodes are added before the deploy, and lost or removed after it."""
    if question.scale:
        raise InputError("--scale does not go with --manifests; set `replicas` in a manifest")
    accepting = {id(each): acceptances(each) for each in (*manifests.objects, *manifests.others)}
    if question.add:
        database = database.over(grown(database, question.add, {}))
    loss, grows = replace(question, add={}), not question.no_new_nodes
    change = change_of(database, manifests)
    deploy = Deploy(change.database, list(change.workloads.values()), grows)
    found = [*deploy.together(), *_own_budgets(deploy, change)]
    kept = _new(database, deploy, found) if only_new else found
    old = len(found) - len(kept)
    kept = [
        *change.refused,
        *_unused_claims(database, change, manifests),
        *_without_consequences(kept),
    ]
    if loss != Question(no_new_nodes=not grows):
        losses, old_losses = failed_survival(database, deploy, loss, only_new=only_new)
        kept, old = kept + losses, old + old_losses
    notes = deploy.database.mapping(_ANNOTATIONS) if kept else {}
    findings = [
        each.accepted_by(notes.get(each.key, {}) | accepting.get(id(each.manifest), {}))
        for each in kept
    ]
    findings = with_remedies(change.database, deploy, findings)
    findings.sort(key=lambda each: (each.file is None, each.file, each.line, each.key))
    return Verdict(list(change.workloads.values()), findings, old)


def judge_each_alone(database: Database, manifests: Manifests) -> list[Finding]:
    """What each workload's manifest would make worse by itself, and what the budgets would."""
    change = change_of(database, manifests)
    deploy = Deploy(change.database, list(change.workloads.values()), grows=True)
    found = [*deploy.each_alone(), *_own_budgets(deploy, change)]
    return [*change.refused, *_new(database, deploy, found, is_alone=True)]


def unrecorded(database: Database) -> list[str]:
    """What the snapshot cannot tell about a deploy."""
    lacking = (
        text for key, text in _UNRECORDED.items() if key in database.snapshot.info.unrecorded
    )
    return [f"This snapshot is too old to {text}. Export the cluster again." for text in lacking]


def staleness(database: Database) -> list[str]:
    """The one thing for which the gate reads the clock. It bears on no finding."""
    taken_at = database.snapshot.info.taken_at
    if (age := datetime.now(UTC) - taken_at) <= timedelta(days=1):
        return []
    return [
        f"The snapshot was taken on {taken_at:%Y-%m-%d}, over {age.days} day{'s' * (age.days > 1)} "
        "ago, so the verdict may not hold for the cluster as it is. Export it again."
    ]


def _own_budgets(deploy: Deploy, change: Change) -> Iterator[Finding]:
    return (each for each in blocking_budgets(deploy, change.budgets) if each.manifest)


def _unused_claims(database: Database, change: Change, manifests: Manifests) -> Iterator[Finding]:
    """Of the new claims that no workload here mounts. `helm --wait` waits for those too."""
    used = {(k.namespace, name) for k, w in change.workloads.items() for name in w.template.claims}
    claims = {(e.namespace, e.name): e for e in manifests.objects if e.kind.name == CLAIM}
    if unused := claims.keys() - used:
        unused -= set(database.values("SELECT (namespace, name) FROM claims"))
        for name, why in never_bound(change.database).items():
            if name in unused:
                key = Key(claims[name].namespace, claims[name].title)
                message = why.message.replace(
                    f"its claim {name[1]}", "it would stay Pending: it", 1
                )
                yield Finding(key, Check.FIT, message, why.remedy, claims[name])


def _without_consequences(found: list[Finding]) -> list[Finding]:
    """It goes without saying that a workload whose pods do not start has no next rollout."""
    short = {each.key for each in found if _is_short(each)}
    return [each for each in found if each.check != Check.NEXT_ROLLOUT or each.key not in short]


def _is_short(finding: Finding) -> bool:
    """Whether it says that some of the workload's pods are not made, or do not start."""
    return finding.check in (Check.FIT, Check.ADMISSION) and finding.subject is None


def _is_whole(workload: Workload, waiting: set[str]) -> bool:
    pods, count = workload.running.pods if workload.running else (), workload.owner.replicas
    return count is not None and len(pods) == count and waiting.isdisjoint(pods)


def _new(
    database: Database, deploy: Deploy, found: list[Finding], *, is_alone: bool = False
) -> list[Finding]:
    """The same questions are asked of the workloads as they run. Most changes need none."""
    may_roll_out = {each.key for each in deploy.workloads if each.may_roll_out}

    def is_new(finding: Finding) -> bool:
        is_next = finding.check == Check.NEXT_ROLLOUT and finding.key in may_roll_out
        return is_next or finding.check == Check.ROLLOUT

    doubtful = [each for each in found if each.check != Check.BUDGET and not is_new(each)]
    played: set[Key] = {each.key for each in doubtful}
    has_budgets = any(each.check == Check.BUDGET for each in found)
    if not (played or has_budgets):
        return found
    scaled, running = scales(database), as_they_run(database, played)
    workloads = [autoscaled(each, scaled.get(key)) for key, each in running.items()]
    # A workload that has all its pods neither lacks one nor preempts for one.
    asked_more = {e.key for e in doubtful if not _is_short(e) and e.check != Check.PREEMPTION}
    waiting = set(database.values("SELECT uid FROM pod_facts WHERE is_waiting"))
    workloads = [w for w in workloads if w.key in asked_more or not _is_whole(w, waiting)]
    before = Deploy(database, workloads, deploy.grows)
    old = list(before.each_alone() if is_alone else before.together())
    old += blocking_budgets(before, {}) if has_budgets else ()
    pods = {each.identity: each.pods for each in old}
    return [each for each in found if is_new(each) or each.pods > pods.get(each.identity, 0)]
