"""From a policy file, in any of its forms, to the model."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from resettle.errors import InputError
from resettle.policy import drains, rules
from resettle.policy.clusters import own_policies
from resettle.policy.loading import inheritance, launch, v1alpha1, v1alpha2, wrappers
from resettle.policy.loading.absent import why_absent
from resettle.policy.loading.top_level import SETTINGS, TOP_LEVEL
from resettle.policy.loading.wrappers import V1ALPHA1, V1ALPHA2, Found
from resettle.policy.model import Policy, Profile, Settings
from resettle.policy.plugins import evictor, own
from resettle.policy.plugins.base import HINTS
from resettle.policy.plugins.registry import PLUGINS
from resettle.policy.ready import file_or_ready, named_file, ready_files
from resettle.policy.scheduler import setting
from resettle.policy.syntax import tree
from resettle.policy.syntax.kubernetes import NAME
from resettle.policy.syntax.types import (
    Attributes,
    Choice,
    Key,
    ListOf,
    Section,
    Text,
    Unread,
    ignored,
    join,
)
from resettle.policy.syntax.value import Source, Value, Warn, documents, folded

MAX_EXTENDS = 10

USER_RULE = Section({**own.USER_QUERY.args.keys, "profile": Key("profile", Text())})
_EVICTOR_KEYS = [key for key in evictor.ARGS.keys if key not in TOP_LEVEL.keys]
_BODY = Section(
    {
        **TOP_LEVEL.keys,
        "apiVersion": Key("", NAME),
        "kind": Key("", Choice(wrappers.KIND)),
        "$schema": Key("", Text()),
        "metadata": ignored("a policy has no metadata"),
        "deschedulingInterval": ignored("the schedule of your CI decides how often resettle runs"),
        "profiles": Key("profiles", ListOf(Unread({"type": "object"}))),
        "strategies": Key("strategies", Unread()),
        "resettle": Key("settings", SETTINGS),
        **{key: Key(key, Unread()) for key in _EVICTOR_KEYS},
    },
    HINTS,
)


def load_policy(path: Path | None, warn: Warn) -> Policy:
    """The policy in the file at `path`, the ready one of that name, or else `recommended`."""
    file = file_or_ready(path) if path else ready_files()["recommended"]
    return replace(_load_whole(file, warn), clusters=own_policies(file, _load_whole, warn))


def _load_whole(file: Path, warn: Warn) -> Policy:
    return _with_drains(_load(file, warn, ()), warn)


def _with_drains(policy: Policy, warn: Warn) -> Policy:
    """Its drain policy is read last, so that it may extend the policy that names it."""
    name = policy.settings.drain_policy
    if name is None:
        return policy
    named = _load(ready_files().get(name, Path(name)), warn, ())
    if name in ready_files():
        named = drains.lifted(policy, named)
    profiles = policy.settings.scheduler_profiles  # which no policy changes
    settings = replace(
        named.settings, drain_policy=None, auto_merge=None, scheduler_profiles=profiles
    )
    return replace(policy, drains=replace(named, settings=settings))


def _load(path: Path, warn: Warn, heirs: tuple[Path, ...]) -> Policy:
    """`heirs` are the files that led here by `extends`."""
    contents = documents(path, warn)
    found = wrappers.find_policies(contents)
    if len(found) > 1:
        lines = ", ".join(str(policy.body.line or policy.body.node.line) for policy in found)
        raise InputError(f"{path}: holds {len(found)} policies, on lines {lines}; keep one")
    if found:
        return _read(found[0], (*heirs, path))
    if len(older := wrappers.find_kind("Policy", contents)) == 1:
        return _from_scheduler_policy(older[0])
    raise InputError(f"{path}: holds no DeschedulerPolicy{why_absent(contents)}")


def from_document(document: dict[str, Any], source_name: str) -> Policy:
    """The policy in a bare document that is already decoded. It cannot name other files."""
    body = Value(tree.from_plain(document, source_name), Source(source_name, lambda text: None))
    return _with_drains(_read(Found(body, body.get("apiVersion"))), body.source.warn)


def _from_scheduler_policy(value: Value) -> Policy:
    value.warn("a scheduler Policy: only its serviceAffinity and serviceAntiAffinity are read")
    strategy = own.SERVICE_AFFINITY.build(own.service_labels(value), value)
    base = _load(ready_files()["hard-rules"], value.source.warn, ())
    return replace(base, profiles=(replace(base.profiles[0], strategies=(strategy,)),))


def _extended(extends: Value, chain: tuple[Path, ...]) -> Policy:
    """The policy that `extends` names. `chain` ends with the file that it stands in."""
    path = named_file(extends)
    try:
        if os.path.realpath(path) in map(os.path.realpath, chain):
            raise InputError(f"a cycle: {' extends '.join(map(str, (*chain, path)))}")
        if len(chain) > MAX_EXTENDS:
            raise InputError(f"more than the limit of {MAX_EXTENDS} policies, one on another")
        return _load(path, extends.source.warn, chain)
    except (InputError, ValueError) as error:
        raise extends.error(str(error)) from error


def _read(found: Found, chain: tuple[Path, ...] = ()) -> Policy:
    if not found.body.is_mapping:
        raise found.body.mismatch("a mapping")
    limits: Attributes = {}
    for launcher in found.launchers:
        limits |= launch.limits_of(launcher, found.body)
    base = Policy()
    if extends := found.extends:
        if older := found.body.get("strategies"):
            raise older.error("cannot extend a policy; `policy check --convert` gives profiles")
        base = _extended(extends, chain)
        body = inheritance.laid_over(base, found.body)
        found = dataclasses.replace(found, body=body, api_version=body.get("apiVersion"))
    body = found.body
    attributes = _BODY.read(body) | limits
    strays = {key: attributes.pop(key) for key in _EVICTOR_KEYS if key in attributes}
    listed, strategies = attributes.pop("profiles", ()), attributes.pop("strategies", None)
    if _has_strategies(found, bool(listed), strategies):
        profiles = v1alpha1.read_strategies(strategies, _shared(strays, True), found.is_helm)
    else:
        shared = _shared(strays, False)
        profiles = [v1alpha2.read_profile(value, shared) for value in listed]
    settings = attributes.pop("settings", {})
    if given := settings.get("scheduler_profiles"):
        settings["scheduler_profiles"] = setting.laid_over(base.settings.scheduler_profiles, given)
    if (user_rules := settings.pop("rules", ())) and not profiles:
        profiles = [Profile("default", evictor.build({}, _shared(strays, False), body))]
    profiles = _with_user_rules(_named_apart(profiles), user_rules, body)
    if len(chain) <= 1 and not any(profile.strategies for profile in profiles):
        chart = "; the chart's default strategies do not run" if found.is_helm else ""
        hint = "" if extends else f"; {wrappers.ADD_EXTENDS}"
        body.warn(f"enables no plugin, so nothing is checked or evicted{chart}{hint}")
    if attributes.pop("metrics_collector", False):
        attributes["kubernetes_metrics"] = True
    _check_metrics(profiles, attributes, body)
    if any(profile.evicts_fully for profile in profiles):
        settings.setdefault("downtime", "full-eviction")
    return Policy(tuple(map(_in_order, profiles)), settings=Settings(**settings), **attributes)


def _has_strategies(found: Found, has_profiles: bool, strategies: Value | None) -> bool:
    """Whether to read `strategies` rather than `profiles`. The contents outrank apiVersion."""
    version = Choice(V1ALPHA1, V1ALPHA2).read(found.api_version) if found.api_version else None
    if not found.is_helm and not (version and found.body.get("kind")):
        found.body.warn("apiVersion or kind is missing; read as a DeschedulerPolicy")
    if has_profiles:
        if strategies and strategies.entries():
            if any((e.peek("enabled") or "").lower() != "false" for _, e in strategies.children()):
                raise strategies.error("stands beside profiles; keep one of the two")
            strategies.warn("ignored: all are disabled, and there are profiles")
        if version == V1ALPHA1:
            found.body.warn(f"profiles belong to {V1ALPHA2}; read as that")
        return False
    if strategies and version == V1ALPHA2:
        strategies.warn(f"belongs to {V1ALPHA1}; read as that")
    elif strategies and found.is_helm and version is None:
        strategies.warn("charts from 0.30 ignore this and run their own defaults; followed it")
    return strategies is not None


def _shared(strays: dict[str, Value], is_v1alpha1: bool) -> Attributes:
    """The evictor arguments at the top level that are to reach every profile."""
    shared: Attributes = {}
    for name, value in strays.items():
        attributes = evictor.ARGS.keys[name].read(value)
        is_at_home = is_v1alpha1 and name in evictor.LEGACY_FLAGS
        asks_nothing = name.startswith("ignore") and not attributes[name]
        if (is_at_home or evictor.honours_misplaced(attributes, value)) and not asks_nothing:
            join(shared, attributes, value)
    return shared


def _named_apart(profiles: list[Profile]) -> list[Profile]:
    named: dict[str, Profile] = {}
    for number, profile in enumerate(profiles, 1):
        name = profile.name or f"profile-{number}"
        while name in named:
            name = f"{name}-{number}"
        named[name] = replace(profile, name=name)
    return list(named.values())


def _with_user_rules(
    profiles: list[Profile], values: tuple[Value, ...], body: Value
) -> list[Profile]:
    """Add each of `resettle.rules` to the profile whose evictor is to guard it."""
    by_name = {profile.name: profile for profile in profiles}
    for value in values:
        attributes = USER_RULE.read(value)
        if "profile" not in attributes and len({profile.evictor for profile in profiles}) > 1:
            raise value.error(f"needs profile, to choose the evictor: one of {', '.join(by_name)}")
        name = value.spelling(attributes.pop("profile", profiles[0].name), by_name, "profile")
        strategy = own.USER_QUERY.build(attributes, value)
        by_name[name] = replace(by_name[name], strategies=(*by_name[name].strategies, strategy))
    seen = set()
    for profile in by_name.values():
        for each in profile.strategies:
            if isinstance(each.rule, rules.UserQuery):
                if folded(each.rule.name) in seen:
                    raise body.error(f"two SQL rules are named {each.rule.name!r}; rename one")
                seen.add(folded(each.rule.name))
    return list(by_name.values())


def _in_order(profile: Profile) -> Profile:
    """Deschedule plugins, then balance plugins, then users' SQL, each as listed."""

    def rank(strategy: rules.Strategy) -> tuple[bool, bool]:
        rule = strategy.rule
        return isinstance(rule, rules.UserQuery), PLUGINS[rule.plugin].point == "balance"

    return replace(profile, strategies=tuple(sorted(profile.strategies, key=rank)))


def _check_metrics(profiles: list[Profile], attributes: Attributes, body: Value) -> None:
    sources = {
        strategy.rule.metrics_source
        for profile in profiles
        for strategy in profile.strategies
        if isinstance(strategy.rule, rules.LowUtilization)
    }
    place = next(wrappers.values_of("metricsUtilization", body), body)
    if "Prometheus" in sources and "prometheus" not in attributes:
        raise place.error("the source Prometheus needs an entry in metricsProviders, with its url")
    if "KubernetesMetrics" in sources and not attributes.get("kubernetes_metrics"):
        place.warn("KubernetesMetrics is missing from metricsProviders; added it")
        attributes["kubernetes_metrics"] = True
