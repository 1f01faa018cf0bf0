-- One row per node selection and node that matches it.
-- Each term is joined to nodes on its rarest `In` requirement, and only then tested whole, so a
-- term that names one node meets one node. The empty key stands for every node.
WITH terms AS (
    SELECT selection_id, unnest(terms) AS term, generate_subscripts(terms, 1) AS position
    FROM node_selections
),

postings AS (
    SELECT node_name, key, value FROM node_labels
    UNION ALL
    SELECT node_name, ' metadata.name', node_name FROM node_facts
    UNION ALL
    SELECT node_name, '', '' FROM node_facts
),

options AS (
    SELECT
        selection_id,
        position,
        unnest(
            list_filter(
                term.expressions
                || list_transform(term.fields, lambda f: requirement(' ' || f.key, f.operator, f.values)),
                lambda r: r.operator = 'In'
            ) || [requirement('', 'In', [''])]
        ) AS anchor
    FROM terms
),

probes AS (
    SELECT selection_id, position, anchor.key, unnest(anchor.values) AS value FROM options
),

sizes AS (
    SELECT key, value, count(*) AS nodes FROM postings GROUP BY ALL
),

anchors AS (
    SELECT selection_id, position, key
    FROM probes
    LEFT JOIN sizes USING (key, value)
    GROUP BY selection_id, position, key
    QUALIFY row_number() OVER (
        PARTITION BY selection_id, position ORDER BY coalesce(sum(nodes), 0), key
    ) = 1
),

candidates AS MATERIALIZED (
    SELECT selection_id, position, node_name
    FROM anchors
    JOIN probes USING (selection_id, position, key)
    JOIN postings USING (key, value)
)

SELECT DISTINCT selection_id, node_name
FROM candidates
JOIN terms USING (selection_id, position)
JOIN node_facts USING (node_name)
WHERE node_term_matches(terms.term, node_name, node_facts.labels)
