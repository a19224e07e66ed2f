"""Run jobs on leased cards, and tell what happens in events. Running needs Linux.

`run.run_lanes` is the way in: it takes a `request.RunRequest`, whose jobs come from `choose`, and returns the result.
`preflight` gets the host ready, with `prepare` and `obstacles`, and `dispatcher` keeps its cards busy. Each `attempt`
is one try of a job: a `pytest_attempt` or a `command_attempt`. `ray` does the same over several hosts. `debugging`
lends the terminal to a job. `exec_command` runs any other command under a lease. `resume` keeps what passed in an
earlier run.

The decisions come from `scheduling`, the cards from `leases`, and the processes from `processes`. What has happened so
far is kept only in `results`. Showing it is for `cli` and `report`, which the runner doesn't import.
"""
