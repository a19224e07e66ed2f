"""Find, build and query Python environments.

`discovery` finds the target Python, and `activation` puts a Python on a process's PATH. `probe` asks a Python a
question, and `coverage` and `dist_info` lend it a package without an install. `requirements` and `pins` read which
versions a project wants, and `cached_env` builds an environment with them.

The quality commands, the backends, the runner and `doctor` use this package. Hooks and nox sessions import its modules
as they start, so this file imports none of them.
"""
