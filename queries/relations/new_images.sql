-- One row per pod whose controller has an `image` in store that the pod does not run.
-- `is_deployed`: its replacement would run it, as under OnDelete. Otherwise its Deployment is paused,
-- and the image waits for that to end.
-- Where a pod is known to come from the template, another image is admission's doing, and no change.
WITH owned AS (
    SELECT
        pod_id,
        pod_facts.spec_id,
        pod_facts.replacement_spec_id,
        direct.template_spec_id,
        if(top.kind = 'Deployment' AND top.is_paused, top.template_spec_id, NULL) AS paused_spec_id,
        coalesce(revision = direct.update_revision, false) AS is_updated,
        is_updated OR direct.kind = 'Job'
            OR coalesce(direct.owner_kind IN ('Deployment', 'Rollout') AND top.is_paused IS NOT true, false)
            AS is_current,
        try_cast(regexp_extract(pod_facts.name, '[0-9]+$') AS BIGINT) - direct.first_ordinal < direct.partition
            AS is_below_partition,
        direct.uid AS owner_uid
    FROM pod_facts
    JOIN pods USING (uid)
    JOIN owners AS direct ON direct.uid = pod_facts.owner_uid
    LEFT JOIN owners AS top ON top.uid = direct.owner_uid
    WHERE NOT is_finished
),

changes AS (
    SELECT pod_id, spec_id AS old_id, replacement_spec_id AS new_id, true AS is_deployed
    FROM owned WHERE NOT is_current
    UNION ALL
    -- A partition that was raised past an updated pod takes it back to the earlier revision.
    SELECT pod_id, spec_id, earlier_id, true
    FROM owned
    JOIN (
        SELECT owner_uid, min(spec_id) AS earlier_id FROM owned WHERE is_below_partition AND NOT is_updated GROUP BY ALL
    ) USING (owner_uid)
    WHERE is_below_partition AND is_updated
    UNION ALL
    SELECT pod_id, template_spec_id, paused_spec_id, false FROM owned
)

SELECT DISTINCT ON (pod_id)
    pod_id, [name FOR name IN next.images IF NOT list_contains(own.images, name)][1] AS image, is_deployed
FROM (FROM changes WHERE old_id <> new_id)
JOIN pod_specs AS own ON own.spec_id = old_id
JOIN pod_specs AS next ON next.spec_id = new_id
WHERE image IS NOT NULL
ORDER BY pod_id, is_deployed DESC, image
