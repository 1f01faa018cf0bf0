-- One row per Pending pod, with the first thing found to block it.
-- Nodes, taints and room are tested. Where those leave a node, pod-rules is a suspicion: the pod has
-- a hard spread constraint, pod affinity, host port or claim, which only the planner tests.
--
-- Key: namespace, pod
-- namespace: The pod's namespace.
-- pod: Its name.
-- workload: Kind/name.
-- priority: Its priority.
-- pending_seconds: From its creation to the snapshot.
-- requested_cpu_millicores: What it asks for.
-- requested_memory_bytes: What it asks for.
-- matching_nodes: Those that match its nodeSelector and required node affinity.
-- suitable_nodes: Those of them whose taints and cordon it tolerates.
-- blocker: starting (it has a node), gated, preempting, claim, node-selection, taints, room,
--   pod-rules or unknown.
-- message: The same in words.
WITH waiting AS (
    SELECT
        pod_facts.pod_id, pod_facts.workload, pod_facts.priority, pods.* EXCLUDE (priority),
        selection_id, eligibility_id,
        -- A daemon pod is pinned to one node. The empty name stands for any.
        coalesce(pinned_node, '') AS pin
    FROM pod_facts
    JOIN pods USING (uid)
    JOIN spec_facts ON spec_facts.spec_id = pods.spec_id
    WHERE pod_facts.phase = 'Pending' AND NOT is_terminating
),

-- Pods that may use the same nodes are tested together, so pods never meet nodes one by one.
candidates AS MATERIALIZED (
    SELECT eligibility_id, pin, node_name
    FROM (
        SELECT eligibility_id, node_name, unnest(['', node_name]) AS pin
        FROM eligible_nodes SEMI JOIN waiting USING (eligibility_id)
    ) AS offered
    SEMI JOIN waiting USING (eligibility_id, pin)
),

matching AS (
    SELECT selection_id, pin, count(*) AS nodes
    FROM (
        SELECT selection_id, unnest(['', node_name]) AS pin
        FROM selection_nodes SEMI JOIN waiting USING (selection_id)
    )
    GROUP BY ALL
),

suitable AS (
    SELECT eligibility_id, pin, count(*) AS nodes FROM candidates GROUP BY ALL
),

free AS (
    SELECT eligibility_id, pin, node_name, resource, greatest(allocatable - requested, 0) AS amount
    FROM candidates
    JOIN node_usage USING (node_name)
),

-- Resources of which no suitable node has enough.
short AS (
    SELECT pod_id, string_agg(resource, ', ' ORDER BY resource) AS resources
    FROM (
        SELECT
            pod_id, eligibility_id, pin,
            unnest(map_keys(requests) || ['pods']) AS resource,
            unnest(map_values(requests) || [1]) AS amount
        FROM waiting
        JOIN pod_specs USING (spec_id)
    ) AS asked
    LEFT JOIN (SELECT eligibility_id, pin, resource, max(amount) AS most FROM free GROUP BY ALL) AS best
        USING (eligibility_id, pin, resource)
    WHERE amount > coalesce(most, 0)
    GROUP BY pod_id
),

-- For each amount of free cpu, the most memory on a node with a pod slot and at least that much.
frontier AS (
    SELECT DISTINCT
        eligibility_id, pin, cpu,
        max(memory) OVER (PARTITION BY eligibility_id, pin ORDER BY cpu DESC) AS memory
    FROM (
        SELECT
            eligibility_id, pin, node_name,
            coalesce(max(amount) FILTER (resource = 'cpu'), 0) AS cpu,
            coalesce(max(amount) FILTER (resource = 'memory'), 0) AS memory
        FROM free
        GROUP BY eligibility_id, pin, node_name
        HAVING max(amount) FILTER (resource = 'pods') > 0
    )
),

missing AS (
    SELECT pod_id, min(claim) AS claim
    FROM pod_claims
    CROSS JOIN snapshot
    WHERE NOT is_replacement AND list_contains(kinds, 'PersistentVolumeClaim')
        AND (is_lost OR NOT is_captured)
    GROUP BY pod_id
),

judged AS (
    SELECT
        waiting.*,
        coalesce(matching.nodes, 0) AS matching_nodes,
        coalesce(suitable.nodes, 0) AS suitable_nodes,
        array_to_string(list_filter([
            if(list_contains([c.when_unsatisfiable FOR c IN spread_constraints], 'DoNotSchedule'),
                'topology spread', NULL),
            if(list_contains([t.weight IS NULL FOR t IN pod_affinity], true),
                'pod affinity or anti-affinity', NULL),
            if(len(host_ports) > 0, 'host ports', NULL),
            if(len(waiting.claims) > 0, 'volumes', NULL)
        ], lambda suspect: suspect IS NOT NULL), ', ') AS suspects,
        CASE
            WHEN waiting.node_name IS NOT NULL THEN ['starting', 'it is starting on ' || waiting.node_name
                || coalesce(': ' || list_min([c.waiting_reason FOR c IN containers]), '')]
            WHEN has_scheduling_gates THEN ['gated', 'it has a scheduling gate']
            WHEN nominated_node IS NOT NULL
                THEN ['preempting', 'it waits for preempted pods to leave ' || nominated_node]
            WHEN missing.claim IS NOT NULL
                THEN ['claim', 'its claim ' || missing.claim || ' is missing, lost or being deleted']
            WHEN matching.nodes IS NULL
                THEN ['node-selection', 'no node matches its nodeSelector and node affinity']
            WHEN suitable.nodes IS NULL
                THEN ['taints', 'every node that it matches is tainted or cordoned']
            WHEN short.resources IS NOT NULL
                THEN ['room', 'no suitable node has enough free: ' || short.resources]
            WHEN coalesce(frontier.memory < memory_bytes, true)
                THEN ['room', 'no suitable node has the cpu, the memory and a pod slot at once']
        END AS proven,
        scheduler_name
    FROM waiting
    JOIN pod_specs USING (spec_id)
    LEFT JOIN matching USING (selection_id, pin)
    LEFT JOIN suitable USING (eligibility_id, pin)
    LEFT JOIN short USING (pod_id)
    LEFT JOIN missing USING (pod_id)
    ASOF LEFT JOIN frontier
        ON frontier.eligibility_id = waiting.eligibility_id
        AND frontier.pin = waiting.pin
        AND waiting.cpu_millicores <= frontier.cpu
)

SELECT
    namespace,
    name AS pod,
    workload,
    priority,
    seconds_between(created_at, (SELECT taken_at FROM snapshot)) AS pending_seconds,
    cpu_millicores AS requested_cpu_millicores,
    memory_bytes AS requested_memory_bytes,
    matching_nodes,
    suitable_nodes,
    coalesce(proven[1], if(suspects <> '', 'pod-rules', 'unknown')) AS blocker,
    coalesce(proven[2], 'a suitable node has room, so look at its ' || if(
        suspects <> '', suspects, 'scheduler (' || scheduler_name || ') and events'
    )) AS message
FROM judged
ORDER BY namespace, pod
