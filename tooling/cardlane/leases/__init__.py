"""Lease cards and ports to jobs, in turn with the host's other runs.

The runner and `exec` have one `card_pool`, which knows the cards that the run may still use. Its `manager` takes all
locks of one job or none. To choose cards the manager reads their `availability`, and it waits in the `wait_queue`.
`ports` gives each lease a block of ports, and `wait_timer` limits the wait.

A backend lists the cards, `scheduling.needs` says which of them suit a job, and `devices.locks` has the lock files.
"""
