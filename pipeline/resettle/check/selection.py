"""The nodes and namespaces that a command's arguments mean. To mean none is an error."""

import difflib
from collections.abc import Callable, Collection, Iterable
from typing import Any, Protocol

import msgspec

from resettle.errors import InputError
from resettle.policy.syntax.selector_text import parse_selector
from resettle.sql.database import Database

_SELECTOR = '$1::STRUCT(key VARCHAR, operator VARCHAR, "values" VARCHAR[])[]'
_LABELLED = {
    "node": "(SELECT name, labels FROM nodes)",
    "namespace": "(SELECT namespace AS name, labels FROM namespace_labels)",
}
_BY_LABEL = """
    SELECT key || '=' || value, list(node_name) FROM node_labels WHERE key = ? GROUP BY ALL
"""
_SHORTHANDS = {
    "node": "SELECT name, [name] FROM nodes",
    "zone": "SELECT zone, list(node_name) FROM node_zones WHERE zone IS NOT NULL GROUP BY ALL",
}


class Source(Protocol):
    """One snapshot's database, or a session over several."""

    def values(self, text: str, *parameters: object) -> list[Any]: ...


def nearest(word: str, known: Iterable[str]) -> str:
    """The end of an error message. A typo comes first, then an abbreviation: b for eu-west-1b."""
    wanted = word[:200].lower()

    def likeness(name: str) -> tuple[bool, bool, bool, float]:
        folded = name.lower()
        ratio = difflib.SequenceMatcher(None, wanted, folded).ratio()
        return ratio > 0.8, folded.endswith(wanted), wanted in folded, ratio

    best = max(sorted(known), key=likeness, default=None)
    return "the snapshot has none" if best is None else f"did you mean {best}?"


def require_known(name: str, known: Collection[str], noun: str, option: str) -> None:
    if name not in known:
        raise InputError(f"{option}: there is no {noun} {name!r}; {nearest(name, known)}")


def chosen_namespaces(
    source: Source, names: Collection[str], selector: str | None
) -> frozenset[str] | None:
    """Those that pass both filters. None, for all, if neither is given."""
    if not names and selector is None:
        return None
    known = _names(source, "namespace")
    for name in names:
        require_known(name, known, "namespace", "--namespace")
    chosen = frozenset(names or known)
    if selector is not None:
        chosen &= _matching(source, "namespace", selector, "--namespace-selector")
        if not chosen:
            raise InputError(f"--namespace-selector: {selector!r} matches no --namespace")
    return chosen


def narrowed_to_cluster(
    database: Database, chosen: frozenset[str] | None, selector: str | None
) -> frozenset[str] | None:
    """Of the namespaces chosen across clusters, those that have the labels in this one."""
    if chosen is None or selector is None:
        return chosen
    try:
        return chosen & _matching(database, "namespace", selector, "--namespace-selector")
    except InputError:  # none has
        return frozenset()


def chosen_nodes(
    source: Source,
    arguments: Iterable[str],
    option: str,
    warn: Callable[[str], None] = lambda text: None,
) -> tuple[str, ...]:
    """The nodes, in order, that any of these node names or label selectors means."""
    known, chosen = _names(source, "node"), set()
    for text in arguments:
        is_selector = text not in known and (
            not set(text).isdisjoint("=!<>(,/") or text in label_keys(source, "node")
        )
        if is_selector:
            chosen |= _matching(source, "node", text, option)
            keys = label_keys(source, "node")
            for key in sorted({each.key for each in parse_selector(text)} - keys):
                warn(f"{option}: no node has the label {key!r}; {nearest(key, keys)}")
        else:
            require_known(text, known, "node", option)
            chosen.add(text)
    return tuple(sorted(chosen))


def failure_domains(database: Database, label: str, option: str) -> dict[str, list[str]]:
    """The nodes that share each value of a label. `zone` and `node` are shorthands."""
    keys = label_keys(database, "node")
    if label in _SHORTHANDS and label not in keys:
        if found := database.mapping(_SHORTHANDS[label]):
            return found
        raise InputError(f"{option}: the snapshot has no {label}")
    require_known(label, keys, "node label", option)
    return database.mapping(_BY_LABEL, label)


def label_keys(source: Source, noun: str) -> set[str]:
    return set(source.values(f"SELECT DISTINCT unnest(map_keys(labels)) FROM {_LABELLED[noun]}"))


def _names(source: Source, noun: str) -> set[str]:
    return set(source.values(f"SELECT name FROM {_LABELLED[noun]}"))


def _matching(source: Source, noun: str, text: str, option: str) -> set[str]:
    try:
        selector = parse_selector(text)
    except ValueError as error:
        raise InputError(f"{option}: {text!r}: {error}") from error
    if not selector:
        raise InputError(f"{option}: the selector is empty")
    table = _LABELLED[noun]
    asked = f"SELECT name FROM {table} WHERE selector_matches({_SELECTOR}, labels)"
    if found := source.values(asked, list(msgspec.to_builtins(selector))):
        return set(found)
    failure = f"{option}: {text!r} matches no {noun}"
    for needed in (each for each in selector if each.operator not in ("NotIn", "DoesNotExist")):
        require_known(needed.key, label_keys(source, noun), f"{noun} label", failure)
        values = set(source.values(f"SELECT DISTINCT labels[$1] FROM {table}", needed.key)) - {None}
        if needed.operator == "In" and values.isdisjoint(needed.values):
            raise InputError(f"{failure}; {nearest(needed.values[0], values)}")
    raise InputError(failure)
