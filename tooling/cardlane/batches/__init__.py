"""Move a project to ruff in batches. Its ruff exclude lists are the only record of what is left.

`plan`, `apply`, `verify` and `rebase` each do the work of one `cardlane batch` command, and the modules in `cli` call
them. The other modules are their parts. All run ruff through `quality.ruff`, and read commits through `git`.
"""
