-- One row per label key that some pod selector reads. No other label can change a match.
WITH constraints AS (
    SELECT unnest(spread_constraints) AS given FROM pod_specs
    UNION ALL
    SELECT unnest(constraints)."constraint" FROM policy_namespace_spread
),

selectors AS (
    SELECT given.selector FROM constraints
    UNION ALL
    SELECT unnest(pod_affinity).selector FROM pod_specs
    UNION ALL
    SELECT selector FROM budgets
    UNION ALL
    SELECT selector FROM services
    UNION ALL
    SELECT selector FROM owner_selectors
    UNION ALL
    SELECT selector FROM owners WHERE EXISTS (FROM policy_namespace_spread)
)

SELECT unnest(selector).key AS key FROM selectors
UNION
SELECT unnest(given.match_label_keys) FROM constraints
