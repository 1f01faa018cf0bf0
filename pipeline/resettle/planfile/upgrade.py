"""Bringing an older plan.yaml to today's format. No other code knows of plan formats."""

from typing import Any

import msgspec

from resettle.errors import InputError
from resettle.planfile.document import FORMAT_VERSION, Plan
from resettle.planfile.ties import remaining_by_node
from resettle.policy.upgrade import upgrade_policy

Json = dict[str, Any]


def upgrade(document: Any, source: str) -> Plan:
    """The plan in a decoded plan.yaml of any format. Raises ValueError if it is not valid."""
    version = document.get("formatVersion") if isinstance(document, dict) else None
    if not isinstance(version, int) or version == FORMAT_VERSION:
        return msgspec.convert(document, Plan)
    if version > FORMAT_VERSION:
        raise InputError(
            f"{source}: plan format {version} is newer than this resettle reads "
            f"({FORMAT_VERSION}); upgrade resettle"
        )
    _join_risks(document.get("moves"))
    plan = msgspec.convert(document | {"formatVersion": FORMAT_VERSION}, Plan)
    if later := document.get("laterSettings"):
        plan.policy = _joined(plan.policy, {"resettle": later})
    plan.policy = upgrade_policy(plan.policy)
    _tie_to_cordons(plan)
    return plan


def _join_risks(moves: object) -> None:
    """They stood in three lists. What is amiss is left for the plan's reader to say."""
    for move in moves if isinstance(moves, list) else ():
        if isinstance(move, dict):
            lists = (move.pop(key, []) for key in ("risks", "cautions", "laterRisks"))
            move["risks"] = [r for one in lists for r in (one if isinstance(one, list) else [one])]


def _tie_to_cordons(plan: Plan) -> None:
    """Format 2 did not always say which moves empty a node together, nor which pods stay on one."""
    spared = {cordon.node for cordon in plan.cordons if cordon.purpose == "consolidate"}
    for move in plan.moves:
        if move.node in spared:
            move.together = move.node
    staying = remaining_by_node(one for one in plan.blocked if one.rule == "DrainNodes")
    for cordon in plan.cordons:
        if cordon.purpose == "drain" and not plan.drain:
            cordon.remaining, cordon.may_keep_others = tuple(staying[cordon.node]), True


def _joined(first: Json, second: Json) -> Json:
    joined = first | second
    for key in first.keys() & second.keys():
        if not (isinstance(first[key], dict) and isinstance(second[key], dict)):
            raise ValueError(f"{key} stands both under policy and under laterSettings")
        joined[key] = _joined(first[key], second[key])
    return joined
