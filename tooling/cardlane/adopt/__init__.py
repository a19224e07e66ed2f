"""Get a project and a host ready for cardlane.

`init` adds the config, the noxfile and the hooks to a project. `doctor` examines the host and the target Pythons.
Only `cli` imports this package. It uses `checks` to read the project, and `backends` and `devices` to read the host.
"""
