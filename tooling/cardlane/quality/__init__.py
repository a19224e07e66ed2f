"""Lint, format, type checks and unit tests, over the project's own versions of the tools."""
