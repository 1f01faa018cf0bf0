"""Receipts and vetoes: what became of earlier plans, and the planner's only memory."""
