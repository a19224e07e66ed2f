"""Decide which job runs next, and whether a job runs again."""
