"""Lease cards and ports to jobs, in turn with the host's other runs.

The runner and `exec` have one `CardPool`, which knows the cards that the run may still use. Its `LeaseManager` takes
all locks of one job or none. To choose cards it reads an `Availability`, and it waits for them in the `WaitQueue`.
`ports` gives each lease a block of ports, and `wait_timer` limits the wait.

A backend lists the cards, `scheduling.needs` says which of them suit a job, and `devices.locks` has the lock files.
"""
