"""How long an eviction must wait for pods that are Ready, but cannot yet be counted on.

A plan takes no notice of that, since time passes before it is applied.
"""

from collections.abc import Collection

from resettle.sql.database import Database

# The time at which a pod became Ready is cut to whole seconds, so one is added.
_WAITS = """
    WITH young AS (
        SELECT
            pod_id,
            greatest(direct.min_ready_seconds, top.min_ready_seconds, coalesce(balancer, $3))
                AS needed,
            needed + 1 - epoch(taken_at) + epoch(coalesce(
                [c.changed_at FOR c IN conditions IF c.type = 'Ready'][1], started_at, created_at
            )) AS seconds
        FROM pod_facts
        JOIN pods USING (uid)
        LEFT JOIN owners AS direct ON direct.uid = pod_facts.owner_uid
        LEFT JOIN owners AS top ON top.uid = direct.owner_uid
        LEFT JOIN (SELECT pod_id, $2 AS balancer FROM balanced_pods) USING (pod_id)
        CROSS JOIN snapshot
        WHERE needed > 0 AND seconds > 0
    ),
    members AS (
        SELECT pod_id, controller_id::VARCHAR AS whole FROM pod_availability WHERE is_serving
        UNION ALL
        SELECT pod_id, namespace || '/' || service FROM service_pods
    )
    SELECT going.pod_id, max(least(seconds, needed + 1))
    FROM (FROM members WHERE pod_id IN (SELECT unnest($1::INTEGER[]))) AS going
    JOIN (FROM members JOIN young USING (pod_id)) AS other USING (whole)
    WHERE other.pod_id <> going.pod_id
    GROUP BY ALL
"""


def settling_seconds(database: Database, pods: Collection[int]) -> dict[int, float]:
    """For those with a new Ready pod beside them, in their workload or in one of their Services.

    That pod counts after its minReadySeconds, and after as long as a surge would give it.
    """
    settle_for = database.policy.settings.surge.settle_for
    waits = settle_for(["load-balancer"]), settle_for([])
    return database.mapping(_WAITS, list(pods), *waits) if pods else {}
