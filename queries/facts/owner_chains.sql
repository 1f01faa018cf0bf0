-- One row per owner and ancestor, itself included at depth 0. The last ancestor may be of a kind
-- that is not captured. The depth is bounded because references can form a cycle.
WITH RECURSIVE chain AS (
    SELECT uid, 0 AS depth, uid AS ancestor_uid, kind AS ancestor_kind, name AS ancestor_name
    FROM owners
    UNION ALL
    SELECT chain.uid, chain.depth + 1, owners.owner_uid, owners.owner_kind, owners.owner_name
    FROM chain
    JOIN owners ON owners.uid = chain.ancestor_uid
    WHERE owners.owner_kind IS NOT NULL AND chain.depth < 8
)

SELECT uid, depth, ancestor_uid, ancestor_kind, ancestor_name FROM chain
