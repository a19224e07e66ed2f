"""Lint, type checks and unit tests, over pinned tools."""
