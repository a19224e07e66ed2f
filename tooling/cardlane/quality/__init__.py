"""Lint, format, type checks and unit tests, with the project's own versions of the tools.

`lint`, `format`, `typecheck` and `unit` each do the work of one command, and the modules in `cli` call them.
`ruff` wraps ruff for the first two, and for `batches`. The tools and their versions come from `pythons`, and `lint`
also runs `checks`. `formatters` finds out whether a project formats with another tool, from `tool_calls` and
`tool_settings`.

This file imports nothing, because the pre-commit hooks load it and must start fast.
"""
