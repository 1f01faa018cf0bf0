"""The snapshot format: typed Parquet tables of what placement depends on."""
