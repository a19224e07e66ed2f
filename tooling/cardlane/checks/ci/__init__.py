"""Find out what a project's CI runs, by reading its workflows, the scripts that they call, and its test lists.

`walker.CiReader` is the way in, and `reached_tests.ReachedTests` is its result. The reading has three stages:

1. `workflows` expands GitHub workflows into steps, with the help of `matrix` and `expressions`.
2. `shell_lexer` splits a step's script into commands, `shell_parser` sorts them by function, and `shell_runner` follows
   them. `shell_state` keeps the script's variables and folder, and `workspace` keeps what one step leaves for the next.
3. `commands` decides what each command means, with the help of `test_commands` and `cardlane_calls`. `runner_calls`,
   `own_runners`, `unit_session`, `targets` and `lists` record the tests. `lane_commands` adds the commands of the lanes
   that CI runs.

The rules `never-run` and `missing-target` use the result. `cardlane init` uses the first two stages to find the calls
of mypy. Nothing is run.

For its lanes, `cardlane init` needs exact commands. `jobs` lists the jobs of `workflows`, with `operators` for their
expressions, and those of `other_systems`: `gitlab`, `buildkite` and `jenkins`. The first two share `pipeline_values`.
All give the jobs in the form of `job_model`. `tracing` follows the tokens of `shell_lexer`.
"""
