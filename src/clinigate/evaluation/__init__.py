"""Metrics, intervals, policies and reports. Arrays and tables in, values out."""
