"""The workloads whose rollouts need no playing: none starts, or each new pod has a free node."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from resettle.manifests.workloads import Key
from resettle.model.cluster import ClusterModel
from resettle.model.filters import Filters
from resettle.model.nodes import Topology
from resettle.sql.database import Database

_ROLLOUTS = 2  # this one and the next

# All its pods are Ready and alike, none has a claim, and admission would take as many again.
_PLAIN = """
    WITH charged AS (
        SELECT shape_id, bool_or(is_unstated) AS is_unstated, min(room // greatest(cost, 1)) AS spare
        FROM shape_quotas GROUP BY shape_id
    ),
    members AS (
        SELECT namespace, workload, object, replicas, unnest(pod_ids) AS pod_id
        FROM workload_templates
        ANTI JOIN (FROM pod_facts WHERE is_terminating) AS going USING (namespace, workload)
        ANTI JOIN (FROM quotas WHERE map_contains(hard, 'count/replicasets.apps')) AS counting
            USING (namespace)
    )
    SELECT members.namespace, object, list(pod_id ORDER BY pod_id) AS pods
    FROM members
    JOIN pod_facts USING (pod_id)
    JOIN pod_shapes USING (pod_id)
    JOIN node_facts USING (node_id)
    LEFT JOIN charged ON charged.shape_id = replacement_shape_id
    ANTI JOIN pod_claims USING (pod_id)
    ANTI JOIN (FROM pod_refusals WHERE is_about_replacement) AS refused USING (pod_id)
    WHERE pod_facts.is_ready AND node_facts.is_ready
        AND coalesce(spare >= replicas AND NOT is_unstated, true)
    GROUP BY members.namespace, object, replicas
    HAVING count(*) = replicas AND count(DISTINCT replacement_spec_id) = 1
"""  # noqa: E501
_BY_HAND = "SELECT (namespace, kind || '/' || name) FROM owners WHERE update_strategy = 'OnDelete'"


class _Plain(NamedTuple):
    namespace: str
    object: str
    pods: list[int]


def sure_to_roll_out(database: Database, keys: Collection[Key]) -> set[Key]:
    """This also holds once their hard spread constraints count fewer pods, or fewer nodes."""
    if not keys:
        return set()
    cluster = ClusterModel(database)
    filters = Filters(cluster)
    return {
        key
        for each in database.rows(_Plain, _PLAIN)
        if (key := Key(each.namespace, each.object)) in keys
        and _has_free_nodes(cluster, filters, each.pods)
    } | {Key(*each) for each in database.values(_BY_HAND) if each in keys}


def _has_free_nodes(cluster: ClusterModel, filters: Filters, pods: list[int]) -> bool:
    """Whether each pod to come could have a node to itself, in whichever domain it has to go."""
    row, constraints = cluster.pods.replacement(pods[0]), cluster.constraints
    needs_company = any(not t.is_anti and t.weight is None for t in constraints.terms_of(row))
    if needs_company or any(each.topology.widest > 1 for each in constraints.repelling(row)):
        return False
    free = cluster.nodes.is_ready & ~cluster.nodes.mask(cluster.pods.node[pods])
    for name, nodes in filters.rejected(row).items():
        if name != "PodTopologySpread":
            free &= ~nodes
    wide: list[Topology] = []
    for spread in constraints.spreads(row, cluster.specs[row], cluster.profile(row), hard=True):
        topology = spread.topology
        free &= topology.covered
        if topology.widest == 1:
            free &= topology.per_node(spread.tally.counts() == 0)
        elif wide or spread.min_domains > 1:
            return False
        else:
            wide.append(topology)
    fewest = wide[0].count(np.flatnonzero(free))[:-1].min() if wide else np.count_nonzero(free)
    return bool(fewest >= _ROLLOUTS * len(pods))
