-- One row per namespace and rule that has a finding there.
--
-- Key: namespace, rule
-- namespace: NULL for findings about nodes.
-- rule: The plugin's name.
-- findings: Its rows in findings.
-- hard_findings: Those that break a rule that the scheduler enforces.
-- workloads: How many workloads they are about.
SELECT
    namespace,
    rule,
    count(*) AS findings,
    count(*) FILTER (is_hard) AS hard_findings,
    count(DISTINCT workload) AS workloads
FROM findings
GROUP BY ALL
ORDER BY namespace, rule
