"""A dry run: the same checks and the same recheck, with nothing but GET requests."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from resettle.apply import brake
from resettle.apply.executors.cordon import UNCORDONED
from resettle.apply.identity import require_same_cluster
from resettle.apply.informer import Informer
from resettle.apply.joined import Joined
from resettle.apply.journal import now, plan_mark
from resettle.apply.lister import Lister
from resettle.apply.objects import PLAN
from resettle.apply.patcher import Patcher
from resettle.apply.run import Run
from resettle.apply.steering import NOT_INSTALLED, find_entries
from resettle.apply.stop import Stop
from resettle.apply.sweep import find_leftovers
from resettle.apply.verdicts import judge, nodes_to_keep
from resettle.plan.recheck import replan
from resettle.planfile.document import Cordon, Move, Remaining
from resettle.planfile.verify import Reviewed, require_unexpired
from resettle.refusal import Refusal
from resettle.snapshot.folder import Snapshot

UNLISTED = "not in the plan"
_REASONS_THAT_MOVES_CHANGE = ("no-place", "no-gain")


class Preview(NamedTuple):
    subject: Move | Cordon | Remaining
    outcome: str
    reason: str = ""
    node: str | None = None  # where the replacement is expected, or where a remaining pod is

    @property
    def move(self) -> Move | None:
        """Unless it would not be made."""
        is_dropped = self.outcome in ("skipped", "vetoed")
        return self.subject if isinstance(self.subject, Move) and not is_dropped else None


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
            informer.refresh()
    if names := ", ".join(each.name for each in leftovers):
        warn(f"a real run would first finish or undo what was begun on {names}")
    lister = informer.lister
    brake.check_called_off(lister, reviewed)
    brake.check_pause(lister.namespaces.values(), options.namespaces)
    try:
        brake.check_window(policy.settings, now())
    except Stop as stop:
        warn(f"a real run would defer: {stop}")
    left = (m for m in plan.moves if m.replacement != "scheduled" and lister.has_left(m.uid))
    expected = Counter[str | None](move.owner_uid for move in left if move.owner_uid)
    if reviewed.approved or reviewed.cordons:
        brake.check_health(lister, reviewed, plan.baseline, expected, reviewed.approved)
    Joined(reviewed, lister).check()
    snapshot = informer.snapshot()
    skipped = {c.node: why for c in reviewed.cordons if (why := _why_lost(c, reviewed, lister))}
    skipped |= nodes_to_keep(snapshot, reviewed, reviewed.approved)
    cordons = [cordon for cordon in reviewed.cordons if cordon.node not in skipped]
    previews = [Preview(c, "vetoed") for c in plan.cordons if c not in reviewed.cordons]
    subjects: list[Move | Cordon] = [*reviewed.cordons, *reviewed.approved]
    for subject in subjects:
        if refusal := skipped.get(subject.node or ""):
            previews.append(_skipped(subject, refusal))
    if plan.until_empty:
        return [*previews, *_drain_previews(reviewed, snapshot, cordons, can_steer)]
    moves = [move for move in reviewed.approved if move.node not in skipped]
    return [
        *previews,
        *(Preview(cordon, "would be cordoned") for cordon in cordons),
        *_previews(reviewed, snapshot, cordons, moves, can_steer),
        *(Preview(move, "skipped", "after-vetoed") for move in reviewed.dropped),
        *(Preview(move, "vetoed") for move in reviewed.vetoed),
    ]


def _previews(
    reviewed: Reviewed,
    snapshot: Snapshot,
    cordons: list[Cordon],
    planned: list[Move],
    can_steer: bool,
) -> Iterator[Preview]:
    """Round by round as in a real run, but each on the cluster as it is now."""
    follows_others = False
    for _, wave in groupby(planned, key=lambda move: move.wave):
        moves = list(wave)
        while moves:
            verdicts = judge(snapshot, reviewed, moves, planned, cordons)
            for each in verdicts:
                if each.action == "go":
                    move = replace(each.move, risks=each.risks)
                    yield _going(move, each.predicted_node, can_steer or not each.steering)
                elif follows_others and each.reason in _REASONS_THAT_MOVES_CHANGE:
                    yield Preview(each.move, "undecided", "it rests on the moves before it")
                elif each.action == "skip":
                    yield _skipped(each.move, Refusal(each.reason, each.message))
            follows_others |= any(each.action == "go" for each in verdicts)
            moves = [each.move for each in verdicts if each.action == "wait"]


def _drain_previews(
    reviewed: Reviewed, snapshot: Snapshot, cordons: list[Cordon], can_steer: bool
) -> Iterator[Preview]:
    """All nodes at once, and as after the wait for Jobs."""
    result = replan(snapshot, reviewed, cordons, [c.node for c in cordons], waits_for_jobs=False)
    listed = {move.uid for move in reviewed.plan.moves}
    for move in result.moves:
        going = _going(move, move.predicted_node, can_steer or not move.steering)
        yield going if going.reason or move.uid in listed else going._replace(reason=UNLISTED)
    unsteered = {move.node for move in result.moves if move.steering and not can_steer}
    for cordon in cordons:
        pods = result.remaining.get(cordon.node, ())
        for pod in pods:
            outcome = "would be waited for" if pod.is_temporary else "would stay"
            yield Preview(pod, outcome, f"{pod.reason}: {pod.message}", cordon.node)
        if cordon.node in unsteered or not all(pod.is_temporary for pod in pods):
            yield Preview(cordon, "would be stuck")
        else:
            yield Preview(cordon, "undecided" if pods else "would be emptied")


def _why_lost(cordon: Cordon, reviewed: Reviewed, lister: Lister) -> Refusal | None:
    if not (node := lister.nodes.get(cordon.uid)):
        return Refusal("not-cordoned", "the node has gone")
    was_closed = node.metadata.annotations.get(PLAN) == plan_mark(reviewed)
    is_opened = was_closed and not node.spec.unschedulable
    return Refusal("not-cordoned", UNCORDONED) if is_opened else None


def _going(move: Move, node: str | None, has_rights: bool) -> Preview:
    verb = "surged" if move.action == "surge" else "evicted"
    return (
        Preview(move, f"would be {verb}", "", node) if has_rights else _skipped(move, NOT_INSTALLED)
    )


def _skipped(subject: Move | Cordon, refusal: Refusal) -> Preview:
    return Preview(subject, "skipped", f"{refusal.reason}: {refusal.message}")
