"""A policy as tables, so that none of its text is ever spliced into SQL."""

from collections.abc import Callable, Sequence
from functools import partial

import pyarrow as pa
from msgspec import Struct

from resettle.policy.model import DisposableVolumes, Evictor, NodeGroup, Policy, Profile
from resettle.policy.rules import RULES, Rule, Strategy
from resettle.policy.scheduler.model import SchedulerConfig, SchedulerProfile
from resettle.selectors import NodeSelectorTerm, Selector
from resettle.snapshot.arrow import table_of


class _Strategy(Struct):
    strategy_id: int
    profile: str
    rule: str
    include_namespaces: tuple[str, ...]
    exclude_namespaces: tuple[str, ...]
    label_selector: Selector


class _Settings(Struct):
    node_selector: Selector
    controllers: tuple[str, ...]
    disposable_volumes: DisposableVolumes
    ignored_opt_outs: tuple[str, ...]
    primary_labels: tuple[Selector, ...]


class _Price(Struct):
    position: int
    node_selector: Selector
    hourly: float


class _Scheduler(Struct):
    scheduler_name: str
    added_affinity: tuple[NodeSelectorTerm, ...] | None
    unmodelled: str | None


def strategies_of(policy: Policy) -> list[tuple[Profile, Strategy]]:
    """A strategy's place in this list is its `strategy_id`."""
    return [(profile, strategy) for profile in policy.profiles for strategy in profile.strategies]


def schedulers_of(policy: Policy, config: SchedulerConfig) -> dict[str, SchedulerProfile]:
    """Each schedulerName that has a profile, of its own or through the policy."""
    profiles = {profile.name: profile for profile in config.profiles}
    aliases = policy.settings.schedulers.items()
    return profiles | {name: profiles[alias] for name, alias in aliases if alias in profiles}


def policy_tables(policy: Policy, config: SchedulerConfig) -> dict[str, Callable[[], pa.Table]]:
    """Each table's name, and a function that makes it."""
    strategies = strategies_of(policy)
    scopes = [
        _Strategy(
            index,
            profile.name,
            strategy.rule.plugin,
            strategy.include_namespaces,
            strategy.exclude_namespaces,
            strategy.label_selector,
        )
        for index, (profile, strategy) in enumerate(strategies)
    ]
    given = policy.settings
    settings = _Settings(
        policy.node_selector,
        given.controllers,
        given.disposable_volumes,
        given.ignored_opt_outs,
        given.drain.primary_labels,
    )
    prices = [_Price(i, price.node_selector, price.hourly) for i, price in enumerate(given.prices)]
    schedulers = [
        _Scheduler(name, profile.added_affinity, profile.unmodelled)
        for name, profile in schedulers_of(policy, config).items()
    ]
    return {
        "policy_strategies": partial(table_of, _Strategy, scopes),
        "policy_settings": partial(table_of, _Settings, [settings]),
        "policy_prices": partial(table_of, _Price, prices),
        "policy_node_groups": partial(_node_groups, given.node_groups),
        "policy_schedulers": partial(table_of, _Scheduler, schedulers),
        "policy_evictors": partial(_evictors, policy.profiles),
        **{rule.table: partial(_arguments, rule, strategies) for rule in RULES},
    }


def _node_groups(groups: Sequence[NodeGroup]) -> pa.Table:
    positions = pa.array(range(len(groups)), pa.int64())
    return table_of(NodeGroup, groups).add_column(0, "position", positions)


def _evictors(profiles: Sequence[Profile]) -> pa.Table:
    names = pa.array([profile.name for profile in profiles], pa.string())
    table = table_of(Evictor, [profile.evictor for profile in profiles])
    return table.add_column(0, "profile", names)


def _arguments(kind: type[Rule], strategies: Sequence[tuple[Profile, Strategy]]) -> pa.Table:
    rules = {i: each.rule for i, (_, each) in enumerate(strategies) if type(each.rule) is kind}
    ids = pa.array(list(rules), pa.int64())
    arguments = table_of(kind, list(rules.values()))
    return pa.table([ids, *arguments.columns], ["strategy_id", *arguments.column_names])
