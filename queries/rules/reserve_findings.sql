-- ReserveTooSmall, under every policy. One row per reserve that some domain's pods have outgrown.
SELECT
    -1::BIGINT AS strategy_id,
    'ReserveTooSmall' AS rule,
    'reserve-too-small' AS kind,
    false AS is_hard,
    'report' AS action,
    'losing ' || label || '=' || domain || ' would leave at least ' || pods_short
        || if(pods_short = 1, ' pod', ' pods') || ' without room'
        || if(pending_placeholders > 0, ', and ' || pending_placeholders || if(pending_placeholders = 1, ' placeholder has', ' placeholders have')
            || ' no node', '')
        AS message
FROM reserve_coverage
WHERE pods_short > 0
QUALIFY row_number() OVER (PARTITION BY label ORDER BY pods_short DESC, domain) = 1
