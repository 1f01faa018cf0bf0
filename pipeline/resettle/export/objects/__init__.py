"""API objects, cut down to what placement depends on, and the snapshot rows they become."""
