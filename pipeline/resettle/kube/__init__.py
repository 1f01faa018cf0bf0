"""Talking to a Kubernetes API server, in raw bytes."""
