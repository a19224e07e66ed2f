"""Call the `cardlane` command in the test's own process, which is much faster than starting a Python."""

import os
from pathlib import Path
from unittest import mock

from cardlane.cli import main
from support.workspace import Outcome


class InProcessCardlane:
    """Calls the `cardlane` command in the test's own process, with a workspace's folder and variables."""

    def __init__(self, workspace, capfd):
        self.workspace = workspace
        self.capfd = capfd

    def __call__(self, *args, cwd=None, **more_env):
        env = without_coverage(self.workspace.env) | more_env
        old_cwd = Path.cwd()
        self.capfd.readouterr()
        os.chdir(cwd or self.workspace.root)
        try:
            with mock.patch.dict(os.environ, env, clear=True):
                status = main([str(arg) for arg in args])
        except SystemExit as error:
            status = error.code
        finally:
            os.chdir(old_cwd)
        stdout, stderr = self.capfd.readouterr()
        return Outcome(status, stdout, stderr)


def without_coverage(env):
    """Drop the variables that make each child Python start the coverage that measures these tests."""
    return {name: value for name, value in env.items() if not name.startswith("COVERAGE_")}
