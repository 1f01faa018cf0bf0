"""Carrying out a reviewed plan. This is the only stage that writes to a cluster."""
