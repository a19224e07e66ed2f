"""Load the runner's plugins into any pytest beneath a job's command, as under torchrun, make or a shell script.

pytest finds this module through an entry point on `PYTHONPATH`. A script may start any Python and any pytest, so this
module must load in all of them. One that is too old for the plugins is judged by the command's exit status alone.
"""

import sys

import pytest

OLDEST_PYTHON = (3, 10)
OLDEST_PYTEST = 8

pytest_plugins = []
if sys.version_info >= OLDEST_PYTHON and int(pytest.__version__.split(".")[0]) >= OLDEST_PYTEST:
    pytest_plugins = ["cardlane.testing.plugin", "cardlane.agent.pytest_plugin"]
