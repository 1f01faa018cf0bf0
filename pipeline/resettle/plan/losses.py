"""The words for a failure that a plan leaves the cluster less able to survive."""

from collections import defaultdict

from resettle.model.impact import Impact
from resettle.model.survival import Loss
from resettle.planfile.wording import listed
from resettle.refusal import Reason, Refusal

MOST_NAMED = 5
_PENDING = "pods of {} Pending that find a node today"
_DARK = "{} with no Ready pod"
_BELOW_BUDGET = "{} with fewer Ready pods than a budget wants"
_DELAYED = "{} waiting for a disk"


def described(loss: Loss) -> str:
    if not loss.impacts:
        return f"losing {loss.failure} would leave no open node"
    names: dict[str, list[str]] = defaultdict(list)
    for impact in loss.impacts:
        names[_harm(impact)].append("/".join(impact.key))
    harms = (
        harm.format(listed(sorted(names[harm]), MOST_NAMED))
        for harm in (_PENDING, _DARK, _BELOW_BUDGET, _DELAYED)
        if harm in names
    )
    return f"losing {loss.failure} could leave {', and '.join(harms)}"


def refusal_for(loss: Loss) -> Refusal:
    message = f"without it, {described(loss)}"
    return Refusal(Reason.NO_PLACE, message, f"take {loss.label} out of survive")


def refusals_by_source(loss: Loss) -> dict[int, Refusal]:
    """By node, where some are to blame."""
    return {node: refusal_for(loss._replace(impacts=own)) for node, own in loss.sources.items()}


def _harm(impact: Impact) -> str:
    if impact.missing or impact.at_risk:
        return _PENDING
    if impact.goes_dark:
        return _DARK
    return _BELOW_BUDGET if impact.below_budget else _DELAYED
