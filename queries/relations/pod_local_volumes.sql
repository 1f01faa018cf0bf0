-- One row per emptyDir and hostPath of a pod. `is_scratch`: there is evidence that it holds nothing
-- worth keeping. `is_disposable`: the policy lets it be lost, with such evidence or without.
WITH of_specs AS (
    SELECT
        spec_id,
        volume.*,
        volume.kind <> 'hostPath' AS is_empty_dir,
        is_empty_dir AND (
            coalesce(list_bool_and([
                regexp_matches(path, '^(/tmp|/var/tmp|/run|/var/run|/var/cache|/dev/shm)(/|$)')
                FOR path IN volume.mount_paths
            ]), false)
            -- Istio, Linkerd, Consul and Kuma inject these.
            OR volume.name IN (
                'istio-envoy', 'istio-data', 'istio-certs', 'workload-socket', 'workload-certs',
                'credential-socket', 'linkerd-identity-end-entity', 'linkerd-proxy-init-xtables-lock',
                'consul-connect-inject-data', 'kuma-sidecar-tmp', 'kuma-init-tmp'
            )
        ) AS is_plainly_scratch,
        is_empty_dir AND matches_any(volume.name, disposable_volumes.names) AS is_matched,
        -- A glob that matches every name says nothing of this one.
        is_empty_dir AND matches_any(
            volume.name, [glob_ FOR glob_ IN disposable_volumes.names IF trim(glob_, '*?') <> '']
        ) AS is_named
    FROM (SELECT spec_id, unnest(local_volumes) AS volume FROM pod_specs)
    CROSS JOIN policy_settings
),

-- An operator may own the Deployment. Without ReplicaSets, only the workload's name tells.
deployed AS (
    SELECT pod_facts.uid
    FROM pod_facts
    LEFT JOIN owners ON owners.uid = pod_facts.owner_uid
    WHERE pod_facts.owner_kind = 'ReplicaSet'
        AND (owners.owner_kind = 'Deployment' OR starts_with(workload, 'Deployment/'))
),

of_pods AS (
    SELECT
        uid,
        of_specs.*,
        list_contains(string_split(coalesce(
            annotations['cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes'], ''
        ), ','), of_specs.name) AS is_annotated
    FROM pods
    JOIN of_specs USING (spec_id)
)

SELECT
    uid,
    name,
    is_empty_dir,
    mount_paths,
    is_plainly_scratch OR is_named OR (is_annotated AND is_empty_dir) AS is_scratch,
    is_matched
        OR (is_plainly_scratch AND allowed.scratch)
        OR (is_annotated AND allowed.annotated)
        OR (kind = 'memory' AND allowed.memory_backed)
        OR (is_empty_dir AND allowed.of_deployments AND uid IN (FROM deployed)) AS is_disposable
FROM of_pods
CROSS JOIN (SELECT disposable_volumes AS allowed FROM policy_settings)
UNION ALL
SELECT uid, 'the ' || source || ' of the claim ' || claim, false, [], false, false FROM host_path_claims
