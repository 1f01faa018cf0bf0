"""Laying a policy over the one that it extends."""

from dataclasses import replace

import msgspec

from resettle.policy.convert import to_short_document
from resettle.policy.loading.wrappers import values_of
from resettle.policy.model import DEFAULT_PROTECTIONS, Policy, Profile
from resettle.policy.plugins.evictor import LEGACY_FLAGS
from resettle.policy.syntax import tree
from resettle.policy.syntax.tree import Node
from resettle.policy.syntax.value import Value, folded

_MERGED_BY_NAME = ("profiles", "pluginConfig")
# Were these replaced, naming one more protection or plugin would drop the inherited ones.
_ADDED_TO = (
    *("enabled", "rules", "controllers", "names", "ignoredOptOuts", "matchExpressions"),
    *("extraEnabled", "defaultDisabled", "protectedStorageClasses"),
    *("exclude", "excludedTaints", "excludeOwnerKinds"),
)


def laid_over(base: Policy, body: Value) -> Value:
    """`body` with all that it inherits. Its own values keep their lines."""
    profiles = {profile.name: profile for profile in base.profiles}
    listed, named = body.get("profiles"), set()
    for own in (listed.elements() or [listed]) if listed and profiles else ():
        if own.is_mapping:
            name = own.peek("name") or base.profiles[0].name
            if name in named:
                raise own.error(f"a second profile is named {name}; rename one")
            named.add(name)
            if name not in profiles and not own.get("plugins"):
                raise own.error(
                    f"a new profile that enables no plugin; to change an inherited one, name it "
                    f"{' or '.join(profile.name for profile in base.profiles)}"
                )
            start = profiles.get(name, Profile(name, base.profiles[0].evictor))
            profiles[name] = _less_switched_off(start, own)
    inherited = msgspec.structs.replace(base, profiles=tuple(profiles.values()))
    document = to_short_document(inherited)
    return replace(body, node=_merged(tree.from_plain(document, body.source.name), body.node))


def _less_switched_off(profile: Profile, own: Value) -> Profile:
    """Take out the plugins that `own` disables, and the older flags that it sets to false."""
    disabled = {
        folded(item.node.text)
        for listed in values_of("disabled", own)
        for item in listed.elements() or [listed]
    }
    kept = [each for each in profile.strategies if not {"*", folded(each.rule.plugin)} & disabled]
    inverted = set(profile.evictor.protections) ^ set(DEFAULT_PROTECTIONS)
    for flag, protection in LEGACY_FLAGS.items():
        if any(value.node.scalar is False for value in values_of(flag, own)):
            inverted.discard(protection)
    protections = tuple(sorted(inverted ^ set(DEFAULT_PROTECTIONS)))
    evictor = msgspec.structs.replace(profile.evictor, protections=protections)
    return Profile(profile.name, evictor, tuple(kept))


def _merged(base: Node, own: Node, key: str = "") -> Node:
    if own.is_null and not own.text:  # a key with nothing after it, unlike a written `null`
        return base
    if base.pairs is not None and own.pairs is not None:
        inherited = {word.text: (word, value) for word, value in base.pairs}
        pairs = []
        for word, value in own.pairs:
            under = inherited.pop(word.text, None)
            pairs.append((word, _merged(under[1], value, word.text) if under else value))
        return replace(own, pairs=[*inherited.values(), *pairs])
    if not base.items or own.is_null or own.items == []:
        return own
    items = own.items or [own]
    if key in _MERGED_BY_NAME:
        return Node(own.line, items=_merged_by_name(base.items, items, key == "profiles"))
    if key in _ADDED_TO:
        known = {item.text for item in base.items} - {""}
        return Node(own.line, items=base.items + [item for item in items if item.text not in known])
    return own


def _merged_by_name(base: list[Node], own: list[Node], unnamed_is_first: bool) -> list[Node]:
    places = {_name(item): index for index, item in enumerate(base)}
    items = list(base)
    for item in own:
        name = _name(item) or (_name(base[0]) if unnamed_is_first else "")
        if (index := places.pop(name, None)) is None:
            items.append(item)
        else:
            items[index] = _merged(base[index], item)
    return items


def _name(item: Node) -> str:
    return next((value.text for key, value in item.pairs or () if key.text == "name"), "")
