"""Advice on the manifests of running workloads, as patches and in words."""
