"""Lint, format, type checks and unit tests, with the project's own versions of the tools.

`lint`, `format`, `typecheck` and `unit` each do the work of one command, and the modules in `cli` call them.
`ruff` wraps ruff for the first two, and for `batches`. The tools and their versions come from `pythons`, and `lint`
also runs `checks`. `formatters` finds out whether a project formats with another tool, from `tool_calls` and
`tool_settings`.

- `arguments` reads a tool's command line, `path_arguments` finds the paths in it, and `paths` chooses the files.
- `other_hooks` runs the project's other hooks in a `checkout_copy`. `hook_files` chooses the files for a hook.
- `tool_python` chooses the Python for mypy or pytest, and `tool_process` runs the tool.
- `typecheck` reads the project's settings with `mypy_config` and `mypy_hooks`.
- `unit_list` chooses unit tests from a list, `unit_coverage` reports on them, and `unit_run_folder` stores the result.
- `parallel` works on many files at once.

This file imports nothing, because the pre-commit hooks load it and must start fast.
"""
