"""Metrics, their intervals, baselines and the report."""
