"""Keep what lasts between runs.

`run_folder` owns the folder of one run, and `read_run` reads its events back into a result. `history` remembers how
long jobs took and which tests failed. docs/formats.md describes these files.

`runner` and `cli` write through this package. It builds on `results` and `lanes`, and knows nothing of the reports but
their file names and first bytes.
"""
