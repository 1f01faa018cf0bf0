"""What a policy will do, in words."""

import math
import textwrap
from collections.abc import Iterator

import yaml
from msgspec import Struct
from msgspec.structs import asdict

from resettle.policy import rules
from resettle.policy.model import OPT_OUTS, Evictor, Policy, Settings
from resettle.policy.plugins.registry import PLUGINS
from resettle.policy.syntax.declared import Words, declared
from resettle.policy.syntax.types import stated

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
        yield from _sentences(profile.evictor)
        yield from (f"  {text}" for text in _fit(profile.evictor, profile.strategies))
        yield ""
    yield "Limits"
    if {policy.max_per_node, policy.max_per_namespace, policy.max_total} == {None}:
        yield "  No cap on the evictions of one plan."
    yield from _sentences(policy)
    yield ""
    yield "Settings, under resettle"
    yield from _sentences(policy.settings)


def unlike_upstream(settings: Settings) -> Iterator[str]:
    """Where this policy is more careful than kubernetes-sigs/descheduler, and how to undo that."""
    differences = {
        "downtime: allow": settings.downtime != "allow" and "evicts a workload's last Ready pod",
        "surge: {when: never}": settings.surge.when != "never" and "never starts a new pod first",
        "toSpot: allow": settings.to_spot != "allow" and "may leave a workload only on spot nodes",
    }
    if found := {line: text for line, text in differences.items() if text}:
        yield from ("", "Unlike resettle under this policy, the descheduler")
        yield from (f"  {text}" for text in found.values())
        yield f"  For the same, set resettle: {{{', '.join(found)}}}"


def _sentences(struct: Struct, prefix: str = "") -> Iterator[str]:
    """What each key in force does, and its name. One that is off by default goes unsaid."""
    for name, attribute, value_type, _, sentence, _ in declared(type(struct)):
        data = getattr(struct, attribute)
        if value_type and isinstance(data, Struct):
            yield from _sentences(data, f"{prefix}{name}.")
        elif value_type and sentence and (data or attribute in stated(struct)):
            text = sentence[data] if isinstance(sentence, Words) else sentence
            yield _filled(f"  {text.format(_flow(value_type.write(data)))} ({prefix}{name})")


def _filled(line: str) -> str:
    return textwrap.fill(line, 100, subsequent_indent=" " * 6, break_on_hyphens=False)


def _strategy(strategy: rules.Strategy) -> Iterator[str]:
    rule = strategy.rule
    yield f"  {rule.plugin}"
    yield f"    {rule.purpose}"
    if isinstance(rule, rules.PriorityAudit):
        yield f"    Add-ons: {', '.join(add_on.name for add_on in rule.add_ons)}"
    plugin = PLUGINS[rule.plugin]
    # Defaults are shown too, but for those that mean "off".
    in_force = {name: data for name, data in asdict(rule).items() if data and name != "add_ons"}
    for key, data in (plugin.args.write(in_force) | plugin.write(strategy)).items():
        if key == "sql":
            yield textwrap.indent(data.strip(), " " * 6)
        elif key != "addOns":
            yield _filled(f"    {key}: {_flow(data)}")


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


def _narrowed(protection: str, evictor: Evictor, settings: Settings) -> str:
    volumes = settings.disposable_volumes
    if protection == "PodsWithPVC" and evictor.protected_storage_classes:
        return f" of the classes {', '.join(evictor.protected_storage_classes)}"
    if protection == "PodsWithLocalStorage" and any(asdict(volumes).values()):
        return ", other than resettle.disposableVolumes"
    if protection == "SystemCriticalPods" and settings.surge.when != "never":
        return ", unless they move by surge" if settings.surge.critical_pods else ""
    return ""


def _fit(evictor: Evictor, strategies: tuple[rules.Strategy, ...]) -> Iterator[str]:
    exceptions = []
    for rule in (strategy.rule for strategy in strategies):
        if rules.evicts_fully(rule):
            exceptions.append(f"{rule.plugin} evicts even where no node suits.")
        elif isinstance(rule, rules.TopologySpread) and not (
            rule.topology_balance_node_fit or evictor.node_fit
        ):
            exceptions.append(f"{rule.plugin} may leave a replacement Pending.")
    yield _FIT[evictor.node_fit is not False]
    yield from (f"But {text}" for text in exceptions)
