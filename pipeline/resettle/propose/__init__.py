"""Taking plans through review: branches, pull requests, and the records that they leave."""
