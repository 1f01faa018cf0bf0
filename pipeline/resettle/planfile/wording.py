"""A plan's facts in words, as Markdown. Text from a cluster passes through `escape` or `code`."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from resettle.markdown import code, escape, prose
from resettle.names import safe_name
from resettle.planfile.document import Counts, Gain, KeptNode, Move, Plan

_FEW_DOMAINS = 4
_LONGEST_NAME = 200  # that fits in a file's name
_WORKLOAD = re.compile(r"([A-Za-z0-9]+)/(.+)")


class RiskWords(NamedTuple):
    name: str
    meaning: str


# The gravest first.
RISKS = {
    "stays-pending": RiskWords(
        "Stays Pending", "a full eviction, with no place for the replacement"
    ),
    "partly-evicted": RiskWords("Partly evicted", "the workload cannot be evicted wholly"),
    "only-replica": RiskWords("Downtime", "no pod is Ready until the replacement is"),
    "down-until-node": RiskWords(
        "Down until a node comes", "it is evicted first, and stays Pending if its group adds none"
    ),
    "last-of-service": RiskWords(
        "Last of a Service", "a Service has no Ready pod until another pod takes its part"
    ),
    "new-image": RiskWords("Deploys an image", "its replacement runs an image that it does not"),
    "loses-data": RiskWords(
        "Loses data", "what it keeps on its node or in an ephemeral volume is left behind"
    ),
    "primary": RiskWords("Primary", "a label marks it as the primary, so expect a failover"),
    "degraded": RiskWords("Degraded", "its workload already has fewer Ready pods than it wants"),
    "job": RiskWords("Running Job", "the work that the pod has done so far is lost"),
    "critical": RiskWords("Critical pod", "the cluster depends on it"),
    "disk": RiskWords("Has a disk", "its volume has to follow it"),
    "load-balancer": RiskWords(
        "Behind a load balancer", "no readiness gate tells when that has taken up the new pod"
    ),
    "past-budget": RiskWords(
        "Past its budget", "it allows no eviction, but a surge loses no Ready pod"
    ),
    "new-node": RiskWords("Needs a new node", "the surge is undone if the autoscaler adds none"),
    "bystander": RiskWords("Bystander", "it breaks no rule, and only makes room"),
    "to-spot": RiskWords(
        "Only on spot", "it may land on a spot node, and no sibling is known to stay off spot"
    ),
    "no-budget": RiskWords("No budget", "the snapshot holds no disruption budget for it"),
}
_PROBLEMS = {
    "AuditAddOnPriority": "Add-on without its priority",
    "ConsolidateNodes": "On a node that can be emptied",
    "DrainNodes": "On a drained node",
    "HighNodeUtilization": "On a nearly empty node",
    "LowNodeUtilization": "On an overloaded node",
    "MakeRoomForCriticalPods": "A critical pod has no room",
    "MakeRoomForPendingPods": "A Pending pod has no room",
    "NeedsNewNode": "Needs a new node",
    "NoSuitableNode": "Fits on no node",
    "PodLifeTime": "Too old",
    "ReleasedPod": "Left behind by a surge",
    "ReserveTooSmall": "The reserve is too small",
    "RemoveDuplicates": "Replicas share a node",
    "RemoveFailedPods": "Failed",
    "RemoveMisplacedDaemonSetPods": "Daemon pod on the wrong node",
    "RemovePodsDriftedFromTemplate": "No longer matches its template",
    "RemovePodsHavingTooManyRestarts": "Restarts too often",
    "RemovePodsSelectedBySQL": "Breaks a rule of the policy",
    "RemovePodsViolatingInterPodAffinity": "Away from pods that it should be near",
    "RemovePodsViolatingInterPodAntiAffinity": "Near pods that it should avoid",
    "RemovePodsViolatingNodeAffinity": "On the wrong kind of node",
    "RemovePodsViolatingNodeTaints": "On a tainted node",
    "RemovePodsViolatingServiceAffinity": "Out of place for its Service",
    "RemovePodsViolatingTopologySpreadConstraint": "Spread unevenly",
    "TopologySpreadConstraint": "Spread unevenly",
}
REASONS = {
    "outage": "The cluster is in an outage",
    "downtime": "The move would mean downtime",
    "no-place": "No other node fits",
    "budget": "A disruption budget allows no eviction",
    "protected": "The pod is protected",
    "no-gain": "An eviction would not help",
    "unknown": "The outcome cannot be predicted",
    "cap": "The policy's limit is reached",
    "rollout": "A rollout is under way",
    "cooldown": "Moved recently, or left to another proposal",
    "vetoed": "Vetoed",
}


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def moment(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def problem(rule: str) -> str:
    """A rule's finding in plain words. A user's own rule goes by its name."""
    return _PROBLEMS.get(rule) or escape(rule)


def subject(namespace: str | None, name: str | None) -> str:
    """A workload, a pod or a node. Most workloads are Deployments, so that goes unsaid."""
    kind, bare = match.groups() if (match := _WORKLOAD.fullmatch(name or "")) else ("", name)
    path = "/".join(filter(None, (namespace, bare)))
    if not path:
        return "the cluster"
    return code(path) + ("" if kind in ("", "Deployment") else f" ({escape(kind)})")


def listed(names: Sequence[str], limit: int) -> str:
    rest = len(names) - limit
    if not limit:
        return f"{rest:,}, not listed here"
    return ", ".join(names[:limit]) + (f" and {rest:,} more" if rest > 0 else "")


def scope(plan: Plan) -> str:
    """Plain text, and none for a plan of the whole cluster."""
    noun = "namespaces" if plan.namespaces[1:] else "namespace"
    return f" in the {noun} {listed(plan.namespaces, 8)}" if plan.namespaces else ""


def sentence(text: str) -> str:
    return prose(text) + ("" if text.rstrip().endswith((".", "!", "?")) else ".")


def advice_file(namespace: str, workload: str) -> str:
    """Where `resettle advise` writes the workload's patch, if it has one."""
    kind, _, name = workload.partition("/")
    name = name if len(name) <= _LONGEST_NAME else safe_name(name)
    return f"{namespace}/{kind.lower()}-{name}.yaml"


def failure(survived: str) -> str:
    return survived if survived in ("zone", "node") else f"value of {code(survived)}"


def by_why(kept: Iterable[KeptNode]) -> list[tuple[tuple[str, str], list[KeptNode]]]:
    alike: dict[tuple[str, str], list[KeptNode]] = {}
    for node in kept:
        alike.setdefault((node.message, node.remedy), []).append(node)
    return list(alike.items())


def not_emptied(plan: Plan) -> str:
    """An --until-empty plan keeps trying, so it may yet succeed."""
    return "cannot be emptied now" if plan.until_empty else "will not be emptied"


def figure(gain: Gain) -> str:
    return f"{escape(gain.what[:1].upper() + gain.what[1:])}: {gain.before:,} → **{gain.after:,}**"


def risks_of(move: Move) -> list[str]:
    found = {*move.risks, "new-node" if move.waits_for_node and move.action == "surge" else None}
    return [risk for risk in RISKS if risk in found]


def place(moves: Sequence[Move]) -> str:
    """Where one workload's replacements land, in brief."""
    places = list(dict.fromkeys(map(landing, moves)))
    known = [move.landing for move in moves if move.landing and not move.waits_for_node]
    if len(known) == len(moves) and all(one.zones for one in known):
        return f"zone {_either(zone for one in known for zone in one.zones)}"
    if len(places) == 1 or len(known) < len(moves):
        return "; ".join(places[:3]) + ("; …" if places[3:] else "")
    fewest, most = min(one.nodes for one in known), max(one.nodes for one in known)
    return f"one of {f'{fewest:,} to ' if fewest < most else ''}{counted(most, 'node')} each"


def landing(move: Move) -> str:
    """Only what holds whichever node the scheduler takes."""
    among = move.landing
    if move.replacement != "scheduled":
        return "**nowhere**" if move.replacement == "pending" else "no replacement is due"
    if move.waits_for_node:
        return (
            f"a new node of {code(move.node_group)}"
            if move.node_group
            else "a node yet to be added"
        )
    if among is None:
        return "not foretold"
    text = _either(among.names) or f"any of {counted(among.nodes, 'node')}"
    if among.zones:
        text = f"zone {_either(among.zones)}: {text}"
    if among.spot_nodes == among.nodes:
        return f"{text}, {'all ' * (among.nodes > 1)}spot"
    return text + (f", {among.spot_nodes:,} of them spot" if among.spot_nodes else "")


def _either(names: Iterable[str]) -> str:
    return " or ".join(map(code, sorted(set(names))))


def change(counts: Counts) -> str:
    """How the plan evens out the pods. It names no domain, since which one fills is a guess."""
    unit = escape(counts.topology_key.rpartition("/")[2].replace("hostname", "node"))
    domains = counts.before.keys() | counts.after.keys()
    if len(domains) == counts.domains <= _FEW_DOMAINS:
        if sum(counts.before.values()) != sum(counts.after.values()):
            return ""  # a pod comes from a node that does not count, and would seem to be added
        before, after = (
            "/".join(map(str, sorted((side.get(one, 0) for one in domains), reverse=True)))
            for side in (counts.before, counts.after)
        )
        return f"{before} → {after} by {unit}" if before != after else ""
    sources = [(pods, counts.after.get(one, 0)) for one, pods in counts.before.items()]
    fullest = max((pair for pair in sources if pair[1] < pair[0]), default=None)
    return f"{fullest[0]:,} → {fullest[1]:,} on one {unit}" if fullest else ""
