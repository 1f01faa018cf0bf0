-- One row per distinct pod selector: of spread constraints, affinity terms, Services, owners and
-- budgets.
WITH asked AS (
    SELECT pod_selector FROM declared_spreads
    UNION
    SELECT pod_selector FROM affinity_terms
    UNION
    SELECT incoming_pod_selector FROM affinity_terms
    UNION
    SELECT pod_selector FROM service_selectors
    UNION
    SELECT pod_selector FROM owner_selectors
    UNION
    SELECT pod_selector([namespace], NULL, selector) FROM budgets
)

SELECT
    id_of(pod_selector) AS selector_id,
    pod_selector.namespaces,
    pod_selector.namespace_selector,
    pod_selector.selector
FROM asked
