"""A dry run: the same checks and the same recheck, with nothing but GET requests."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from resettle.apply import brake
from resettle.apply.executors.cordon import why_in_use
from resettle.apply.identity import require_same_cluster
from resettle.apply.informer import Informer
from resettle.apply.journal import now
from resettle.apply.lister import Lister
from resettle.apply.patcher import Patcher
from resettle.apply.run import Run
from resettle.apply.steering import NOT_INSTALLED, find_entries
from resettle.apply.stop import Stop
from resettle.apply.sweep import find_leftovers
from resettle.plan.recheck import recheck
from resettle.planfile.document import Cordon, Move
from resettle.planfile.verify import Reviewed, require_unexpired
from resettle.snapshot.folder import Snapshot

_REASONS_THAT_MOVES_CHANGE = ("no-place", "no-gain")


class Preview(NamedTuple):
    subject: Move | Cordon
    outcome: str
    reason: str = ""
    node: str | None = None


def preview(run: Run) -> list[Preview]:
    """What would become of each cordon and move, were the cluster to stay as it is."""
    reviewed, options, warn = run.reviewed, run.applier.options, run.applier.warn
    plan, policy = reviewed.plan, reviewed.policy
    require_unexpired(plan, run.folder, now())
    with run.applier.connect() as client:
        require_same_cluster(client, plan.cluster, run.folder)
        patcher = Patcher(client, options.api_seconds)
        leftovers, can_steer = find_leftovers(patcher), find_entries(patcher) is not None
        with Informer(client, reviewed, options.api_seconds, warn, False) as informer:
            while not informer.is_fresh:
                informer.poll(1)
            informer.refresh_metrics()
    if names := ", ".join(each.name for each in leftovers):
        warn(f"a real run would first finish or undo what was begun on {names}")
    lister = informer.lister
    brake.check_pause(lister.namespaces.values(), options.namespaces)
    try:
        brake.check_window(policy.settings, now())
    except Stop as stop:
        warn(f"a real run would defer: {stop}")
    left = (m for m in plan.moves if m.replacement != "scheduled" and lister.has_left(m.uid))
    expected = Counter[str | None](move.owner_uid for move in left if move.owner_uid)
    if reviewed.approved or reviewed.cordons:
        brake.check_health(lister, reviewed, expected, reviewed.approved)
    previews = _with_cordons(
        reviewed, lister, list(_previews(reviewed, informer.snapshot(), can_steer))
    )
    previews += [Preview(move, "skipped", "after-vetoed") for move in reviewed.dropped]
    return previews + [Preview(move, "vetoed") for move in reviewed.vetoed]


def _with_cordons(reviewed: Reviewed, lister: Lister, moves: list[Preview]) -> list[Preview]:
    leaving = {each.subject.uid for each in moves if each.outcome != "skipped"}
    previews, refusals = [], dict[str | None, str]()
    for cordon in reviewed.plan.cordons:
        gone = None if cordon.uid in lister.nodes else ("not-cordoned", "the node has gone")
        if cordon not in reviewed.cordons:
            previews.append(Preview(cordon, "vetoed"))
        elif refusal := gone or why_in_use(reviewed, cordon, lister, leaving):
            refusals[cordon.node] = ": ".join(refusal[:2])
            previews.append(Preview(cordon, "skipped", refusals[cordon.node]))
        else:
            previews.append(Preview(cordon, "would be cordoned"))
    for each in moves:
        reason = each.outcome != "skipped" and refusals.get(each.subject.node)
        previews.append(Preview(each.subject, "skipped", reason) if reason else each)
    return previews


def _previews(reviewed: Reviewed, snapshot: Snapshot, can_steer: bool) -> Iterator[Preview]:
    """Round by round as in a real run, but each on the cluster as it is now."""
    follows_others = False
    for _, wave in groupby(reviewed.approved, key=lambda move: move.wave):
        moves = list(wave)
        while moves:
            rules = reviewed.policy, reviewed.plan.scheduler_config
            verdicts = recheck(snapshot, *rules, moves, reviewed.approved, reviewed.cordons)
            for each in verdicts:
                if each.action == "go" and each.move.steering and not can_steer:
                    yield Preview(each.move, "skipped", ": ".join(NOT_INSTALLED[:2]))
                elif each.action == "go":
                    verb = "surged" if each.move.action == "surge" else "evicted"
                    yield Preview(each.move, f"would be {verb}", node=each.predicted_node)
                elif follows_others and each.reason in _REASONS_THAT_MOVES_CHANGE:
                    yield Preview(each.move, "undecided", "it rests on the moves before it")
                elif each.action == "skip":
                    yield Preview(each.move, "skipped", f"{each.reason}: {each.message}")
            follows_others |= any(each.action == "go" for each in verdicts)
            moves = [each.move for each in verdicts if each.action == "wait"]
