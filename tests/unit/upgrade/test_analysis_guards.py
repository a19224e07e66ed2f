"""Code that runs with only some versions."""

import textwrap

import pytest

from support.upgrading import Upgrade

HEAD = """
import importlib.metadata, inspect
from packaging.version import Version, parse
import up
from up import core
OLD = "1.0"
def up_version_is(version): ...
def is_up_version_below(limit):
    return Version(up.__version__) < Version(limit)
IS_OLD = up_version_is(OLD)
try:
    from up.core import old_only
    HAS_OLD = True
except ImportError:
    HAS_OLD = False
"""
TRUE_FOR_OLD = [
    'up_version_is("1.0")',
    'up_version_is("1.0.0") or up_version_is("0.9")',
    'not up_version_is("2.0")',
    "IS_OLD",
    "HAS_OLD",
    'up.__version__ == "1.0"',
    'up.__version__ in ("0.9", "1.0")',
    'up.__version__.startswith("1.")',
    'Version("0.5") <= parse(importlib.metadata.version("up")) < Version("1.5")',
    "up.__version_tuple__ < (1, 5)",
    'is_up_version_below("2")',
    'hasattr(core, "old_only")',
]
UNDECIDED = [
    'int(up.__version__.split(".")[0]) < 2',
    '"a" in inspect.signature(core.run).parameters',
    "up_version_is(read_setting())",
]


def make(folder, code):
    old = "def old_only(): ...\ndef gone(): ...\ndef run(a): ..."
    new = "def new_only(): ...\ndef run(): ..."
    return Upgrade(folder, old=old, new=new, project=HEAD + textwrap.dedent(code))


@pytest.mark.parametrize("guard", TRUE_FOR_OLD)
def test_a_guard_decides_which_branch_is_judged(tmp_path, guard):
    upgrade = make(
        tmp_path,
        f"""
        def use():
            if {guard}:
                core.gone()
            else:
                core.new_only()
                core.gone()  # error: missing-attribute
            core.gone() if {guard} else core.new_only()
            ({guard}) and core.gone()
            if not ({guard}):
                return
            core.gone()
        """,
    )
    upgrade.check()
    upgrade.check_versions("1.0", "2.0")


@pytest.mark.parametrize("guard", UNDECIDED)
def test_nothing_is_said_behind_a_guard_that_cannot_be_worked_out(tmp_path, guard):
    make(
        tmp_path,
        f"""
        def use():
            core.gone()  # error: missing-attribute
            if {guard}:
                return core.gone()
            core.new_only()
        """,
    ).check_versions("1.0", "2.0")


def test_a_condition_on_something_else_hides_nothing(tmp_path):
    make(
        tmp_path,
        """
        def torch_version_is(version): ...
        if torch_version_is("1.0") or IS_OLD:
            core.gone()  # error: missing-attribute
        """,
    ).check()


def test_a_flag_that_a_guard_sets_is_a_guard(tmp_path):
    make(
        tmp_path,
        """
        def use():
            is_old = False
            if IS_OLD:
                is_old = True
            if is_old:
                core.gone()
        class Runner:
            def __init__(self):
                self.is_old = up_version_is("1.0")
            def step(self):
                if self.is_old:
                    core.gone()
        """,
    ).check()


def test_handled_errors(tmp_path):
    make(
        tmp_path,
        """
        from typing import TYPE_CHECKING
        try:
            from up.core import gone as run
        except ImportError:
            from up.core import new_only as run
        run()
        try:
            core.gone()
        except AttributeError:
            pass
        try:
            core.gone()  # warning: missing-attribute
        except Exception:
            pass
        try:
            from up.core import gone  # error: missing-import
        except ImportError:
            raise RuntimeError("install up")
        if TYPE_CHECKING:
            from up.core import gone  # warning: missing-import
        """,
    ).check()


def test_what_only_skipped_code_needs_is_skipped_too(tmp_path):
    make(
        tmp_path,
        """
        def _helper():
            core.gone()
        def old_patch():
            _helper()
        def shared():
            core.gone()  # error: missing-attribute
        if IS_OLD:
            import plugin.old.patches
            import plugin.always
            core.run = old_patch
            shared()
        shared()
        import plugin.always
        # file: plugin/old/patches.py
        from up.core import gone
        from . import more
        import plugin.entry_point
        # file: plugin/old/more.py
        from up.core import gone
        # file: plugin/always.py
        from up.core import gone  # error: missing-import
        # file: plugin/entry_point.py
        from up.core import gone  # error: missing-import
        """,
    ).check()


def test_a_skipped_test_is_not_judged(tmp_path):
    make(
        tmp_path,
        """
        # file: tests/test_it.py
        import pytest
        from up import core
        @pytest.mark.skipif(not up_version_is("1.0"), reason="")
        def test_old():
            core.gone()
        def test_all():
            core.gone()  # error: missing-attribute
        """,
    ).check()
