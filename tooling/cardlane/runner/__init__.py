"""Run jobs on leased cards, and tell what happens in events. Running needs Linux.

`run.run_lanes` is the way in: it takes a `request.RunRequest`, and returns the result. In the order of a run:

1. `choose` picks the jobs, and `affected` keeps those that a change can affect. For CI, `matrix`, `matrix_row` and
   `matrix_folder` cut them into rows. `pytest_help` answers `--help` without a run.
2. `first_event` describes the run, and `context` has what its parts share.
3. `preflight` gets the host ready, with `job_environment`, `prepare`, `obstacles` and `import_check`. `resume` keeps
   what passed in an earlier run.
4. `dispatcher` keeps the host's cards busy. `ray` does the same over several hosts.
5. Each `attempt` is one try of a job: a `pytest_attempt` or a `command_attempt`. It starts with `pytest_command` and
   `time_limits`. It reads what the job writes with `job_messages`, `command_messages`, `log_reader`, `stacks` and
   `substitutions`. `debugging` lends it the terminal, and `forgotten_breakpoints` watches a run that has none.
6. With `--coverage`, `job_coverage` and `job_records` keep what each job has used.

`exec_command` runs any other command under a lease, with the settings of `exec_lane` or in a `container`.

The decisions come from `scheduling`, the cards from `leases`, and the processes from `processes`. What has happened so
far is kept only in `results`. Showing it is for `cli` and `report`, which the runner doesn't import.
"""
