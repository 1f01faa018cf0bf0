"""Judging manifests against a snapshot, before they are deployed."""
