-- One row per Deployment of placeholders that `advise --reserve` wrote. `label` is the node label whose
-- domains it guards against losing, and `namespaces` are those that it is for, or NULL for all.
SELECT
    namespace,
    name,
    'Deployment/' || name AS workload,
    annotations['resettle.io/reserve'] AS label,
    string_split(annotations['resettle.io/reserve-namespaces'], ',') AS namespaces,
    coalesce(replicas, 1) AS replicas,
    template_spec_id
FROM owners
WHERE kind = 'Deployment' AND label IS NOT NULL AND NOT is_deleting
