"""What ResourceQuotas have left: for the objects of a deploy, and for the pods that it leads to."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from resettle.export.kinds import BY_NAME, Kind
from resettle.manifests.overlay import UNMADE
from resettle.manifests.tables import fetch
from resettle.refusal import Refusal
from resettle.snapshot import rows
from resettle.sql.database import Database

QUOTA = "quota"  # the reason of a refusal for lack of room in one

Costs = Mapping[str, int]
Account = tuple[str, str, str]  # a namespace, a quota and a resource

# These are also counted under their plural alone.
_COUNTED_BY_NAME = (
    *("configmaps", "persistentvolumeclaims", "replicationcontrollers"),
    *("resourcequotas", "secrets", "services"),
)
# A quota from a manifest has no status yet, so what it has left is also counted from the pods.
_POD_CHARGES = f"""
    SELECT pod_id, shape_quotas.namespace, quota, resource, cost,
        if(is_unstated, requirement, NULL) AS requirement, least(
        room,
        hard[resource] - coalesce(sum(cost) FILTER (NOT starts_with(uid, '{UNMADE}'))
            OVER (PARTITION BY shape_quotas.namespace, quota, resource), 0)
    )::BIGINT AS room
    FROM shape_quotas
    JOIN pod_shapes USING (shape_id)
    JOIN pod_facts USING (pod_id)
    JOIN quotas ON quotas.namespace = shape_quotas.namespace AND quotas.name = quota
    WHERE NOT is_finished
    ORDER BY ALL
"""
# The claims of generic ephemeral volumes, which come and go with their pods.
_OWN_CLAIMS = f"""
    SELECT pod_id, list((namespace, storage_class, storage_bytes)) FROM (
        SELECT pod_id, claims.namespace, storage_class, storage_bytes
        FROM claims JOIN pod_facts ON uid = ephemeral_pod_uid
        UNION ALL
        SELECT pod_id, namespace, volume.storage_class, volume.storage_bytes FROM (
            SELECT pod_id, namespace, unnest(ephemeral_volumes) AS volume
            FROM pod_facts JOIN pod_specs USING (spec_id) WHERE starts_with(uid, '{UNMADE}')
        )
    )
    WHERE namespace IN (SELECT namespace FROM quotas)
    GROUP BY pod_id
"""


def count_of(kind: Kind) -> dict[str, int]:
    """What one object costs."""
    is_named = not kind.group and kind.plural in _COUNTED_BY_NAME
    return dict.fromkeys([f"count/{kind.resource}", *[kind.plural] * is_named], 1)


def claim_costs(claim: rows.Claim, default_class: str | None) -> dict[str, int]:
    costs = {"persistentvolumeclaims": 1, "requests.storage": claim.storage_bytes or 0}
    name = default_class if claim.storage_class is None else claim.storage_class
    of_class = {f"{name}.storageclass.storage.k8s.io/{key}": n for key, n in costs.items() if name}
    return count_of(BY_NAME["PersistentVolumeClaim"]) | costs | of_class


def service_costs(service: rows.Service, node_ports: int = 1) -> dict[str, int]:
    """A snapshot does not record its ports."""
    return count_of(BY_NAME["Service"]) | {
        "services.loadbalancers": service.type == "LoadBalancer",
        "services.nodeports": node_ports * (service.type in ("LoadBalancer", "NodePort")),
    }


def default_class(database: Database) -> str | None:
    name: str | None = database.values("SELECT min(name) FROM storage_classes WHERE is_default")[0]
    return name


def usage(database: Database) -> dict[str, Counter[str]]:
    """By namespace, what the snapshot's objects but for pods cost."""
    found: dict[str, Counter[str]] = defaultdict(Counter)
    default = default_class(database)
    for claim in fetch(database, rows.Claim, "FROM claims"):
        found[claim.namespace].update(claim_costs(claim, default))
    for service in fetch(database, rows.Service, "FROM services"):
        found[service.namespace].update(service_costs(service))
    owners = "SELECT (namespace, kind), count(*) FROM owners GROUP BY ALL"
    for (namespace, kind), count in database.mapping(owners).items():
        found[namespace].update(dict.fromkeys(count_of(BY_NAME[kind]), count))
    return found


class ObjectQuotas:
    """A quota with scopes counts only pods. The rows keep what has been admitted in `used`."""

    def __init__(self, quotas: Iterable[rows.Quota]) -> None:
        self._of: dict[str, list[rows.Quota]] = defaultdict(list)
        for quota in quotas:
            if not quota.scopes:
                self._of[quota.namespace].append(quota)

    def accounts(self, namespace: str, costs: Costs) -> Iterable[tuple[rows.Quota, str, int]]:
        for quota in self._of.get(namespace, ()):
            yield from ((quota, r, n) for r, n in costs.items() if n > 0 and r in quota.hard)

    def admit(self, namespace: str, costs: Costs, what: str) -> Refusal | None:
        charges = list(self.accounts(namespace, costs))
        for quota, resource, cost in charges:
            if quota.used.get(resource, 0) + cost > quota.hard[resource]:
                return _used_up(quota.name, resource, what)
        for quota, resource, cost in charges:
            quota.used[resource] = quota.used.get(resource, 0) + cost
        return None


class _Charge(NamedTuple):
    pod_id: int
    namespace: str
    quota: str
    resource: str
    cost: int
    requirement: str | None  # that the pod does not meet
    room: int

    @property
    def account(self) -> Account:
        return self.namespace, self.quota, self.resource


class PodQuotas:
    """What each pod costs with its ephemeral volumes, and each claim that a StatefulSet makes."""

    def __init__(self, database: Database, unmade_claims: Collection[rows.Claim]) -> None:
        self.of_pod: dict[int, list[_Charge]] = defaultdict(list)
        for charge in database.rows(_Charge, _POD_CHARGES):
            self.of_pod[charge.pod_id].append(charge)
        self.of_claim: dict[str, list[_Charge]] = defaultdict(list)
        own_claims = database.mapping(_OWN_CLAIMS)
        if not (unmade_claims or own_claims):
            return
        quotas = ObjectQuotas(fetch(database, rows.Quota, "FROM quotas"))
        default = default_class(database)

        def charges(*claims: rows.Claim) -> Iterable[_Charge]:
            costs = sum((Counter(claim_costs(each, default)) for each in claims), Counter[str]())
            for quota, key, cost in quotas.accounts(claims[0].namespace, costs):
                room = quota.hard[key] - quota.used.get(key, 0)
                yield _Charge(-1, quota.namespace, quota.name, key, cost, None, room)

        for claim in unmade_claims:
            self.of_claim[f"{claim.namespace}/{claim.name}"] += charges(claim)
        for pod, own in own_claims.items():
            self.of_pod[pod] += charges(
                *(rows.Claim(home, "", storage_class=c, storage_bytes=n) for home, c, n in own)
            )


def spend(spent: Counter[Account], charges: Collection[_Charge], what: str) -> Refusal | None:
    """Add the charges to `spent`, or say why they are refused."""
    for each in charges:
        if each.requirement:
            return Refusal("unstated", each.requirement, "state that in the template")
        if spent[each.account] + each.cost > each.room:
            return _used_up(each.quota, each.resource, what)
    spent.update({each.account: each.cost for each in charges})
    return None


def _used_up(quota: str, resource: str, what: str) -> Refusal:
    return Refusal(QUOTA, f"the quota {quota} has no {resource} left for {what}", "raise the quota")
