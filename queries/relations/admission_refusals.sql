-- One row per pod and admission plugin that would refuse its replacement. See pod_refusals.
-- As for the API server, a Pod Security level that does not parse is `restricted`, and a version
-- that does not parse is the latest.
WITH labelled AS (
    SELECT
        name AS namespace,
        labels['pod-security.kubernetes.io/enforce'] AS level,
        coalesce(try_cast(regexp_extract(
            labels['pod-security.kubernetes.io/enforce-version'], '^v1\.(0|[1-9][0-9]*)$', 1
        ) AS INTEGER), 1000) AS pinned
    FROM namespaces
    WHERE level <> 'privileged'
),

-- The standard is no newer than the server. Where that is in doubt, both readings are enforced.
enforced AS (
    SELECT
        namespace,
        if(level = 'baseline', level, 'restricted') AS level,
        least(pinned, coalesce(minor, 34)) AS oldest,
        least(pinned, if(is_of_server, minor, NULL)) AS newest
    FROM labelled
    CROSS JOIN cluster_version
),

judged AS (
    SELECT namespace, replacement_spec_id, level, list_sort(list_distinct(list_transform(
        list_filter(security_violations, lambda broken: broken.level IN ('baseline', level)
            AND broken.since_minor <= newest
            AND coalesce(broken.before_minor > oldest, true)),
        lambda broken: broken.cause
    ))) AS causes
    FROM (SELECT DISTINCT namespace, replacement_spec_id FROM pods)
    JOIN enforced USING (namespace)
    JOIN pod_specs ON pod_specs.spec_id = replacement_spec_id
)

SELECT pod_id, 'pod-security' AS name, if(
    causes IS NULL,
    ['unknown', 'its namespace enforces the Pod Security level ' || level
        || ', and this snapshot is too old to show whether its replacement meets it',
        'export the cluster again'],
    ['no-place', 'its replacement could not be created: its namespace enforces the Pod Security level '
        || level || ', and it has ' || array_to_string(causes, ', '),
        'mend its template, or lower the namespace label pod-security.kubernetes.io/enforce']
) AS refusal
FROM judged
JOIN pod_facts USING (namespace, replacement_spec_id)
WHERE causes IS NULL OR len(causes) > 0
UNION ALL
SELECT pod_id, 'limit-range', ['no-place', 'its replacement could not be created: ' || cause,
    'mend the resources in its template, or the LimitRange']
FROM limit_range_refusals
JOIN pod_facts ON pod_facts.uid = pod_uid
