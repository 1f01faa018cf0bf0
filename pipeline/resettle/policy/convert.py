"""A policy as a plain descheduler/v1alpha2 document, which reads back as the same policy."""

import os
from typing import Any

import yaml
from msgspec import Struct
from msgspec.structs import replace

from resettle.policy.loading.top_level import SETTINGS, TOP_LEVEL
from resettle.policy.loading.wrappers import KIND, V1ALPHA2
from resettle.policy.model import Policy, Profile
from resettle.policy.plugins import evictor
from resettle.policy.plugins.own import USER_QUERY
from resettle.policy.plugins.registry import PLUGINS
from resettle.policy.ready import ready_files
from resettle.policy.rules import UserQuery
from resettle.policy.syntax.declared import declared
from resettle.policy.syntax.types import Json, stated


def to_document(policy: Policy) -> dict[str, Any]:
    """For a plan or a store, whose meaning must not rest on another file or on a default."""
    return _document(policy, _written_out(replace(policy.settings, drain_policy=None)))


def to_short_document(policy: Policy) -> dict[str, Any]:
    """As a person would write it, with no setting that goes without saying."""
    settings = stated(policy.settings)
    if any(profile.evicts_fully for profile in policy.profiles):
        settings["downtime"] = policy.settings.downtime  # unsaid, it would be full-eviction
    return _document(policy, SETTINGS.write(settings))


def _document(policy: Policy, settings: Json) -> Json:
    document: Json = {"apiVersion": V1ALPHA2, "kind": KIND, **TOP_LEVEL.write(stated(policy))}
    document["profiles"] = [_profile(profile) for profile in policy.profiles]
    user_rules = [
        {"profile": profile.name} | USER_QUERY.write(strategy)
        for profile in policy.profiles
        for strategy in profile.strategies
        if isinstance(strategy.rule, UserQuery)
    ]
    settings = settings | ({"rules": user_rules} if user_rules else {})
    return document | ({"resettle": settings} if settings else {})


def _written_out(struct: Struct) -> Json:
    """Every key that has a value."""
    written: Json = {}
    for name, attribute, value_type, *_ in declared(type(struct)):
        if value_type and (data := getattr(struct, attribute)) is not None:
            outer, _, key = name.rpartition(".")
            place = written.setdefault(outer, {}) if outer else written
            place[key] = _written_out(data) if isinstance(data, Struct) else value_type.write(data)
    return written


def _profile(profile: Profile) -> Json:
    config: list[Json] = [{"name": evictor.NAME_OF_PLUGIN, "args": evictor.write(profile.evictor)}]
    points: Json = {}
    for strategy in profile.strategies:
        plugin = PLUGINS[strategy.rule.plugin]
        if plugin is not USER_QUERY:
            args = plugin.write(strategy)
            config.append({"name": plugin.name} | ({"args": args} if args else {}))
            points.setdefault(plugin.point, {"enabled": []})["enabled"].append(plugin.name)
    return {"name": profile.name, "pluginConfig": config, "plugins": points}


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)


_Dumper.add_representer(str, _Dumper.represent_text)


def to_yaml(policy: Policy) -> str:
    """For a file in the working directory."""
    document = to_short_document(policy)
    if (name := policy.settings.drain_policy) and name not in ready_files():
        document["resettle"]["drainPolicy"] = os.path.relpath(name)
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
