"""A policy as a plain descheduler/v1alpha2 document, which reads back as the same policy."""

import os
from typing import Any

import yaml

from resettle.policy.loading.top_level import SETTINGS, TOP_LEVEL
from resettle.policy.loading.wrappers import KIND, V1ALPHA2
from resettle.policy.model import Policy, Profile
from resettle.policy.plugins import evictor
from resettle.policy.plugins.own import USER_QUERY
from resettle.policy.plugins.registry import PLUGINS
from resettle.policy.ready import ready_files
from resettle.policy.rules import UserQuery
from resettle.policy.syntax.types import Json, stated


def to_document(policy: Policy, *, names_drain_policy: bool = False) -> dict[str, Any]:
    """By default it names no other policy, so that a plan or a store can hold it on its own."""
    document: Json = {"apiVersion": V1ALPHA2, "kind": KIND, **TOP_LEVEL.write(stated(policy))}
    document["profiles"] = [_profile(profile) for profile in policy.profiles]
    user_rules = [
        {"profile": profile.name} | USER_QUERY.write(strategy)
        for profile in policy.profiles
        for strategy in profile.strategies
        if isinstance(strategy.rule, UserQuery)
    ]
    settings = stated(policy.settings) | ({"rules": user_rules} if user_rules else {})
    if not names_drain_policy:
        settings.pop("drain_policy", None)
    return document | ({"resettle": SETTINGS.write(settings)} if settings else {})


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
    document = to_document(policy, names_drain_policy=True)
    if (name := policy.settings.drain_policy) and name not in ready_files():
        document["resettle"]["drainPolicy"] = os.path.relpath(name)
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
