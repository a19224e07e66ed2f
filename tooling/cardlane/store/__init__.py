"""Keep what lasts between runs.

`run_folder` owns the folder of one run, `job_names` names the jobs' files in it, and `write_errors` explains a write
that failed. `read_run` reads a run's events back into a result. `history` remembers how long jobs took and which tests
failed. `durations` writes the project's own file of times. `fingerprint` stores what a run has tested, and
`resumed_run` keeps the files of the run that `--resume` names. docs/formats.md describes these files.

`runner` and `cli` write through this package. It builds on `results` and `lanes`, and knows nothing of the reports but
their file names and first bytes.
"""
