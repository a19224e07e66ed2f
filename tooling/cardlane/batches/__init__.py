"""Move a project to ruff in batches. Its ruff exclude lists are the only record of what is left.

`plan`, `apply`, `verify` and `rebase` each do the work of one `cardlane batch` command, and the modules in `cli` call
them. All run ruff through `quality.ruff`, and read commits through `git`. Their parts are:

- `excludes` reads the exclude lists, and `config_edit` rewrites them. `conversion` converts excluded files in memory.
- For `plan`, `line_count` measures a change, and `first_steps` says how to start the move to ruff.
- For `apply`, `commits` writes the commits. For `verify`, `syntax_diff` compares two versions of a file.
- For `rebase`, `commit_converter` copies each commit, and `rebase_undo` puts the checkout back after a failure.
- `owners` keeps the owners and modes of the files that git replaces.
"""
