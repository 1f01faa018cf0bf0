-- One row per priority class, with the two built-in ones even where none were captured.
SELECT name, value, is_global_default, preemption_policy FROM priority_classes
UNION ALL
SELECT name, value, false, 'PreemptLowerPriority'
FROM (VALUES ('system-cluster-critical', 2000000000), ('system-node-critical', 2000001000))
    AS built_in (name, value)
WHERE name NOT IN (SELECT name FROM priority_classes)
