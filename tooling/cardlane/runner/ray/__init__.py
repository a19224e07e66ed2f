"""A run over the hosts of a Ray cluster. Ray only finds them and carries messages; each takes its own leases."""
