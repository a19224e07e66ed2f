"""A failed import that a library only logs is not what a test failed of."""

import pytest

from cardlane.results.diagnosis import diagnose

TRACEBACK = """\
{prefix}Traceback (most recent call last):
{prefix}  File "{file}", line 4, in {function}
{prefix}    load()
{prefix}ModuleNotFoundError: No module named 'codec'
INFO 12-29 22:48:36 [engine.py:9] started
AssertionError: the tokens differ
"""
LIBRARY = "/env/lib/python3.11/site-packages/engine/imports.py"


@pytest.mark.parametrize(
    ("prefix", "file", "function", "is_shown"),
    [
        ("", LIBRARY, "has_module", False),
        ("(Worker pid=7) ", LIBRARY, "has_module", False),
        ("(Worker pid=7) ERROR ", LIBRARY, "worker_main", True),
        ("", LIBRARY, "<module>", True),
        ("", "/usr/lib/python3.11/multiprocessing/process.py", "_bootstrap", True),
    ],
)
def test_only_an_import_that_ended_something_is_shown(prefix, file, function, is_shown):
    evidence = diagnose(TRACEBACK.format(prefix=prefix, file=file, function=function)).evidence
    assert ("codec" in evidence) is is_shown
