"""Speed and quality, measured on seeded clusters. Run `make bench`."""
