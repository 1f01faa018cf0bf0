"""Recording vetoes, from deleted manifests and closed pull requests, and lifting them."""

import fnmatch
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches

from resettle.errors import InputError
from resettle.policy.model import Settings
from resettle.propose import shares, texts
from resettle.propose.forges.base import PullRequest
from resettle.propose.git import GitError
from resettle.propose.repository import Pulls, Repository, StoredPlan
from resettle.records.documents import FORMAT_VERSION, Lift, Subject, Veto
from resettle.records.holds import Hold


def oldest_in_force(settings: Settings, now: datetime) -> datetime:
    """No pull request that ended before this can still veto anything, or be waiting."""
    expiry = max(settings.plan_expiry_seconds, settings.drain.expiry_seconds)
    span = timedelta(seconds=max(settings.veto_seconds, expiry))
    return now - min(span, now - datetime.fromtimestamp(0, UTC))


def record_vetoes(repository: Repository, pulls: Pulls, now: datetime) -> None:
    """Add the vetoes that the records lack."""
    known = {
        (record.plan_digest, subject)
        for record in repository.records.entries
        if isinstance(record, Veto)
        for subject in record.workloads
    }
    vetoes = []
    for stored, is_refused, commit, pull in _declined(repository, pulls):
        moves = stored.plan.moves if is_refused else stored.vetoed
        cordons = stored.plan.cordons if is_refused else stored.vetoed_cordons
        if stored.plan.drain:  # to spare a node says nothing of the workloads that are on it
            spared = {cordon.node for cordon in cordons}
            moves = tuple(move for move in moves if move.node not in spared)
        # Every rule counts, or tomorrow's plan would evict the same pod for the next one.
        subjects = dict.fromkeys(
            Subject(namespace=move.namespace, workload=move.workload, rule=mend.rule)
            for move in moves
            for mend in move.mends
        ) | dict.fromkeys(map(shares.subject_of, cordons))
        if new := tuple(one for one in subjects if (stored.digest, one) not in known):
            known.update((stored.digest, one) for one in new)
            veto = Veto(
                format_version=FORMAT_VERSION,
                cluster=repository.cluster,
                plan_digest=stored.digest,
                commit=commit,
                pull_request=pull.url if pull else None,
                vetoed_at=(pull and pull.ended_at) or now,
                workloads=new,
            )
            vetoes.append(veto)
    if vetoes:
        repository.records.add(vetoes, "vetoes")


def vetoes_named(names: Sequence[str], holds: Sequence[Hold]) -> list[Hold]:
    """A name is NAMESPACE/NAME or NAMESPACE/KIND/NAME, or a node's. It may be a glob."""
    by_name: dict[str, list[Hold]] = {}
    for hold in holds:
        if hold.reason == "vetoed":
            for name in {hold.workload, hold.workload.partition("/")[2]}:
                by_name.setdefault(f"{hold.namespace}/{name}".lstrip("/"), []).append(hold)
    for name in names:
        if not fnmatch.filter(by_name, name):
            near = get_close_matches(name, by_name, cutoff=0)
            hint = f"; the nearest that have one: {', '.join(near)}" if near else ""
            raise InputError(f"--lift {name}: has no veto in force{hint}")
    return [
        hold for name in names for one in fnmatch.filter(by_name, name) for hold in by_name[one]
    ]


def lift(vetoes: Sequence[Hold], repository: Repository, now: datetime) -> None:
    if vetoes:
        subjects = dict.fromkeys(
            Subject(namespace=one.namespace, workload=one.workload, rule=one.rule or "")
            for one in vetoes
        )
        record = Lift(
            format_version=FORMAT_VERSION,
            cluster=repository.cluster,
            lifted_at=max(now, *(one.since or now for one in vetoes)),  # a forge's clock may lead
            workloads=tuple(subjects),
        )
        repository.records.add([record], "lifted vetoes")


def _declined(
    repository: Repository, pulls: Pulls
) -> Iterator[tuple[StoredPlan, bool, str, PullRequest | None]]:
    """Each plan that people may have cut down, and whether they refused all of it."""
    for slot, pull in pulls:
        is_refused = pull.state == "closed" and not texts.is_withdrawn(pull.body)
        if not is_refused and texts.describes(pull.body, pull.head):
            continue
        if _fetch(repository, pull) and (stored := repository.stored_plan(pull.head, slot)):
            yield stored, is_refused, pull.head, pull
    for slot, commit in repository.proposed.items():
        if not repository.is_untouched(commit) and (stored := repository.stored_plan(commit, slot)):
            yield stored, False, commit, None
    for slot in repository.merged:
        # To delete the manifests of a plan that has been applied is only to tidy up.
        if (merged := repository.merged_plan(slot)) and not merged.is_finished:
            stored = repository.stored_plan(repository.base_commit, slot)
            if stored:
                yield stored, False, repository.base_commit, None


def _fetch(repository: Repository, pull: PullRequest) -> bool:
    try:
        repository.git.fetch([pull.head])
    except GitError as error:
        if "not our ref" not in str(error):
            raise
        repository.warn(f"{pull.url}: origin no longer has its commits; its vetoes cannot be read")
        return False
    return True
