-- One row per strategy and spread group that is over its maxSkew, where the strategy looks at some
-- pod under that constraint. The rules take from it what they are enabled for.
WITH breached AS (
    FROM spread_skews WHERE skew > max_skew
),

fullest AS (
    SELECT
        group_id,
        count(*) AS occupied,
        array_to_string(
            list(domain || '=' || spread_counts.pods ORDER BY spread_counts.pods DESC, domain)[:4], ', '
        ) AS counts
    FROM spread_counts
    SEMI JOIN breached USING (group_id)
    GROUP BY group_id
),

watched AS (
    SELECT DISTINCT group_id, strategy_pods.strategy_id
    FROM shape_spreads
    SEMI JOIN breached USING (group_id)
    JOIN live_placements USING (shape_id)
    JOIN strategy_pods USING (pod_id)
)

SELECT
    watched.strategy_id,
    group_id,
    namespace,
    workload,
    source,
    when_unsatisfiable,
    format(
        'skew is {} over {}, and {} {} ({}{}{}{})',
        skew, topology_key,
        CASE source
            WHEN 'pod' THEN 'maxSkew is'
            WHEN 'service' THEN 'for its Service the policy allows'
            ELSE 'the policy allows'
        END,
        max_skew, counts,
        if(occupied > 4, ', ...', ''),
        if(domains > occupied, format('; {} of {} domains empty', domains - occupied, domains), ''),
        if(domains < min_domains, format('; minDomains is {}', min_domains), '')
    ) AS message
FROM breached
JOIN fullest USING (group_id)
JOIN watched USING (group_id)
WHERE breached.strategy_id IS NULL OR breached.strategy_id = watched.strategy_id
