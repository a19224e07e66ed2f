"""Run the jobs on the hosts of a Ray cluster. Ray only finds the hosts and carries messages; each takes its own leases.

`hosts` gets each host ready, and `dispatcher` hands the jobs out. Both send a `remote_task` through `client`, which is
the only module that imports Ray. On the host, an `actor` starts that task as a process. The task runs its job with the
runner's own dispatcher, and so with the same retry policy.
"""
