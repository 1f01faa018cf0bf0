-- One row per pod whose workload is in a rollout: its live pods are of several revisions and its
-- controller is replacing them, or it is a paused Argo Rollout. Where the controller was not
-- captured, several revisions are enough.
WITH members AS (
    SELECT
        pod_facts.pod_id,
        pod_facts.namespace,
        if(pod_facts.owner_kind = 'ReplicaSet', direct.owner_uid, pod_facts.owner_uid) AS controller_uid,
        coalesce(controller_uid, pod_facts.workload) AS controller,
        if(pod_facts.owner_kind = 'ReplicaSet', pod_facts.owner_uid, pods.revision) AS revision,
        try_cast(regexp_extract(pod_facts.name, '[0-9]+$') AS BIGINT) AS ordinal
    FROM pod_facts
    JOIN pods USING (uid)
    LEFT JOIN owners AS direct ON direct.uid = pod_facts.owner_uid
    WHERE pod_facts.owner_kind IN ('ReplicaSet', 'StatefulSet', 'DaemonSet')
        AND NOT pod_facts.is_finished
        AND NOT pod_facts.is_terminating
),

rolling AS (
    SELECT members.namespace, members.controller
    FROM members
    LEFT JOIN owners ON owners.uid = members.controller_uid
    GROUP BY members.namespace, members.controller
    HAVING bool_or(owners.kind = 'Rollout' AND owners.is_paused)
        OR (min(revision) <> max(revision) AND bool_or(
            owners.uid IS NULL
            OR (owners.has_status
                AND owners.update_strategy IS DISTINCT FROM 'OnDelete'
                AND NOT owners.is_paused
                AND (owners.kind <> 'StatefulSet'
                    OR (ordinal - owners.first_ordinal >= owners.partition
                        AND revision IS DISTINCT FROM owners.update_revision)))
        ))
)

SELECT pod_id FROM members SEMI JOIN rolling USING (namespace, controller)
