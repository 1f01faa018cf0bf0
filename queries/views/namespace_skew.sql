-- One row per namespace that has a topology spread constraint.
--
-- Key: namespace
-- namespace: Its name.
-- constraints: Its rows in spread_skew.
-- violated_constraints: Those whose skew is over their maxSkew.
-- violated_hard_constraints: Those of them that are DoNotSchedule.
-- worst_skew: The greatest skew of any.
-- worst_excess: The furthest that any is over its maxSkew, or 0.
SELECT
    namespace,
    count(*) AS constraints,
    count(*) FILTER (is_violated) AS violated_constraints,
    count(*) FILTER (is_violated AND is_hard) AS violated_hard_constraints,
    max(skew) AS worst_skew,
    greatest(max(skew - max_skew), 0) AS worst_excess
FROM spread_skew
GROUP BY namespace
ORDER BY namespace
