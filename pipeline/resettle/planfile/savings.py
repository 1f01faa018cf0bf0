"""What the nodes that a plan frees cost, by the policy's prices."""

from collections import defaultdict
from dataclasses import dataclass

from resettle.planfile.document import Cordon, Plan

HOURS_A_MONTH = 730  # a twelfth of a year, as cloud providers count it


@dataclass(frozen=True)
class Saving:
    nodes: list[Cordon]

    @property
    def hourly(self) -> float:
        return sum(node.hourly or 0 for node in self.nodes)

    @property
    def unpriced(self) -> list[Cordon]:
        return [node for node in self.nodes if node.hourly is None]

    @property
    def is_priced(self) -> bool:
        return len(self.unpriced) < len(self.nodes)

    def of_capacity(self, is_spot: bool) -> "Saving":
        return Saving([node for node in self.nodes if node.is_spot == is_spot])

    def by_pool(self) -> list[tuple[str | None, "Saving"]]:
        """The greatest first."""
        pools = defaultdict(list)
        for node in self.nodes:
            pools[node.pool].append(node)
        savings = ((pool, Saving(nodes)) for pool, nodes in pools.items())
        return sorted(savings, key=lambda pair: (-pair[1].hourly, pair[0] or ""))


def saving_of(plan: Plan) -> Saving:
    """A drained node is usually replaced, so only consolidated ones count."""
    return Saving(
        [one for one in plan.cordons if one.purpose == "consolidate" and not one.remaining]
    )


def monthly(hourly: float) -> str:
    """In whatever currency the prices are."""
    return f"{hourly * HOURS_A_MONTH:,.2f}"
