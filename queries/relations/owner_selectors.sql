-- One row per owner among whose selected pods the scheduler spreads by default, where those may
-- include the pods of others. A selector with a Deployment's template hash matches only its own.
SELECT
    uid AS owner_uid,
    selector,
    pod_selector([namespace], NULL, selector) AS pod_selector,
    id_of(pod_selector([namespace], NULL, selector)) AS selector_id
FROM owners
WHERE kind IN ('ReplicaSet', 'StatefulSet', 'ReplicationController')
    AND len(selector) > 0
    AND len(list_filter(selector, lambda r: ends_with(r.key, 'pod-template-hash'))) = 0
