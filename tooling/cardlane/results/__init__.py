"""The one model of a run's result. It is built from the run's events and from nothing else.

`run` has the whole run, and `job` has one job with its tries. `verdict` says what one or more runs come to.
`carry_over` picks the results that a resumed run keeps. `unaffected` lists what `--since` left out.
`diagnosis` and `gaps` find the cause of a failure in its output. `unittest_log` notices a script that ran no test.

The runner adds each event as it happens, and `store` adds those of a stored run. `scheduling` reads the model to decide
on retries and on `--maxfail`, and `report` shows it.
"""
