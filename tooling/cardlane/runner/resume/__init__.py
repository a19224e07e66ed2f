"""Take each run's fingerprint, and let `--resume` keep what passed in an earlier run with the same one.

`carrying` is the way in, and `preflight` calls it after `prepare`. `fingerprint` gathers what the results depend on:
the project's files from `tree` and `digests`, the `variables`, and the target's `packages`. `arguments` has the part
that is known before the run starts. `differences` compares two runs.

`results.carry_over` decides which results of a job can be kept, and `store` reads and writes the files.
"""
