"""The runner's private code inside a job's processes. It runs on the target Python, and imports nothing of the runner.

- `sitecustomize` runs at the start of every Python process of a job. It guards the lease and starts coverage.
- `measuring` runs coverage.py, with `coverage_notes` for what that can't see and `save_before_kill` for
  processes that are killed.
- `pytest_plugin` runs in the job's pytest. With `job_filter` and `job_files` it picks the job's tests. With `reporter`,
  `process_facts` and `channel` it tells the runner about each test.
- `card_skips` notices a test that skips for want of cards, with `skip_origins`, `skip_conditions` and `skip_causes`.
  `card_words` has what it shares with the plan.
- `command_plugin` loads that plugin into each pytest beneath a lane's command, and `command_session` keeps them apart.
- `debugger` lets pdb use the runner's terminal, and `debugger_protocol` has what it shares with the runner.
- `job_spec` and `protocol` have what the runner and that plugin share.
- `unit_pytest` runs pytest for `nox -s unit`.

Tests don't import this package. The helpers that they may use are in `cardlane.testing`.
"""
