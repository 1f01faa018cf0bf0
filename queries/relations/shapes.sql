-- One row per shape (see shape_pods), of a pod or of a replacement.
SELECT DISTINCT ON (shape_id) shape_id, spec_id, label_set_id, namespace, owner_uid, labels
FROM shape_pods
