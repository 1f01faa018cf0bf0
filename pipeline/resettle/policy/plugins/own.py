"""The arguments of resettle's further plugins."""

from pathlib import Path

from resettle.errors import InputError
from resettle.policy import rules
from resettle.policy.loading import wrappers
from resettle.policy.plugins.base import Plugin
from resettle.policy.syntax import tree
from resettle.policy.syntax.declared import keys_of
from resettle.policy.syntax.kubernetes import (
    LABEL,
)
from resettle.policy.syntax.types import Attributes, Key, ListOf, Text, Unread
from resettle.policy.syntax.value import Value, documents
from resettle.shipped import shipped

_FILE = Key("file", Unread({"type": "string"}))


def _path(value: Value) -> Path:
    """The file that `value` names, relative to the policy."""
    if value.source.folder is None:
        raise value.error("this policy has no folder, so it cannot name a file")
    return value.source.folder / Text().read(value)


def _finish_audit(attributes: Attributes, place: Value) -> None:
    if not attributes.get("add_ons"):
        ready = documents(shipped("policies") / "priority-audit.yaml", place.source.warn)
        (listed,) = wrappers.values_of("addOns", ready[0])
        attributes |= keys_of(rules.PriorityAudit)["addOns"].read(listed)


def service_labels(scheduler_policy: Value) -> Attributes:
    """The labels of an old scheduler Policy's serviceAffinity and serviceAntiAffinity."""

    def labels(section: str, argument: str) -> tuple[str, ...]:
        found: list[str] = []
        entries = scheduler_policy.get(section)
        for value in wrappers.values_of(argument, entries) if entries else ():
            for word, item in value.entries().items():
                item.spelling(word, ("label", "labels"), "key")
                found += ListOf(LABEL).read(item) if item.is_list else [LABEL.read(item)]
        return tuple(found)

    return {
        "affinity_labels": labels("predicates", "serviceAffinity"),
        "anti_affinity_labels": labels("priorities", "serviceAntiAffinity"),
    }


def _finish_service_affinity(attributes: Attributes, place: Value) -> None:
    older: Attributes = {}
    if file := attributes.pop("file", None):
        try:
            found = wrappers.find_kind("Policy", documents(_path(file), place.source.warn))
        except InputError as error:
            raise file.error(str(error)) from error
        if len(found) != 1:
            raise file.error(f"holds {len(found)} scheduler policies (kind: Policy); expected one")
        older = service_labels(found[0])
    for name in ("affinity_labels", "anti_affinity_labels"):
        attributes[name] = tuple(dict.fromkeys((*attributes.get(name, ()), *older.get(name, ()))))
    if not any(attributes.values()):
        raise place.error("names no label for service affinity or anti-affinity")
    if both := sorted({*attributes["affinity_labels"]} & {*attributes["anti_affinity_labels"]}):
        raise place.error(f"pods cannot both share and spread over {both[0]}")


def _finish_user_query(attributes: Attributes, place: Value) -> None:
    if ("file" in attributes) == ("sql" in attributes):
        raise place.error("needs either file or sql")
    if file := attributes.pop("file", None):
        path = _path(file)
        try:
            attributes["sql"] = tree.read_text(path).replace("\r\n", "\n")
        except InputError as error:
            raise file.error(str(error)) from error
        attributes.setdefault("name", "-".join(path.stem.replace(",", " ").split()))
    if "name" not in attributes:
        raise place.error("name is required")
    if not attributes["sql"].strip():
        raise place.error("the SQL is empty")


SERVICE_AFFINITY = Plugin(
    rules.ServiceAffinity, {"schedulerPolicyFile": _FILE}, finish=_finish_service_affinity
)
USER_QUERY = Plugin(rules.UserQuery, {"file": _FILE}, finish=_finish_user_query)
PLUGINS = (Plugin(rules.PriorityAudit, finish=_finish_audit), SERVICE_AFFINITY, USER_QUERY)
