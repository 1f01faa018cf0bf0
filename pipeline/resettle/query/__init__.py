"""Anyone's SQL over one snapshot, several, or a store."""
