"""Setting up a user's repository."""
