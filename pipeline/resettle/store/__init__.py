"""A store: many snapshots of many clusters, with their findings, on a disk or in S3."""
