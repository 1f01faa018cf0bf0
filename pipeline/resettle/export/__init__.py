"""From a live cluster, or from kubectl dumps, to a snapshot."""
