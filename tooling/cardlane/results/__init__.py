"""The one model of a run's result. It is built from the run's events and from nothing else.

`run` has the whole run, `job` one job, `attempt` one try of it, and `case` one test. `merging` adds a job's tries up,
and `accounting` gives a result to each test that has none at the end. `verdict` says what one or more runs come to, and
`shards` merges their shards. `substitutions` collects the tiny models and twins that jobs used. `carry_over` picks the
results that a resumed run keeps. `unaffected` lists what `--since` left out. `diagnosis` and `gaps` find the cause of a
failure in its output. `unittest_log` notices a script that ran no test.

The runner adds each event as it happens, and `store` adds those of a stored run. `scheduling` reads the model to decide
on retries and on `--maxfail`, and `report` shows it.
"""
