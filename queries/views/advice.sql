-- One row per workload and change to its manifests that would keep it up through a failure or a drain.
-- `resettle advise` tries the patches, and writes those that make nothing worse.
--
-- Key: namespace, workload, object, advice
-- namespace: The workload's namespace.
-- workload: Kind/name.
-- object: Kind/name of the workload, or of its part where an operator owns several.
-- advice: honor-taints, min-domains, spread-selector, spread-by-revision, zone-spread, node-spread,
--   blocking-budget, overlapping-budgets, add-budget, add-replica or evict-unhealthy.
-- has_patch: False where the change costs money, loosens a guarantee, or is an operator's to make.
-- stake: How much is at stake, from 1 to 8, where 8 is the most.
-- message: What is wrong, in words.
-- remedy: What to change, in words.
-- budget: The disruption budget that it is about, if any.
-- pods: The pods of the object.
-- priority: The highest of their priorities.
-- helm_release: The Helm release that deploys it, where its labels tell.
-- argo_application: Likewise, the Argo CD application.
WITH covering AS (
    SELECT namespace, workload, object, pod_id, budget, never_allows, count(*) OVER (PARTITION BY pod_id) AS shared
    FROM (SELECT namespace, workload, object, unnest(pod_ids) AS pod_id FROM workload_templates)
    JOIN pod_budgets USING (namespace, pod_id)
),

budgeted AS (
    SELECT
        namespace,
        workload,
        object,
        min(budget) FILTER (never_allows OR stranger IS NOT NULL) AS blocking,
        arg_min(stranger, budget) AS stranger,
        string_agg(DISTINCT budget, ' and ' ORDER BY budget) FILTER (shared > 1) AS overlapping,
        min(budget) FILTER (unhealthy_pod_eviction_policy <> 'AlwaysAllow') AS strict
    FROM covering
    JOIN (SELECT namespace, name AS budget, unhealthy_pod_eviction_policy FROM budgets) USING (namespace, budget)
    LEFT JOIN (
        SELECT namespace, budget, min(workload) AS stranger FROM uncounted_budgets WHERE NOT is_bare GROUP BY ALL
    ) USING (namespace, budget)
    GROUP BY ALL
),

-- A hard spread constraint that counts several workloads together would stop doing so by revision.
spread_together AS (
    SELECT unnest(list(DISTINCT (pod_facts.namespace, workload))) AS member
    FROM (SELECT DISTINCT selector_id FROM shape_spreads WHERE source = 'pod' AND when_unsatisfiable = 'DoNotSchedule')
    JOIN selector_label_sets USING (selector_id)
    JOIN pod_shapes USING (label_set_id)
    JOIN pod_facts USING (pod_id)
    WHERE is_live AND is_daemon = false AND owner_kind <> 'Job'
    GROUP BY selector_id
    HAVING count(DISTINCT workload) > 1
),

subjects AS (
    SELECT
        workload_templates.*,
        budgeted.* EXCLUDE (namespace, workload, object),
        budgeted.object IS NULL AND list_contains(snapshot.kinds, 'PodDisruptionBudget') AS lacks_budget,
        list_filter(spread_constraints, lambda given: given.when_unsatisfiable = 'DoNotSchedule') AS hard,
        (namespace, workload) IN (FROM spread_together) AS is_spread_with_others,
        -- A patch finds a constraint by its topologyKey alone.
        list_unique([c.topology_key FOR c IN spread_constraints]) = len(spread_constraints) AS has_distinct_keys,
        -- matchLabelKeys and the two policies are on by default from 1.27.
        coalesce(minor >= 27, true) AS is_recent
    FROM workload_templates
    LEFT JOIN budgeted USING (namespace, workload, object)
    CROSS JOIN snapshot
    CROSS JOIN cluster_version
),

-- Each is: the advice, whether it applies, whether it can be a patch, the stake, the budget, and the words.
given AS (
    SELECT *, unnest([
        {
            'advice': 'honor-taints',
            'applies': replicas > 1 AND is_recent AND list_contains([c.node_taints_policy FOR c IN hard], 'Ignore'),
            'is_free': has_distinct_keys, 'stake': 8, 'budget': NULL,
            'message': 'its hard spread constraint goes on counting a lost zone or node, so replacements stay Pending',
            'remedy': 'set nodeTaintsPolicy: Honor on the constraint'
        }, {
            'advice': 'min-domains',
            'applies': suitable_zones > 1 AND len(list_filter(hard, lambda c:
                c.topology_key = 'topology.kubernetes.io/zone' AND c.min_domains >= suitable_zones
                AND replicas > c.max_skew * (suitable_zones - 1))) > 0,
            'is_free': false, 'stake': 8, 'budget': NULL,
            'message': 'its minDomains needs every zone that suits it, so replacements stay Pending when one is lost',
            'remedy': 'lower minDomains, or add nodes in another zone'
        }, {
            -- A patch would add to the labels of a wrong selector, and not replace them.
            'advice': 'spread-selector',
            'applies': replicas > 1 AND len(idle_constraints) > 0,
            'is_free': has_distinct_keys AND list_bool_and([coalesce(len(c.selector), 0) = 0 FOR c IN idle_constraints]),
            'stake': if(is_on_one_node, 7, if(is_in_one_zone, 6, 3)), 'budget': NULL,
            'message': array_to_string([
                'its spread constraint over ' || c.topology_key || if(
                    len(c.selector) > 0,
                    ' selects ' || selector_text(c.selector) || ', which its own pods do not match',
                    ' has no labelSelector, so it counts no pods'
                ) FOR c IN idle_constraints
            ], '; '),
            'remedy': 'give the constraint the workload''s own selector'
        }, {
            'advice': 'spread-by-revision',
            'applies': replicas > 1 AND is_recent AND mixes_revisions AND NOT is_held AND NOT is_spread_with_others
                AND len(list_filter(hard, lambda c: NOT list_contains(idle_constraints, c)
                    AND NOT list_contains(c.match_label_keys, 'pod-template-hash'))) > 0,
            'is_free': has_distinct_keys, 'stake': 3, 'budget': NULL,
            'message': 'its hard spread constraint counts old pods during a rollout, so the new ones can end up uneven',
            'remedy': 'add pod-template-hash to the matchLabelKeys of the constraint'
        }, {
            'advice': 'zone-spread',
            'applies': replicas > 1 AND NOT is_held AND suitable_zones > 1
                AND NOT list_has_any(placed_by, ['topology.kubernetes.io/zone', 'failure-domain.beta.kubernetes.io/zone']),
            'is_free': is_recent AND has_distinct_keys, 'stake': if(is_in_one_zone, 6, 3), 'budget': NULL,
            'message': 'its manifest does not spread it over zones' || if(is_in_one_zone, ', and its pods are all in one', ''),
            'remedy': 'add a ScheduleAnyway spread constraint over zones'
        }, {
            'advice': 'node-spread',
            'applies': replicas > 1 AND NOT is_held AND suitable_nodes > 1
                AND NOT list_contains(placed_by, 'kubernetes.io/hostname'),
            'is_free': is_recent AND has_distinct_keys, 'stake': if(is_on_one_node, 7, 3), 'budget': NULL,
            'message': 'its manifest does not spread it over nodes' || if(is_on_one_node, ', and its pods are all on one', ''),
            'remedy': 'add a ScheduleAnyway spread constraint over nodes'
        }, {
            'advice': 'blocking-budget',
            'applies': blocking IS NOT NULL,
            'is_free': false, 'stake': 5, 'budget': blocking,
            'message': 'the budget ' || blocking || ' allows no disruption, so it blocks every drain of its nodes',
            'remedy': coalesce(
                'narrow its selector to leave out ' || stranger || ', whose pods keep it from being counted',
                'add a replica, or let the budget allow one disruption'
            )
        }, {
            'advice': 'overlapping-budgets',
            'applies': overlapping IS NOT NULL,
            'is_free': false, 'stake': 5, 'budget': NULL,
            'message': 'the budgets ' || overlapping || ' select the same pods, which the API then refuses to evict',
            'remedy': 'narrow their selectors, or delete one'
        }, {
            'advice': 'add-budget',
            'applies': replicas > 1 AND lacks_budget,
            'is_free': is_recent, 'stake': 4, 'budget': NULL,
            'message': 'it has no disruption budget, so drains may evict all its pods at once',
            'remedy': 'add a PodDisruptionBudget with maxUnavailable: 1'
        }, {
            'advice': 'add-replica',
            'applies': replicas = 1 AND blocking IS NULL,
            'is_free': false, 'stake': 2, 'budget': NULL,
            'message': 'it has one replica, so it is down whenever that pod moves',
            'remedy': 'run a second, if the application allows it'
        }, {
            -- A member with a disk may be unready because it is recovering its data.
            'advice': 'evict-unhealthy',
            'applies': strict IS NOT NULL AND is_recent,
            'is_free': NOT is_held, 'stake': 1, 'budget': strict,
            'message': 'under the budget ' || strict || ', a crashing pod can hold up a drain for good',
            'remedy': 'set unhealthyPodEvictionPolicy: AlwaysAllow'
                || if(is_held, ', if its pods may be evicted while they recover', '')
        }
    ]) AS offer
    FROM subjects
)

SELECT
    namespace,
    workload,
    object,
    offer.advice,
    offer.is_free AND is_patchable AS has_patch,
    offer.stake,
    offer.message,
    offer.remedy || if(offer.is_free AND NOT is_patchable, ', through whatever manages it', '') AS remedy,
    offer.budget,
    pods,
    priority,
    helm_release,
    argo_application
FROM given
WHERE offer.applies
ORDER BY namespace, workload, object, offer.stake DESC, offer.advice
