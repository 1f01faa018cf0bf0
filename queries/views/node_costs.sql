-- One row per node, with its price.
-- Prices are those of the policy's `resettle.prices`, of which the first match holds.
--
-- Key: node_name
-- node_name: Its name.
-- zone: NULL without a zone label.
-- pool: Its node pool, as Karpenter, the cloud providers and kops label it. NULL without such a label.
-- is_spot: Its provider may take it back.
-- hourly: Its price for an hour. NULL where no price matches.
-- monthly: For 730 hours, a twelfth of a year.
SELECT node_name, zone, pool, is_spot, hourly, round(730 * hourly, 2) AS monthly
FROM node_prices
JOIN node_zones USING (node_name)
ORDER BY node_name
