"""The database that approved moves are judged on."""

from collections.abc import Sequence

from msgspec.structs import replace

from resettle.model import changes
from resettle.plan.planner import in_force
from resettle.planfile.document import Cordon
from resettle.policy import rules
from resettle.policy.model import Policy
from resettle.policy.scheduler.model import SchedulerConfig
from resettle.snapshot.folder import Snapshot
from resettle.sql.database import Database, Emptied
from resettle.sql.policy_tables import strategies_of


def live_database(
    snapshot: Snapshot,
    policy: Policy,
    scheduler: SchedulerConfig,
    cordons: Sequence[Cordon],
    until_empty: bool = False,
) -> Database:
    """The nodes of `cordons` are taken to be cordoned, and their pods are to leave."""
    database = Database(snapshot, in_force(_for_finishing(policy), until_empty), scheduler)
    if not cordons:
        return database
    packers = packers_of(policy)
    emptied = [
        Emptied(each.node, None if each.purpose == "drain" else packers[each.profile])
        for each in cordons
        if each.purpose == "drain" or each.profile in packers
    ]
    cordoned = changes.cordoned(database, [each.node for each in cordons])
    database.connection.close()
    return database.over(cordoned, emptied)


def packers_of(policy: Policy) -> dict[str | None, int]:
    """By the profile that a cordon names, the id of its ConsolidateNodes."""
    packers: dict[str | None, int] = {}
    for index, (profile, strategy) in enumerate(strategies_of(policy)):
        if isinstance(strategy.rule, rules.Consolidate):
            packers = {None: index, profile.name: index} | packers
    return packers


def _for_finishing(policy: Policy) -> Policy:
    """numberOfNodes decides whether to start. The first moves may well use those nodes up."""

    def relaxed(strategy: rules.Strategy) -> rules.Strategy:
        if isinstance(strategy.rule, rules.LowUtilization | rules.HighUtilization):
            return replace(strategy, rule=replace(strategy.rule, number_of_nodes=-1))
        return strategy

    profiles = [replace(p, strategies=tuple(map(relaxed, p.strategies))) for p in policy.profiles]
    return replace(policy, profiles=tuple(profiles))
