-- One row per spread group.
--   skew = most - least, where least is 0 if a domain is empty or there are fewer than minDomains.
WITH sizes AS (
    SELECT pool_id, topology_key, count(*) AS domains FROM pool_domains GROUP BY ALL
),

occupied AS (
    SELECT group_id, count(*) AS domains, min(pods) AS least, max(pods) AS most, sum(pods) AS pods
    FROM spread_counts
    GROUP BY group_id
),

bounds AS (
    SELECT
        spread_groups.*,
        coalesce(sizes.domains, 0) AS domains,
        coalesce(occupied.pods, 0)::BIGINT AS pods,
        if(occupied.domains = sizes.domains AND sizes.domains >= min_domains, occupied.least, 0)
            AS least_pods,
        coalesce(occupied.most, 0) AS most_pods
    FROM spread_groups
    LEFT JOIN sizes USING (pool_id, topology_key)
    LEFT JOIN occupied USING (group_id)
)

SELECT *, most_pods - least_pods AS skew FROM bounds
