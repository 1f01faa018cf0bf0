-- One row per kind that the snapshot lacks, where this cluster could have some that matter.
-- `bears_on` is what would be known better with it: the findings, which moves may be made, the
-- placement of a new pod, the attachments of a new pod's volumes, or the new nodes that can come.
WITH wanted (position, kind, bears_on, consequence, matters) AS (
    VALUES
    (1, 'PodDisruptionBudget', 'moves', 'budgets are not checked until apply', true),
    (2, 'ReplicaSet', 'findings', 'replacements are taken to be like their pods',
        EXISTS (FROM pods WHERE owner_kind = 'ReplicaSet')),
    (3, 'StatefulSet', 'findings', 'replacements are taken to be like their pods',
        EXISTS (FROM pods WHERE owner_kind = 'StatefulSet')),
    (4, 'DaemonSet', 'findings', 'daemon pods are not compared with their templates',
        EXISTS (FROM pods WHERE owner_kind = 'DaemonSet')),
    (5, 'Job', 'moves', 'an eviction might fail a Job, so their running pods stay',
        EXISTS (FROM pods WHERE owner_kind = 'Job')),
    (6, 'Deployment', 'moves', 'any Deployment with pods of two revisions is taken to be in a rollout',
        EXISTS (FROM owners WHERE owner_kind = 'Deployment')),
    (7, 'Namespace', 'findings', 'Pod Security is not checked, namespace selectors see only names, '
        || 'and the cluster is known by its nodes',
        true),
    (8, 'PriorityClass', 'placement', 'a deleted priority class goes unnoticed',
        EXISTS (FROM pod_specs WHERE priority_class_name NOT LIKE 'system-%')),
    (8, 'RuntimeClass', 'placement', 'a deleted RuntimeClass goes unnoticed',
        EXISTS (FROM pod_specs WHERE runtime_class_name IS NOT NULL)),
    (9, 'ResourceQuota', 'placement', 'quotas are not checked', true),
    (10, 'Service', 'placement', 'the last Ready pod of a Service is not spared until apply, '
        || 'and the default spreading of Services is left out of predictions', true),
    (11, 'PersistentVolumeClaim', 'moves', 'pods with claims stay',
        EXISTS (FROM pods WHERE len(claims) > 0)),
    (12, 'PersistentVolume', 'moves', 'pods with claims stay',
        EXISTS (FROM pods WHERE len(claims) > 0)),
    (13, 'CSINode', 'attachments', 'attach limits are not checked',
        EXISTS (FROM pods WHERE len(claims) > 0)),
    (13, 'StorageClass', 'placement', 'an ephemeral volume is taken to be made wherever its pod lands',
        EXISTS (FROM pod_specs WHERE list_contains(unmodelled_volumes, 'ephemeral'))),
    (14, 'LimitRange', 'placement', 'a replacement that one would refuse or enlarge goes unnoticed', true),
    (14, 'NodePool', 'new nodes', 'Karpenter is taken to add no node',
        EXISTS (FROM nodes WHERE map_contains(labels, 'karpenter.sh/nodepool')))
)

SELECT position, kind, bears_on, 'No ' || kind || ' objects were captured: ' || consequence || '.' AS message
FROM wanted
CROSS JOIN snapshot
WHERE matters AND NOT list_contains(snapshot.kinds, kind)
ORDER BY position, kind
