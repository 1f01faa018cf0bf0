"""When no further eviction may start: the plan's time is up, or the cluster is in trouble."""

from collections import Counter
from collections.abc import Container, Iterable
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from resettle.apply import windows
from resettle.apply.journal import plan_mark
from resettle.apply.lister import Lister
from resettle.apply.objects import Object
from resettle.apply.stop import Stop, called_off, halt
from resettle.planfile.document import Baseline, Move
from resettle.planfile.folder import ANNOTATION_PREFIX
from resettle.planfile.verify import Reviewed
from resettle.policy.model import Settings

PAUSE_ANNOTATION = f"{ANNOTATION_PREFIX}paused"
_JOINING = timedelta(minutes=15)  # for which a new node may be NotReady without being in trouble


def check_window(settings: Settings, now: datetime) -> None:
    if not windows.is_open(settings.maintenance_windows, now):
        opening = windows.next_opening(settings.maintenance_windows, now)
        when = opening and f"; the next opens on {opening:%a %Y-%m-%d at %H:%M} {opening.tzinfo}"
        raise Stop("deferred", "outside-window", f"no maintenance window is open{when or ''}")


def check_pause(namespaces: Iterable[Object], ours: Container[str]) -> None:
    for meta in (each.metadata for each in namespaces if each.metadata.name in ours):
        note = meta.annotations.get(PAUSE_ANNOTATION)
        if note is not None and note.lower() != "false":
            raise halt(
                "paused",
                f"the cluster is paused ({PAUSE_ANNOTATION}={note}); to go on, run "
                f"`kubectl annotate namespace {meta.name} {PAUSE_ANNOTATION}-`",
            )


def check_called_off(lister: Lister, reviewed: Reviewed) -> None:
    nodes = filter(None, (lister.nodes.get(cordon.uid) for cordon in reviewed.plan.cordons))
    if any(plan_mark(reviewed) in node.called_off_plans for node in nodes):
        raise called_off()


def trusted_baseline(lister: Lister, reviewed: Reviewed) -> Baseline:
    """A plan that nobody reviewed may not claim that the cluster was worse than it is now."""
    given, nodes = reviewed.plan.baseline, len(lister.nodes)
    if not reviewed.is_unattended:
        return given
    down = sum(_is_down(node, datetime.now(UTC)) for node in lister.nodes.values())
    if _percent(down, nodes) < _percent(given.not_ready_nodes, given.nodes):
        given = replace(given, nodes=nodes, not_ready_nodes=down)
    return replace(given, pending_pods=min(given.pending_pods, lister.unbound_pods().total()))


def check_health(
    lister: Lister,
    reviewed: Reviewed,
    baseline: Baseline,
    expected: Counter[str | None],
    left: Iterable[Move],
) -> None:
    """`expected` counts, by owner UID, the pods that may be Pending because of the plan. `left`
    are the moves still to be made."""
    settings = reviewed.policy.settings
    limits = settings.brake
    joining_since = max(reviewed.plan.taken_at, datetime.now(UTC) - _JOINING)
    nodes = len(lister.nodes)
    # People shut down the nodes that a drain has emptied, while it works on the rest.
    retired = {each.uid for each in reviewed.cordons if not lister.pods_using(each.node)}
    not_ready = sum(
        _is_down(n, joining_since) for uid, n in lister.nodes.items() if uid not in retired
    )
    rise = _percent(not_ready, nodes) - _percent(baseline.not_ready_nodes, baseline.nodes)
    if round(rise, 6) > limits.not_ready_nodes_percent:
        raise halt(
            "nodes-not-ready",
            f"{not_ready} of {nodes} nodes are NotReady, against {baseline.not_ready_nodes} of "
            f"{baseline.nodes} in the snapshot; the policy allows a rise of "
            f"{limits.not_ready_nodes_percent:g} percentage points",
        )
    pods = filter(None, (lister.pod(move.uid) for move in left))
    if settings.outage.is_reached(not_ready, nodes) and any(pod.is_serving for pod in pods):
        raise halt(
            "outage",
            f"{not_ready} of {nodes} nodes are NotReady, which is an outage by the policy's "
            "resettle.outage; no Ready pod is moved until it is over",
        )
    pending = (lister.unbound_pods() - expected).total()
    if pending - baseline.pending_pods > limits.unexpected_pending_pods:
        raise halt(
            "pods-pending",
            f"Pending pods that the plan did not expect have risen from {baseline.pending_pods} "
            f"to {pending}; the policy allows a rise of {limits.unexpected_pending_pods}",
        )


def _is_down(node: Object, joining_since: datetime) -> bool:
    """An autoscaler's nodes register before they are Ready."""
    if node.condition("Ready") is None or node.is_true("Ready"):
        return False
    return (node.metadata.creation_timestamp or joining_since) <= joining_since


def _percent(part: int, whole: int) -> float:
    return 100 * part / whole if whole else 0.0
