"""Run the project's ruff without letting it delete or move a protected import.

`client` runs ruff, with the settings that `hooks` and `hook_calls` read and the options that `options` combines.
`answers` checks what ruff returns. `protected_imports` and `side_effect_imports` find the imports to keep, and `noqa`
writes the comments that make ruff keep them. `fixer` puts these together, for `lint`, `format` and `batches`.
`scope` decides which of ruff's commands run in a project that has another formatter.
"""
