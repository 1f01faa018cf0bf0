-- One row per node that its provider may take back.
SELECT DISTINCT node_name FROM node_labels WHERE marks_spot(key, value)
