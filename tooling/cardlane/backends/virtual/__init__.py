"""The virtual backend, as the runner sees it."""
