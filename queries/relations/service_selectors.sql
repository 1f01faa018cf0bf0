-- One row per Service that selects pods.
SELECT
    namespace,
    name AS service,
    pod_selector([namespace], NULL, selector) AS pod_selector,
    id_of(pod_selector([namespace], NULL, selector)) AS selector_id
FROM services
WHERE len(selector) > 0
