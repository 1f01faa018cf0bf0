"""Working out a reserve, and all that is to be said about it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from resettle.advise.reserve.bound import lower_bound
from resettle.advise.reserve.layout import Layout
from resettle.advise.reserve.placeholder import HIGHEST, LOWEST_PRIORITY, Placeholder
from resettle.advise.reserve.search import Search, Tried
from resettle.advise.reserve.site import Site
from resettle.advise.reserve.trial import Missing, Scope
from resettle.check.selection import failure_domains, label_keys
from resettle.errors import InputError
from resettle.model.constraints import HOSTNAME, ZONE
from resettle.model.pending import ROOM
from resettle.model.pods import Identity
from resettle.refusal import Refusal
from resettle.sql.database import Database

_BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
_CANNOT_PREEMPT = Refusal(
    "priority",
    "it cannot preempt a placeholder, so none can keep room for it",
    f"give it a priority above {LOWEST_PRIORITY + HIGHEST}, and let it preempt",
)
_NO_OFFER = Refusal(
    ROOM,
    "no node that it may use has room for it, and no new node of a known kind would take it",
    "add a node that suits it in another domain, or lower its requests",
)
_ONE_DOMAIN = Refusal(
    "nodes",
    "every node is in that domain, and no group is known to add one in another",
    "add nodes in another domain, or let a node group do so",
)
_GIVEN_UP = Refusal(
    ROOM, "the search ended before it had found room for it", "apply this, and ask again"
)


class Totals(NamedTuple):
    """A row of `api.Snapshots.reserve`. Prices are None unless every node has one."""

    label: str
    placeholders: int
    changed: int  # Deployments
    nodes_today: int
    nodes: int
    least_nodes: int
    hourly_today: float | None
    hourly: float | None
    least_hourly: float | None
    pods_left_out: int  # by the worst failure


class Addition(NamedTuple):
    """Nodes of one kind that come."""

    group: str | None  # that adds them
    model: str | None  # else the node of which a person must add copies
    zone: str | None
    cpu: float
    gibibytes: float
    nodes: int = 0


class LeftOut(NamedTuple):
    """The pods that do not come back for one reason."""

    message: str
    remedy: str
    pods: int  # in the worst failure
    domains: list[str]
    workloads: list[tuple[str, str]]


@dataclass(frozen=True)
class Reserve:
    scope: Scope
    totals: Totals
    has_groups: bool
    replicas: dict[Placeholder, int]  # with 0 for those that are no longer needed
    replicas_today: dict[str, int]
    changes_scope: bool  # the reserve that exists is for other namespaces
    additions: list[Addition]
    left_out: list[LeftOut]
    orders: int  # of arrival, in which each failure was played
    is_lucky: bool  # in some of them, more pods are left out
    crowded_out: int  # the most pods that those of other namespaces could leave with no room
    rivals: list[str]  # those namespaces
    min_sizes: dict[str, int]  # that would do in its place
    unsized_groups: list[str]
    twins: dict[str, str]  # a group with no node, and the one that it is taken to be like


def reserve_for(database: Database, given: str, namespaces: Collection[str] | None) -> Reserve:
    """`given` is a node label, `zone` or `node`."""
    scope = Scope(_label(database, given), None if namespaces is None else sorted(namespaces))
    site = Site(database, scope)
    if not site.trial.domains:
        raise InputError(f"--reserve: by the label {scope.label}, no node is a spot node")
    search = Search(site)
    layout = (tried := search.best()).layout

    named = {each.placeholder.name: (each.placeholder, 0) for each in site.existing}
    named |= {each.name: (each, len(nodes)) for each, nodes in layout.landed.items()}
    replicas = dict(named[name] for name in sorted(named))
    today = {each.placeholder: each.replicas for each in site.existing}
    changes_scope = any(each.namespaces != scope.namespaces for each in site.existing)
    needs, present = search.needs, layout.like[layout.is_present]
    prices = site.cost[site.is_real].sum(), layout.cost, lower_bound(site, needs, site.cost)
    hourly_today, hourly, least_hourly = (
        round(float(p), 6) if site.is_priced else None for p in prices
    )
    totals = Totals(
        scope.label,
        sum(replicas.values()),
        sum(_differs(each, count, today) or changes_scope for each, count in replicas.items()),
        int(site.is_real.sum()),
        len(present),
        round(lower_bound(site, needs, np.ones_like(site.cost))),
        hourly_today,
        hourly,
        least_hourly,
        max(map(len, tried.missing.values()), default=0),
    )
    return Reserve(
        scope,
        totals,
        bool(site.groups),
        replicas,
        {each.name: count for each, count in today.items()},
        changes_scope,
        _additions(site, layout),
        list(_left_out(site, search, tried)),
        search.orders,
        tried.is_lucky,
        *_rivalry(site, search, tried),
        _min_sizes(site, search, layout),
        sorted(site.groups.keys() - {offer.node_group for offer in site.offers}),
        {o.node_group: o.twin for o in site.offers if o.node_group and o.twin},
    )


def _label(database: Database, given: str) -> str:
    failure_domains(database, given, "--reserve")  # which says what is wrong with it
    keys = label_keys(database, "node")
    if given in keys:
        return given
    return HOSTNAME if given == "node" else ZONE if ZONE in keys else _BETA_ZONE


def _differs(placeholder: Placeholder, count: int, today: dict[Placeholder, int]) -> bool:
    return count != today.get(placeholder) and not any(
        (old.name, old.rank, old.requests, was)
        == (placeholder.name, placeholder.rank, placeholder.requests, count)
        for old, was in today.items()
    )


def _additions(site: Site, layout: Layout) -> list[Addition]:
    """But for those that are there already, with nothing but placeholders on them."""

    def kind_of(at: int) -> Addition:
        node, group, offer = site.nodes[at], site.group_of[at], site.offer_at.get(at)
        cpu, memory = node.capacity.get("cpu", 0), node.capacity.get("memory", 0)
        model = offer.model if offer else None
        return Addition(group and group.title, model, node.zone, cpu / 1000, round(memory / 2**30))

    kinds = Counter(map(kind_of, layout.kinds().elements()))
    kinds -= Counter(map(kind_of, layout.gone))
    return [kind._replace(nodes=kinds[kind]) for kind in sorted(kinds, key=str)]


def _left_out(site: Site, search: Search, tried: Tried) -> Iterator[LeftOut]:
    found: dict[tuple[str, str], list[tuple[str, Identity]]] = defaultdict(list)
    for domain, missing in tried.missing.items():
        is_alone = (site.domain_of[site.is_open] == domain).all()
        for each in missing:
            pod = site.cluster.pods.identity(search.pod_ids[each.uid])
            why = _ONE_DOMAIN if is_alone else _why(site, search, tried.layout, each)
            found[why.message, why.remedy].append((site.domains[domain], pod))
    for reason, pods in sorted(found.items()):
        counts = Counter(domain for domain, _ in pods)
        workloads = sorted({(pod.namespace, pod.workload) for _, pod in pods})
        yield LeftOut(*reason, max(counts.values()), sorted(counts), workloads)


def _why(site: Site, search: Search, layout: Layout, missing: Missing) -> Refusal:
    if not len(missing.offers):
        return _NO_OFFER if missing.refusal.reason == ROOM else missing.refusal
    samples = np.flatnonzero(site.offered(site.cluster.nodes.mask(site.samples[missing.offers])))
    if search.sorter.tier(search.pod_ids[missing.uid], samples[0]) is None:
        return _CANNOT_PREEMPT
    group, resource = site.group_of[samples[0]], layout.limit(samples[0])
    if group is None or resource is None:
        return _GIVEN_UP
    (limit,) = site.database.values("SELECT limit_text(?, ?)", resource, group.limits[resource])
    return Refusal("limit", f"the {group.title} would have to exceed {limit}", "raise that limit")


def _rivalry(site: Site, search: Search, tried: Tried) -> tuple[int, list[str]]:
    """What happens if the pods of the other namespaces are replaced first."""
    if site.scope.namespaces is None:
        return 0, []
    trial, most, rivals = tried.trial, 0, set()
    cluster, members = trial.cluster, trial.controllers.members
    own = {pod: 0 for pod, member in members.items() if site.scope.covers(member.namespace)}
    for index, known in tried.missing.items():
        domain = site.domains[index]
        if (more := len(trial.missing(domain, own, with_others=True)) - len(known)) > 0:
            most, down = max(most, more), cluster.nodes.named(trial.domains[domain])
            lost = (members.get(pod) for pod in cluster.ledger.rows_on(down))
            rivals |= {
                m.namespace for m in lost if m and not (m.belongs_to_node or m.is_placeholder)
            }
    return most, sorted(rivals.difference(site.scope.namespaces))


def _min_sizes(site: Site, search: Search, layout: Layout) -> dict[str, int]:
    """Karpenter has no minimum. A group that spans zones is taken to keep them even."""
    hosts = [site.group_of[at] for nodes in layout.landed.values() for at in layout.like[nodes]]
    if not hosts or any(group and group.autoscaler == "karpenter" for group in hosts):
        return {}
    if (bare := search.without_placeholders()) is None:
        return {}
    zones: dict[str, Counter[str | None]] = defaultdict(Counter)
    for node in bare.like[bare.is_present].tolist():
        if (group := site.group_of[node]) and group.autoscaler != "karpenter":
            zones[group.name][site.nodes[node].zone] += 1
    sizes = {name: len(counts) * max(counts.values()) for name, counts in sorted(zones.items())}
    fits = all(size <= site.groups[name].limits.get("nodes", size) for name, size in sizes.items())
    return {n: size for n, size in sizes.items() if fits and size > site.groups[n].min_nodes}
