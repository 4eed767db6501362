"""Geometry and measurements that both tongue studies share."""
