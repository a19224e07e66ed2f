"""Run the project's ruff without letting it delete or move a protected import.

`client` runs ruff and reads its output, with the settings that `hooks` reads and the options that `options` combines.
`protected_imports` finds the imports to keep, and `noqa` writes the comments
that make ruff keep them. `fixer` puts the three together, for `lint`, `format` and `batches`.
"""
