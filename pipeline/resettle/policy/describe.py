"""What a policy will do, in words."""

import math
import textwrap
from collections.abc import Iterator

import yaml
from msgspec.structs import asdict

from resettle.policy import rules
from resettle.policy.loading.settings import DAYS, OPT_OUTS, SETTINGS, format_time
from resettle.policy.model import Evictor, Policy, Settings
from resettle.policy.plugins.registry import PLUGINS
from resettle.policy.syntax.durations import format_duration
from resettle.policy.syntax.selector_text import format_selector
from resettle.policy.syntax.types import stated

PURPOSES: dict[type[rules.Rule], str] = {
    rules.NodeAffinity: "Moves pods whose node no longer matches their node affinity or selector.",
    rules.NodeTaints: "Moves pods that do not tolerate a taint of their node.",
    rules.PodAntiAffinity: "Parts pods that break pod anti-affinity.",
    rules.PodAffinity: "Moves pods whose required partner has left their domain.",
    rules.TopologySpread: "Restores the topology spread constraints that pods carry.",
    rules.PolicySpread: "Spreads pods by constraints that this policy gives.",
    rules.MakeRoom: "Evicts lesser pods so that a Pending critical pod fits.",
    rules.MakeRoomForPending: "Moves the fewest pods so that a Pending pod fits.",
    rules.PriorityAudit: "Reports add-ons that lack a critical priority class. Evicts nothing.",
    rules.MisplacedDaemons: "Removes daemon pods that are surplus or on the wrong node.",
    rules.TemplateDrift: "Moves pods off nodes that their owner's template rules out.",
    rules.ServiceAffinity: "Gathers or spreads each Service's pods by node label.",
    rules.Duplicates: "Spreads a workload's pods that crowd on one node.",
    rules.LowUtilization: "Moves pods from busy nodes to idle ones.",
    rules.HighUtilization: "Empties idle nodes onto busier ones.",
    rules.Consolidate: "Empties whole nodes, and leaves them cordoned.",
    rules.PodLifeTime: "Evicts pods by age and state.",
    rules.FailedPods: "Removes Failed pods.",
    rules.TooManyRestarts: "Evicts pods that restart too often.",
    rules.UserQuery: "Evicts the pods that your SQL selects.",
}
_PROTECTED = {
    "DaemonSetPods": "DaemonSet pods",
    "FailedBarePods": "Failed pods with no owner",
    "PodsWithLocalStorage": "pods with local storage",
    "SystemCriticalPods": "critical pods",
    "PodsWithPVC": "pods with a PersistentVolumeClaim",
    "PodsWithoutPDB": "pods with no disruption budget",
    "PodsWithResourceClaims": "pods with resource claims",
}
_FIT = {
    True: "A pod is evicted only if its replacement has a place.",
    False: "nodeFit is false: a pod may be evicted although its replacement will stay Pending.",
}
_SURGE = {
    "never": "No surge: a pod is evicted before its replacement starts.",
    "needed": "A Deployment's pod is replaced before it is evicted, where that is needed.",
    "always": "A Deployment's pod is replaced before it is evicted, wherever that can be done.",
}
_DOWNTIME = {
    "allow": "A move may leave a workload with no Ready pod for a while. The plan says so.",
    "forbid": "No move may leave a workload with no Ready pod.",
}


def describe(policy: Policy) -> Iterator[str]:
    """The lines that `resettle policy check` prints."""
    for profile in policy.profiles:
        yield f"Profile {profile.name}"
        for strategy in profile.strategies:
            yield from _strategy(strategy)
        if not profile.strategies:
            yield "  Enables no plugin."
        yield "  Leaves alone"
        yield from (f"    {text}" for text in _protected(profile.evictor, policy.settings))
        yield from (f"  {text}" for text in _fit(profile.evictor, profile.strategies))
        yield ""
    yield "Availability"
    yield from (f"  {text}" for text in _availability(policy.settings))
    yield ""
    yield "Limits"
    yield from (f"  {text}" for text in _limits(policy))


def _strategy(strategy: rules.Strategy) -> Iterator[str]:
    rule = strategy.rule
    yield f"  {rule.plugin}"
    yield f"    {PURPOSES[type(rule)]}"
    if isinstance(rule, rules.PriorityAudit):
        yield f"    Add-ons: {', '.join(add_on.name for add_on in rule.add_ons)}"
    plugin = PLUGINS[rule.plugin]
    # Defaults are shown too, but for those that mean "off".
    in_force = {name: data for name, data in asdict(rule).items() if data and name != "add_ons"}
    for key, data in (plugin.args.write(in_force) | plugin.write(strategy)).items():
        if key == "sql":
            yield textwrap.indent(data.strip(), " " * 6)
        elif key != "addOns":
            line = f"    {key}: {_flow(data)}"
            yield textwrap.fill(line, 100, subsequent_indent=" " * 6, break_on_hyphens=False)


def _flow(data: object) -> str:
    listed = yaml.safe_dump([data], default_flow_style=True, sort_keys=False, width=math.inf)
    return listed.strip()[1:-1]


def _protected(evictor: Evictor, settings: Settings) -> Iterator[str]:
    yield "mirror pods, and live pods with no owner"
    but = f", but for {', '.join(settings.controllers)}" if settings.controllers else ""
    yield f"pods of controllers that resettle does not know{but}"
    for protection in evictor.protections:
        yield _PROTECTED[protection] + _narrowed(protection, evictor, settings)
    for number, annotation in enumerate(OPT_OUTS):
        if annotation not in settings.ignored_opt_outs and (
            number or evictor.honor_prefer_no_eviction
        ):
            yield f"pods that opt out with {annotation}"
    if evictor.priority_threshold is not None:
        yield f"pods of priority {evictor.priority_threshold} or more"
    if evictor.priority_threshold_class:
        yield f"pods of the priority of {evictor.priority_threshold_class} or more"
    if evictor.label_selector:
        yield f"pods that do not match {format_selector(evictor.label_selector)}"
    if evictor.namespace_label_selector:
        yield f"namespaces that do not match {format_selector(evictor.namespace_label_selector)}"
    if evictor.min_replicas > 1:
        yield f"pods whose owner has fewer than {evictor.min_replicas} pods"
    if evictor.min_pod_age_seconds:
        yield f"pods younger than {format_duration(evictor.min_pod_age_seconds)}"


def _narrowed(protection: str, evictor: Evictor, settings: Settings) -> str:
    volumes = settings.disposable_volumes
    if protection == "PodsWithPVC" and evictor.protected_storage_classes:
        return f" of the classes {', '.join(evictor.protected_storage_classes)}"
    if protection == "PodsWithLocalStorage" and any(asdict(volumes).values()):
        emptied = "a Deployment's emptyDirs and " if volumes.of_deployments else ""
        return f", other than {emptied}resettle.disposableVolumes"
    if protection == "SystemCriticalPods" and settings.surge.when != "never":
        return ", unless they move by surge" if settings.surge.critical_pods else ""
    return ""


def _fit(evictor: Evictor, strategies: tuple[rules.Strategy, ...]) -> Iterator[str]:
    exceptions = []
    for rule in (strategy.rule for strategy in strategies):
        if getattr(rule, "enable_full_eviction", False):
            exceptions.append(f"{rule.plugin} evicts even where no node suits.")
        elif isinstance(rule, rules.TopologySpread) and not (
            rule.topology_balance_node_fit or evictor.node_fit
        ):
            exceptions.append(f"{rule.plugin} may leave a replacement Pending.")
    yield _FIT[evictor.node_fit is not False]
    yield from (f"But {text}" for text in exceptions)
    if evictor.node_selector:
        yield f"Only nodes that match {format_selector(evictor.node_selector)} count as a place."


def _availability(settings: Settings) -> Iterator[str]:
    surge, outage = settings.surge, settings.outage
    yield _SURGE[surge.when]
    if surge.when != "never" and surge.wait_for_node_seconds:
        yield f"A surge waits up to {format_duration(surge.wait_for_node_seconds)} for a new node."
    yield _DOWNTIME[settings.downtime]
    yield (
        f"No Ready pod moves while the NotReady nodes are more than {outage.tolerated_nodes}, "
        f"and more than {outage.tolerated_percent:g}% of all."
    )


def _limits(policy: Policy) -> Iterator[str]:
    settings = policy.settings
    caps = {
        "per node": policy.max_per_node,
        "per namespace": policy.max_per_namespace,
        "per workload": settings.workload_evictions_total,
        "in all": policy.max_total,
    }
    listed = ", ".join(f"{cap} {scope}" for scope, cap in caps.items() if cap is not None)
    yield f"Evictions in one plan: {f'at most {listed}' if listed else 'no cap'}."
    yield f"Evictions of one workload at a time: {settings.workload_evictions_at_a_time}."
    if policy.node_selector:
        yield f"Looks only at pods on nodes that match {format_selector(policy.node_selector)}."
    if settings.certain_moves_only:
        yield "Makes certain moves only."
    if settings.move_bystanders:
        yield f"Blameless pods that may make room for one hard finding: {settings.move_bystanders}."
    if stated(settings.pace):
        yield f"Pace of apply: {_flow(SETTINGS.write({'pace': settings.pace})['pace'])}."
    if policy.grace_period_seconds is not None:
        yield f"Evicted pods get {policy.grace_period_seconds} seconds to stop."
    yield f"A plan expires after {format_duration(settings.plan_expiry_seconds)}."
    yield f"A moved workload rests for {format_duration(settings.cooldown_seconds)}."
    for window in settings.maintenance_windows:
        yield (
            f"Applies on {', '.join(DAYS[day][:3] for day in window.days)} from "
            f"{format_time(window.start_minute)} to {format_time(window.end_minute)}, "
            f"{window.time_zone}."
        )
