"""A policy as a plain descheduler/v1alpha2 document, which reads back as the same policy."""

from typing import Any

import yaml

from resettle.policy.loading.top_level import SETTINGS, TOP_LEVEL
from resettle.policy.loading.wrappers import KIND, V1ALPHA2
from resettle.policy.model import Policy, Profile
from resettle.policy.plugins import evictor
from resettle.policy.plugins.own import USER_QUERY
from resettle.policy.plugins.registry import PLUGINS
from resettle.policy.rules import UserQuery
from resettle.policy.syntax.types import Json, stated


def to_document(policy: Policy) -> dict[str, Any]:
    document: Json = {"apiVersion": V1ALPHA2, "kind": KIND, **TOP_LEVEL.write(stated(policy))}
    document["profiles"] = [_profile(profile) for profile in policy.profiles]
    user_rules = [
        {"profile": profile.name} | USER_QUERY.write(strategy)
        for profile in policy.profiles
        for strategy in profile.strategies
        if isinstance(strategy.rule, UserQuery)
    ]
    settings = stated(policy.settings) | ({"rules": user_rules} if user_rules else {})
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
    return yaml.dump(
        to_document(policy), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100
    )
