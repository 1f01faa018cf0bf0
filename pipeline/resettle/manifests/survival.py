"""Losing nodes once the deploy is done, and which harm the snapshot would not come to."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from resettle.manifests.deploy import Deploy
from resettle.manifests.findings import Check, Finding
from resettle.manifests.untouched import worsened_nearby
from resettle.manifests.workloads import Key, as_they_run
from resettle.model.impact import Impact, Outcome
from resettle.simulate.run import Question, new_findings, simulate
from resettle.sql.database import Database

_MOST_NAMED = 3
_UNKNOWN = "whether its pods come back is not known"


def failed_survival(
    database: Database, deploy: Deploy, loss: Question, *, only_new: bool
) -> tuple[list[Finding], int]:
    """The findings, and how many were left out as old. Other workloads count only if worse off."""
    settled = deploy.settled()
    after = simulate(settled, loss)
    nearby = worsened_nearby(database, settled, loss, after) if any(_findings(after)) else []
    settled.connection.close()
    worse = new_findings(database, loss, after) if nearby is None else nearby
    # A rollout deals the pods out anew. What a mere restart would do is not the change's fault.
    rolling = [each.key for each in deploy.workloads if each.rolls_out]
    if rolling and any(_findings(worse)):
        worse = new_findings(_restarted(database, rolling, deploy.grows), loss, worse)
    manifests = {each.key: each.manifest for each in deploy.workloads}
    own = _by_workload([each for each in _findings(after) if _key(each) in manifests])
    found = _by_workload(list(_findings(worse))) | ({} if only_new else own)
    findings = [
        replace(_finding(key, impacts), manifest=manifests.get(key))
        for key, impacts in found.items()
    ]
    return findings, len(own.keys() - found.keys())


def _restarted(database: Database, keys: Sequence[Key], grows: bool) -> Database:
    workloads = as_they_run(database, keys).values()
    again = Deploy(database, [replace(each, is_changed=True) for each in workloads], grows)
    again.together()
    return again.settled()


def _key(impact: Impact) -> Key:
    return Key(impact.namespace, impact.workload)


def _findings(outcomes: Sequence[Outcome]) -> Iterator[Impact]:
    return (impact for each in outcomes for impact in each.impacts if impact.is_finding)


def _harm(impact: Impact) -> tuple[int, ...]:
    is_below = impact.below_budget is not None
    return impact.stays_dark, impact.goes_dark, impact.missing, is_below, impact.at_risk > 0


def _by_workload(impacts: Sequence[Impact]) -> dict[Key, list[Impact]]:
    found = defaultdict(list)
    for impact in sorted(impacts, key=_harm, reverse=True):
        found[_key(impact)].append(impact)
    return dict(found)


def _finding(key: Key, impacts: Sequence[Impact]) -> Finding:
    worst = impacts[0]
    alike = [each.failure for each in impacts if _harm(each) == _harm(worst)]
    more = f" or one of {len(alike) - _MOST_NAMED} more" * (len(alike) > _MOST_NAMED)
    fate = _fate(worst)
    message = f"without {' or '.join(alike[:_MOST_NAMED])}{more}, {fate or _UNKNOWN}: {worst.why}"
    return Finding(key, Check.SURVIVAL, message, worst.remedy, is_unknown=fate is None)


def _fate(impact: Impact) -> str | None:
    if impact.stays_dark:
        return "it is down for good"
    if impact.goes_dark:
        return "it has no Ready pod until a replacement starts"
    if lacking := impact.missing - impact.unknown:
        return f"it stays {lacking} of {impact.replicas} pods short"
    if impact.below_budget:
        return f"it falls below the budget {impact.below_budget}"
    return None if impact.unknown else "its pods may not all come back"
