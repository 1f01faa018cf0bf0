-- Kubernetes' matching rules, each written once. They are available in every query.

-- A content hash as a BIGINT. Ids hold within one snapshot; do not keep them.
CREATE MACRO id_of(content) AS (md5_number(to_json(content)::VARCHAR) >> 65)::BIGINT;

-- Go's strconv.ParseInt: no spaces, underscores, fractions or exponents.
CREATE MACRO as_integer(text) AS
    CASE WHEN regexp_full_match(text, '[+-]?[0-9]+') THEN try_cast(text AS BIGINT) END;

-- One requirement against a label's value, which is NULL where the key is missing.
CREATE MACRO requirement_holds(requirement, label) AS coalesce(
    CASE requirement.operator
        WHEN 'In' THEN list_contains(requirement.values, label)
        WHEN 'NotIn' THEN len(requirement.values) > 0
            AND (label IS NULL OR NOT list_contains(requirement.values, label))
        WHEN 'Exists' THEN label IS NOT NULL
        WHEN 'DoesNotExist' THEN label IS NULL
        WHEN 'Gt' THEN len(requirement.values) = 1
            AND as_integer(label) > as_integer(requirement.values[1])
        WHEN 'Lt' THEN len(requirement.values) = 1
            AND as_integer(label) < as_integer(requirement.values[1])
    END,
    false
);

-- A NULL selector matches nothing, and an empty one everything.
CREATE MACRO selector_matches(selector, labels) AS coalesce(
    len(list_filter(selector, lambda needed: NOT requirement_holds(needed, labels[needed.key]))) = 0,
    false
);

-- A map such as nodeSelector, as a selector.
CREATE MACRO selector_of(labels) AS list_transform(
    map_entries(labels),
    lambda entry: {'key': entry.key, 'operator': 'In', 'values': [entry.value]}
);

-- An empty node selector term matches nothing, and so does one that does not parse.
CREATE MACRO node_term_matches(term, name, labels) AS
    len(term.expressions) + len(term.fields) > 0
    AND len(list_filter(term.fields, lambda field: len(field.values) <> 1)) = 0
    AND selector_matches(term.expressions, labels)
    AND selector_matches(term.fields, MAP {'metadata.name': name});

CREATE MACRO requirement(key, operator, "values") AS
    {'key': key, 'operator': operator, 'values': "values"::VARCHAR[]};

-- A term made of label requirements. Without any it matches every node, since no key is empty.
CREATE MACRO node_term(expressions) AS {
    'expressions': if(len(expressions) > 0, expressions, [requirement('', 'DoesNotExist', [])]),
    'fields': []::STRUCT(key VARCHAR, operator VARCHAR, "values" VARCHAR[])[]
};

-- nodeSelector and required node affinity must both pass, so the first joins each term.
CREATE MACRO node_terms(node_selector, required) AS if(
    required IS NULL,
    [node_term(list_sort(selector_of(node_selector)))],
    list_transform(
        list_filter(required, lambda given: len(given.expressions) + len(given.fields) > 0),
        lambda kept: {
            'expressions': kept.expressions || list_sort(selector_of(node_selector)),
            'fields': kept.fields
        }
    )
);

-- Which pods a selector means: in these namespaces, or in any that the second selector matches.
CREATE MACRO pod_selector(namespaces, namespace_selector, selector) AS {
    'namespaces': namespaces::VARCHAR[],
    'namespace_selector':
        namespace_selector::STRUCT(key VARCHAR, operator VARCHAR, "values" VARCHAR[])[],
    'selector': selector
};

-- Gt and Lt tolerations take only integers without a plus sign or a leading zero.
CREATE MACRO as_canonical_integer(text) AS
    CASE WHEN regexp_full_match(text, '0|-?[1-9][0-9]*') THEN try_cast(text AS BIGINT) END;

CREATE MACRO tolerates(tolerations, taint) AS len(list_filter(
    tolerations,
    lambda toleration: toleration.effect IN ('', taint.effect)
        AND toleration.key IN ('', taint.key)
        AND CASE toleration.operator
            WHEN 'Exists' THEN true
            WHEN 'Gt' THEN as_canonical_integer(taint.value) > as_canonical_integer(toleration.value)
            WHEN 'Lt' THEN as_canonical_integer(taint.value) < as_canonical_integer(toleration.value)
            ELSE toleration.operator IN ('', 'Equal') AND toleration.value = taint.value
        END
)) > 0;

CREATE MACRO matches_any(text, globs) AS
    len(list_filter(globs, lambda pattern: text GLOB pattern)) > 0;

-- Whether a row of policy_strategies looks at a namespace.
CREATE MACRO covers_namespace(strategy, namespace) AS
    (len(strategy.include_namespaces) = 0 OR list_contains(strategy.include_namespaces, namespace))
    AND NOT list_contains(strategy.exclude_namespaces, namespace);

-- A selector as kubectl writes it.
CREATE MACRO selector_text(selector) AS array_to_string(list_transform(
    selector,
    lambda part: CASE
        WHEN part.operator = 'Exists' THEN part.key
        WHEN part.operator = 'DoesNotExist' THEN '!' || part.key
        WHEN part.operator = 'In' AND len(part.values) = 1 THEN part.key || '=' || part.values[1]
        ELSE part.key || ' ' || lower(part.operator)
            || ' (' || coalesce(array_to_string(part.values, ','), '') || ')'
    END
), ',');

CREATE MACRO taint_text(taint) AS
    taint.key || if(taint.value = '', '', '=' || taint.value) || ':' || taint.effect;

CREATE MACRO duration_text(seconds) AS CASE
    WHEN seconds >= 172800 THEN (seconds // 86400) || ' days'
    WHEN seconds >= 7200 THEN (seconds // 3600) || ' hours'
    WHEN seconds >= 120 THEN (seconds // 60) || ' minutes'
    ELSE seconds || ' seconds'
END;

CREATE MACRO seconds_between(earlier, later) AS floor(epoch(later) - epoch(earlier))::BIGINT;

-- Whether two nodes may not have a claim's volume at once. ReadOnlyMany is no promise beside a mode
-- that writes, and a claim that was not captured is taken to be of this kind.
CREATE MACRO is_single_writer(access_modes) AS
    NOT coalesce(list_contains(access_modes, 'ReadWriteMany') OR list_distinct(access_modes) = ['ReadOnlyMany'], false);

-- Whether Kubernetes or an autoscaler sets a taint of this key, for the state that a node is in.
CREATE MACRO is_passing(key) AS matches_any(key, [
    'node.kubernetes.io/*', 'node.cloudprovider.kubernetes.io/*', '*ClusterAutoscaler', 'karpenter.sh/disrupt*'
]);

-- Whether an image is Kubernetes' `pause`, which does nothing.
CREATE MACRO is_pause(image) AS regexp_matches(image, '(^|/)(mirrored-)?pause(-amd64|-arm64)?([:@][^/]*)?$');

CREATE MACRO is_primary(selectors, labels) AS
    coalesce(list_bool_or([selector_matches(marks, labels) FOR marks IN selectors]), false);

-- Whether a label of this key comes with a node's instance type.
CREATE MACRO is_size_label(key) AS regexp_matches(key, '/(instance-|sku-|arch$|os$|windows-build$)');

CREATE MACRO as_words(text) AS '-' || regexp_replace(text, '[^A-Za-z0-9]', '-', 'g') || '-';

-- The node label that EKS, eksctl or AKS built into the name of a group of machines, as a map.
CREATE MACRO label_in_name(name) AS map_from_entries(list_filter([
    ('eks.amazonaws.com/nodegroup', regexp_extract(name, '^eks-(.+)-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$', 1)),
    ('alpha.eksctl.io/nodegroup-name', regexp_extract(name, '^eksctl-.+-nodegroup-(.+)-NodeGroup-\w+$', 1)),
    ('kubernetes.azure.com/agentpool', regexp_extract(name, '^aks-(\w+)-[0-9]+-vmss$', 1))
], lambda found: found[2] <> ''));

-- Whether a row of node_templates can be a node that matches one of these terms. A label that it
-- lacks is open if its size is, or if its NodePool takes any value that a pod asks for.
CREATE MACRO template_matches(terms, labels, requirements, is_sized) AS coalesce(list_bool_or([
    len(term.expressions) + len(term.fields) > 0
    AND selector_matches(term.fields, MAP {'metadata.name': ''})
    AND len(list_filter(term.expressions, lambda asked: NOT (
        requirement_holds(asked, labels[asked.key]) OR (
            NOT map_contains(labels, asked.key)
            AND if(is_size_label(asked.key), NOT is_sized, asked.key IN [own.key FOR own IN requirements])
            AND (asked.operator <> 'In' OR list_bool_or([
                selector_matches([own FOR own IN requirements IF own.key = asked.key], MAP {asked.key: value})
                FOR value IN asked.values
            ]))
        )
    ))) = 0
    FOR term IN terms
]), false);

CREATE MACRO limit_text(resource, amount) AS CASE
    WHEN resource = 'nodes' THEN 'its maximum of ' || amount || if(amount = 1, ' node', ' nodes')
    WHEN resource = 'cpu' THEN printf('its limit of %g cpu', amount / 1000)
    WHEN resource = 'memory' THEN printf('its limit of %gGi memory', amount / 2 ** 30)
    ELSE 'its limit of ' || amount || ' ' || resource
END;

-- Whether a label says that a node is a spot node, as Karpenter, EKS, GKE, AKS and kops put it.
CREATE MACRO marks_spot(key, value) AS
    (lower(value) IN ('spot', 'preemptible') AND key IN (
        'karpenter.sh/capacity-type', 'eks.amazonaws.com/capacityType', 'node.kubernetes.io/lifecycle',
        'cloud.google.com/gke-provisioning', 'kubernetes.azure.com/scalesetpriority'
    ))
    OR (value = 'true' AND key IN (
        'cloud.google.com/gke-spot', 'cloud.google.com/gke-preemptible', 'node-role.kubernetes.io/spot-worker'
    ));

-- Whether a reserve is for the loss of this domain. Of the capacity types, only spot goes all at once.
CREATE MACRO may_fail(key, value) AS marks_spot(key, value) OR NOT (marks_spot(key, 'spot') OR marks_spot(key, 'true'));

CREATE MACRO is_control_plane(labels, taint_keys) AS list_has_any(map_keys(labels) || taint_keys, [
    'node-role.kubernetes.io/' || role FOR role IN ['control-plane', 'controlplane', 'master', 'etcd']
] || ['node.kubernetes.io/microk8s-controlplane'])
    OR coalesce(labels['kubernetes.io/role'] IN ('master', 'control-plane'), false);
