-- The rows of pod_refusals, under the names that queries written for earlier releases use.
SELECT pod_id, check_name AS obstacle, reason, message, remedy, is_about_replacement FROM pod_refusals
