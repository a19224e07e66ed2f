"""The runner's private code inside a job's processes."""
