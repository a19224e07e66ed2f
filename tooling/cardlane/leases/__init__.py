"""Lease cards and ports to jobs."""
