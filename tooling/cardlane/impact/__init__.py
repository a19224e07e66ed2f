"""Tell which jobs a change can affect, going by what each job used in an earlier run. Where in doubt, a job runs.

A run with `--coverage` writes a `record` for each job:

- `notes` reads what the job's processes have noted beside coverage.py's data.
- `usage` turns both into the functions that the job ran and the names that it may use.

`--since` compares the records with today's files:

- `work_tree` asks git which files have changed, and `file_kinds` says what such a file is to a job.
- `module_change` compares two versions of a Python file, and `imports` says which of its imports may matter.
- `effects` says how one changed file can affect one job, asking `job_usage`. `reasons` says why a job must run.

Both sides read Python through `outline`, which uses `mentions` and `plain_code`, and name files through
`project_files`.
"""
