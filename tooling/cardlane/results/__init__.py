"""Build the result of a run from its events."""
