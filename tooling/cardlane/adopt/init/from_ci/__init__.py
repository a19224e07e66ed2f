"""Make lanes of the test commands that a project's CI runs on NPUs. `checks.ci.tracing` lists the commands.

1. `survey` goes through the jobs, and `machines` says which of them run on NPUs. `shared_job` reads a job whose runner
   and tests are chosen while CI runs.
2. `calls` turns each command into a `model.CiRun`, or says why it can't. It has the help of `programs`, `launchers`,
   `pytest_calls`, `script_sizes` and `variables`.
3. `sizes` refines the runs' cards, `grouping` merges the runs into lanes, and `names` names lanes and variants. `lanes`
   spells the keys of each lane.
4. `report` tells the user where the lanes came from, and what was left out.
"""
