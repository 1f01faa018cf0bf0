"""The JSON Schema of a bare v1alpha2 policy, made from the types that read one."""

import json
from typing import Any

from resettle.policy.load import USER_RULE
from resettle.policy.loading.top_level import SETTINGS, TOP_LEVEL
from resettle.policy.loading.v1alpha2 import EVICTOR, POINTS
from resettle.policy.loading.wrappers import KIND, V1ALPHA2
from resettle.policy.plugins import evictor
from resettle.policy.plugins.registry import PLUGINS
from resettle.policy.syntax.kubernetes import LABEL_SELECTOR, NAMESPACES
from resettle.policy.syntax.types import Json


def schema_text() -> str:
    settings = SETTINGS.schema()
    settings["properties"]["rules"] = _array(USER_RULE.schema())
    properties = {
        "apiVersion": {"const": V1ALPHA2},
        "kind": {"const": KIND},
        **TOP_LEVEL.schema()["properties"],
        "profiles": _array(_profile()),
        "resettle": settings,
    }
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": f"{KIND}, as resettle reads it",
        **_object(properties),
        "anyOf": [
            {"required": ["apiVersion", "kind"]},
            {"required": ["resettle"], "properties": {"resettle": {"required": ["extends"]}}},
        ],
        "definitions": {EVICTOR: evictor.ARGS.schema()}
        | {
            name: {"description": plugin.rule.purpose} | plugin.args.schema()
            for name, plugin in PLUGINS.items()
        },
    }
    shared = {"LabelSelector": LABEL_SELECTOR.schema(), "Namespaces": NAMESPACES.schema()}
    compact = _with_references(schema, shared)
    compact["definitions"] |= shared
    return json.dumps(compact, indent=2) + "\n"


def _with_references(part: Any, shared: Json) -> Any:
    if not isinstance(part, dict):
        return part
    for name, definition in shared.items():
        if definition.items() <= part.items():
            return {"$ref": f"#/definitions/{name}"}
    return {key: _with_references(child, shared) for key, child in part.items()}


def _object(properties: Json) -> Json:
    return {"type": "object", "additionalProperties": False, "properties": properties}


def _array(items: Json) -> Json:
    return {"type": ["array", "null"], "items": items}


def _profile() -> Json:
    names = [EVICTOR, *PLUGINS]
    entry = _object({"name": {"enum": names}, "args": {"type": "object"}}) | {
        "required": ["name"],
        "allOf": [
            {
                "if": {"properties": {"name": {"const": name}}},
                "then": {"properties": {"args": {"$ref": f"#/definitions/{name}"}}},
            }
            for name in names
        ],
    }
    points = {}
    for point in POINTS:
        at_home = [name for name, plugin in PLUGINS.items() if plugin.point == point] or [EVICTOR]
        listed = _array({"enum": at_home})
        points[point] = _object({"enabled": listed, "disabled": listed})
    return _object(
        {"name": {"type": "string"}, "pluginConfig": _array(entry), "plugins": _object(points)}
    )
