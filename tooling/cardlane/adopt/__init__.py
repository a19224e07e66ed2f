"""Getting a project and a host ready: `init` and `doctor`."""
