"""Running the SQL of queries/ over a snapshot."""
