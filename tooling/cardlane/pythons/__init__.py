"""Find, build and query Python environments.

`discovery` finds the target Python, and `activation` puts a Python on a process's PATH. `probe` asks a Python a
question, and `coverage` and `dist_info` lend it a package without an install. `pins` chooses the versions that a
project wants, and `cached_env` builds an environment with them. `build_step` shows the progress of that. `pins` asks
`lock_files` and `requirements`, which reads each kind of file with `manifests`, `version_syntax`, `requirements_file`
or `hook_config`.

The quality commands, the backends, the runner and `doctor` use this package. Hooks and nox sessions import its modules
as they start, so this file imports none of them.
"""
