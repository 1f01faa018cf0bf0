"""Plans written out by hand, for tests that are not about the planner."""

from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from resettle.planfile.document import (
    FORMAT_VERSION,
    Baseline,
    Blocked,
    Cluster,
    Cordon,
    Counts,
    Mend,
    Move,
    Plan,
)
from resettle.policy.scheduler.model import SchedulerConfig

SPREAD = "RemovePodsViolatingTopologySpreadConstraint"
ZONES = Counts(
    topology_key="topology.kubernetes.io/zone",
    before={"a": 4, "b": 2, "c": 0},
    after={"a": 2, "b": 2, "c": 2},
    domains=3,
)


def move(pod, namespace="shop", rule=SPREAD, **fields):
    """A move of `pod`, whose workload is its name up to the last hyphen."""
    defaults = {
        "uid": f"uid-{namespace}-{pod}",
        "workload": f"Deployment/{pod.rpartition('-')[0]}",
        "node": "a1",
        "wave": 1,
        "replacement": "scheduled",
        "certainty": "certain",
        "predicted_node": "c1",
        "mends": (Mend(rule=rule, message="Zone a has 4 pods more than zone c.", counts=ZONES),),
    }
    return Move(namespace=namespace, pod=pod, **defaults | fields)


def cordon(node, purpose="drain"):
    return Cordon(
        node=node, uid=f"uid-{node}", purpose=purpose, cpu_millicores=4000, memory_bytes=2**34
    )


def blocked(pod, reason="budget", namespace="shop", **fields):
    defaults = {
        "rule": SPREAD,
        "workload": f"Deployment/{pod.rpartition('-')[0]}",
        "finding": "Zone a has 2 pods more than zone c.",
        "message": "Its budget allows no disruption.",
        "remedy": "Lower minAvailable.",
    }
    return Blocked(namespace=namespace, pod=pod, reason=reason, **defaults | fields)


def plan_of(*moves, cluster="prod", settings=None, taken_at=None, **fields):
    """A plan of `moves`, each a Move or a pod's name. `settings` go under `resettle:`."""
    taken_at = taken_at or datetime.now(UTC)
    policy = {
        "apiVersion": "descheduler/v1alpha2",
        "kind": "DeschedulerPolicy",
        "profiles": [{"name": "default", "plugins": {"balance": {"enabled": [SPREAD]}}}],
    }
    defaults = {
        "format_version": FORMAT_VERSION,
        "snapshot_digest": "sha256:" + "0" * 64,
        "expires_at": taken_at + timedelta(hours=24),
        "baseline": Baseline(nodes=3, not_ready_nodes=0, pending_pods=0),
        "findings": {SPREAD: len(moves)},
        "unverified": (),
        "policy": policy | ({"resettle": settings} if settings else {}),
        "scheduler_config": SchedulerConfig(),
        "blocked": (),
    }
    moves = [move(one) if isinstance(one, str) else one for one in moves]
    spared = {one.node for one in fields.get("cordons", ()) if one.purpose == "consolidate"}
    return Plan(
        cluster=Cluster(name=cluster, uid="uid-of-kube-system"),
        taken_at=taken_at,
        moves=tuple(
            replace(one, together=one.node) if one.node in spared else one for one in moves
        ),
        **defaults | fields,
    )
