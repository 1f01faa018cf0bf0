"""The what-ifs that SQL has to see: each gives a database over changed tables, in memory.

To cordon, lose or remove nodes with no new database, see `ClusterModel.what_if` and failure.py.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import pyarrow as pa
from msgspec import structs

from resettle.check.selection import require_known
from resettle.errors import InputError
from resettle.model.nodes import UNSCHEDULABLE
from resettle.snapshot import rows
from resettle.snapshot.arrow import table_of
from resettle.snapshot.folder import Snapshot, in_memory
from resettle.sql.database import Database

# Kubernetes' own limits for one cluster.
MOST_NODES, MOST_PODS = 5_000, 150_000
NEW_POD = "simulated/"  # starts the UID of each pod that scaling up adds

_NEW_NODES = """
    CREATE OR REPLACE TEMP TABLE new_nodes AS
    SELECT model, model || '+' || unnest(range(1, count + 1)) AS new_name
    FROM (SELECT unnest($1::VARCHAR[]) AS model, unnest($2::BIGINT[]) AS count)
"""
# `place` is the order in which a controller keeps its pods. The last go first.
_SCALED_PODS = """
    CREATE OR REPLACE TEMP TABLE scaled_pods AS
    WITH named AS (
        SELECT uid, namespace || '/' || workload AS target FROM pod_facts
        UNION
        SELECT pod_facts.uid, namespace || '/' || ancestor_kind || '/' || ancestor_name
        FROM pod_facts JOIN owner_chains ON owner_chains.uid = owner_uid
    ),
    members AS (
        SELECT
            uid, target, wanted, pod_facts.is_ready, is_waiting, created_at,
            if(pods.owner_kind = 'StatefulSet', try_cast(regexp_extract(pods.name, '[0-9]+$') AS BIGINT), NULL)
                AS ordinal,
            row_number() OVER (PARTITION BY target, pods.node_name ORDER BY created_at, pod_id) AS on_node
        FROM (SELECT unnest($1::VARCHAR[]) AS target, unnest($2::BIGINT[]) AS wanted)
        JOIN named USING (target)
        JOIN pod_facts USING (uid)
        JOIN pods USING (uid)
        WHERE NOT is_finished AND NOT is_terminating
    )
    SELECT
        *,
        count(*) OVER (PARTITION BY target) AS present,
        row_number() OVER (
            PARTITION BY target ORDER BY ordinal, is_waiting, NOT is_ready, on_node, created_at, uid
        ) AS place
    FROM members
"""  # noqa: E501
_SCALABLE = """
    SELECT DISTINCT namespace || '/' || workload FROM pod_facts
    WHERE NOT is_finished AND NOT is_terminating AND NOT is_daemon AND NOT is_static
        AND owner_kind IS NOT NULL
"""
_PEAK = """
    SELECT namespace || '/' || target, max_replicas FROM scaled_workloads
    WHERE namespace || '/' || workload NOT IN (SELECT unnest(?::VARCHAR[]))
"""
_IDLE = """
    FROM owners SEMI JOIN scaled_workloads
        ON scaled_workloads.namespace = owners.namespace AND target = kind || '/' || name
    WHERE template_spec_id IS NOT NULL AND uid NOT IN (
        SELECT ancestor_uid FROM pod_facts JOIN owner_chains ON owner_chains.uid = owner_uid
        WHERE NOT is_finished AND NOT is_terminating
    )
    ORDER BY uid
"""
# A new node is healthy, and has pulled no image. It has values of its own for the labels that
# name its model: by their value, or by tying a volume to that node alone.
_NODES = """
    WITH own_keys AS (
        SELECT node_name AS model, list(key) AS own
        FROM (FROM node_labels QUALIFY count(*) OVER (PARTITION BY key, value) = 1)
        JOIN node_facts USING (node_name)
        WHERE value IN (node_name, labels['kubernetes.io/hostname']) OR (
            NOT regexp_matches(key, 'zone|region') AND key IN (
                SELECT unnest(flatten([[r.key FOR r IN t.expressions] FOR t IN node_affinity]))
                FROM volumes
            )
        )
        GROUP BY node_name
    )
    FROM nodes
    UNION ALL
    SELECT nodes.* REPLACE (
        new_name AS name,
        new_name AS uid,
        map_from_entries(list_transform(map_entries(labels), lambda label: {
            'key': label.key,
            'value': if(list_contains(own, label.key), new_name, label.value)
        })) AS labels,
        list_filter(taints, lambda taint: NOT is_passing(taint.key)) AS taints,
        false AS is_unschedulable,
        true AS is_ready,
        [] AS images
    )
    FROM nodes JOIN new_nodes ON name = model LEFT JOIN own_keys USING (model)
"""
_ATTACH_LIMITS = """
    FROM attach_limits
    UNION ALL
    SELECT attach_limits.* REPLACE (new_name AS node_name)
    FROM attach_limits JOIN new_nodes ON node_name = model
"""
# A new StatefulSet pod gets new claims, whose volumes are taken to be made wherever it lands.
_PODS = f"""
    FROM pods ANTI JOIN (FROM scaled_pods WHERE place > wanted) USING (uid)
    UNION ALL
    SELECT pods.* REPLACE (
        name || '@' || new_name AS name,
        uid || '@' || new_name AS uid,
        new_name AS node_name,
        new_name AS pinned_node,
        new_name AS replacement_pinned_node
    )
    FROM pods JOIN new_nodes ON node_name = model
    WHERE owner_kind = 'DaemonSet' AND deleted_at IS NULL AND phase NOT IN ('Succeeded', 'Failed')
    UNION ALL
    SELECT pods.* REPLACE (
        owner_name || '-' || coalesce(ordinal + number, present + number) AS name,
        '{NEW_POD}' || uid || '/' || number AS uid,
        replacement_spec_id AS spec_id,
        coalesce(replacement_labels, labels) AS labels,
        NULL AS node_name,
        NULL AS nominated_node,
        'Pending' AS phase,
        false AS is_ready,
        list_filter(replacement_claims, lambda c: NOT ends_with(c, '-' || pods.name)) AS claims,
        list_filter(replacement_claims, lambda c: NOT ends_with(c, '-' || pods.name))
            AS replacement_claims
    )
    FROM pods
    JOIN (
        SELECT uid, ordinal, present, unnest(range(1, wanted - present + 1)) AS number
        FROM scaled_pods WHERE place = present
    ) USING (uid)
"""
# The count goes to the pods' own controller and to its Deployment.
_OWNERS = """
    SELECT owners.* REPLACE (coalesce(wanted, replicas) AS replicas)
    FROM owners
    LEFT JOIN (
        SELECT unnest([direct.uid, direct.owner_uid]) AS uid, max(wanted) AS wanted
        FROM scaled_pods JOIN pods USING (uid) JOIN owners AS direct ON direct.uid = pods.owner_uid
        GROUP BY direct.uid, direct.owner_uid QUALIFY row_number() OVER (
            PARTITION BY coalesce(direct.owner_uid, direct.uid) ORDER BY count(*) DESC, direct.uid
        ) = 1
    ) USING (uid)
"""
# The node lifecycle controller gives a cordoned node this taint.
_CORDONED = f"""
    SELECT * EXCLUDE (is_closed) REPLACE (
        is_unschedulable OR is_closed AS is_unschedulable,
        if(
            is_closed AND NOT list_contains([t.key FOR t IN taints], '{UNSCHEDULABLE}'),
            list_append(taints, {{'key': '{UNSCHEDULABLE}', 'value': '', 'effect': 'NoSchedule'}}),
            taints
        ) AS taints
    )
    FROM (SELECT *, name IN (SELECT unnest($1::VARCHAR[])) AS is_closed FROM nodes)
"""
_OPENED = f"""
    SELECT * EXCLUDE (is_opened) REPLACE (
        is_unschedulable AND NOT is_opened AS is_unschedulable,
        [t FOR t IN taints IF NOT is_opened OR t.key <> '{UNSCHEDULABLE}'] AS taints
    )
    FROM (SELECT *, name IN (SELECT unnest($1::VARCHAR[])) AS is_opened FROM nodes)
"""
_MOVED = """
    WITH moves AS (SELECT unnest($1::VARCHAR[]) AS uid, unnest($2::VARCHAR[]) AS target)
    FROM pods ANTI JOIN moves USING (uid) WHERE uid NOT IN (SELECT unnest($3::VARCHAR[]))
    UNION ALL
    SELECT pods.* REPLACE (
        target AS node_name,
        replacement_spec_id AS spec_id,
        coalesce(replacement_labels, labels) AS labels,
        if(target IS NULL, 'Pending', 'Running') AS phase,
        target IS NOT NULL AND is_ready AS is_ready,
        [] AS containers
    )
    FROM pods JOIN moves USING (uid)
"""


def cordoned(database: Database, nodes: Collection[str]) -> Snapshot:
    if not nodes:
        return database.snapshot
    return _with(database, nodes=database.table(_CORDONED, list(nodes)))


def opened(database: Database, nodes: Collection[str]) -> Snapshot:
    return _with(database, nodes=database.table(_OPENED, list(nodes)))


def moved(database: Database, targets: Mapping[str, str | None], gone: Sequence[str]) -> Snapshot:
    """By UID: pods that are replaced on a node or by a Pending pod, and those that are not."""
    pods = database.table(_MOVED, list(targets), list(targets.values()), list(gone))
    return _with(database, pods=pods)


def narrowed(database: Database, namespaces: Collection[str]) -> Snapshot:
    """With the pods of these namespaces alone."""
    chosen = "FROM pods WHERE namespace IN (SELECT unnest(?::VARCHAR[]))"
    return _with(database, pods=database.table(chosen, sorted(namespaces)))


def grown(
    database: Database, added: Mapping[str, int], scaled: Mapping[str, int], peak: bool = False
) -> Snapshot:
    """With copies of some nodes, and with workloads scaled.

    At the `peak`, each other workload that an HPA or KEDA scales is at its maximum.
    """
    names = set(database.values("SELECT name FROM nodes"))
    for name in added:
        require_known(name, names, "node", "--add")
    _require_counts(added, MOST_NODES, "--add")
    _require_counts(scaled, MOST_PODS, "--scale")
    targets = {_workload(database, name): count for name, count in scaled.items()}
    if peak:
        targets |= database.mapping(_PEAK, list(targets))
        if (total := sum(targets.values())) > MOST_PODS:
            raise InputError(
                f"--peak: the maximums add up to {total:,} pods, and the limit is {MOST_PODS:,}; "
                "give the largest a count of its own with --scale"
            )
        database = _woken(database)
    database.sql(_NEW_NODES, [list(added), list(added.values())])
    database.sql(_SCALED_PODS, [list(targets), list(targets.values())])
    queries = {"nodes": _NODES, "attach_limits": _ATTACH_LIMITS, "pods": _PODS, "owners": _OWNERS}
    return _with(database, **{name: database.table(query) for name, query in queries.items()})


def _woken(database: Database) -> Database:
    """With a first pod, made from its template, for each scaled workload that is at zero."""
    idle = database.table(_IDLE).to_pylist(maps_as_pydicts="strict")
    made: dict[str, list[Any]] = {"pods": [], "owners": []}
    for owner in msgspec.convert(idle, list[rows.Owner]):
        if owner.kind in ("Deployment", "Rollout"):
            above = {"owner_kind": owner.kind, "owner_name": owner.name, "owner_uid": owner.uid}
            owner = structs.replace(owner, kind="ReplicaSet", uid=NEW_POD + owner.uid, **above)
            made["owners"].append(owner)
        spec_id = owner.template_spec_id or 0
        name, uid = f"{owner.name}-{owner.first_ordinal}", f"{NEW_POD}{owner.uid}/0"
        pod = rows.Pod(owner.namespace, name, uid, spec_id, spec_id, labels=owner.template_labels)
        pod.owner_group, pod.has_controller, pod.owner_kinds = "apps", True, (owner.kind,)
        pod.owner_kind, pod.owner_name, pod.owner_uid = owner.kind, owner.name, owner.uid
        made["pods"].append(pod)
    if not idle:
        return database
    tables = {
        name: pa.concat_tables(
            [in_memory(database.snapshot.tables[name]), table_of(rows.TABLES[name], new)]
        )
        for name, new in made.items()
    }
    return database.over(_with(database, **tables))


def _with(database: Database, **tables: pa.Table) -> Snapshot:
    return replace(database.snapshot, tables={**database.snapshot.tables, **tables})


def _require_counts(counts: Mapping[str, int], most: int, option: str) -> None:
    if min(counts.values(), default=0) < 0 or sum(counts.values()) > most:
        raise InputError(f"{option}: the counts must be 0 or more, and at most {most:,} in all")


def _workload(database: Database, given: str) -> str:
    """NAMESPACE/Kind/name, from that or from NAMESPACE/name."""
    known: list[str] = database.values(_SCALABLE)
    spellings = {name: (name.lower(), "{0}/{2}".format(*name.split("/", 2))) for name in known}
    found = sorted(name for name in known if given.lower() in spellings[name])
    if len(found) > 1:
        raise InputError(f"--scale: {given} could be {' or '.join(found)}; name the kind too")
    if not found:
        offered = known if given.count("/") > 1 else [short for _, short in spellings.values()]
        require_known(given, offered, "scalable workload with a pod to copy named", "--scale")
    return found[0]
