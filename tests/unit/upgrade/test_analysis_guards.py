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
    old_only = None
def has_old():
    try:
        from up.core import old_only
    except ImportError:
        return False
    return True
def find_old():
    try:
        from up.core import old_only
    except ImportError:
        return None
    return old_only
def is_below(*, limit) -> bool:
    installed = parse(up.__version__)
    if installed >= parse(limit):
        return False
    return True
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
    "old_only",
    "old_only is not None",
    'getattr(core, "old_only", None) is not None',
    'not getattr(core, "new_only", None)',
    "has_old()",
    'is_below(limit="1.5")',
    'importlib.metadata.distribution("up").version == "1.0"',
]
UNDECIDED = [
    'int(up.__version__.split(".")[0]) < 2',
    '"a" in inspect.signature(core.run).parameters',
    "up_version_is(read_setting())",
    'tuple(int(part) for part in up.__version__.split(".")) < (2,)',
    'SpecifierSet("<2").contains(up.__version__)',
    "parse(up.__version__).major < 2",
    'accelerate.is_up_version("<", "2")',
    'accelerate.compare_versions("up", "<", "2")',
    '"gone" in dir(core)',
    '"gone" in core.__dict__',
    '"gone" in core.__all__',
    '"gone" in vars(core)',
    '"a" in core.run.__code__.co_varnames',
    '"a" in inspect.getfullargspec(core.run).args',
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
        def _helper():
            core.gone()
        if {guard}:
            import plugin.old
            _helper()
        # file: plugin/old.py
        from up.core import gone
        """,
    ).check_versions("1.0", "2.0")


@pytest.mark.parametrize("guard", [*TRUE_FOR_OLD, *UNDECIDED, "find_old() is not None"])
def test_a_helper_that_returns_a_guard_is_a_guard(tmp_path, guard):
    make(
        tmp_path,
        f"""
        def is_supported():
            answer = {guard}
            return answer
        def use():
            core.gone()  # error: missing-attribute
            if is_supported():
                core.gone()
        """,
    ).check()


@pytest.mark.parametrize(
    "guard",
    [
        "try:\n    from up.core import old_only\nexcept ImportError:\n    return",
        "try:\n    from up.core import new_only\n    return new_only()\nexcept ImportError:\n    pass",
        "try:\n    return core.new_only()\nexcept AttributeError:\n    pass",
        'major, minor = map(int, up.__version__.split("."))\nif major > 1:\n    return',
        "match up.__version_tuple__:\n    case (1, _):\n        core.gone()\nreturn",
        "assert IS_OLD",
    ],
)
def test_a_guard_may_keep_the_rest_of_a_function_from_running(tmp_path, guard):
    body = textwrap.indent(f"core.gone()  # error: missing-attribute\n{guard}\ncore.gone()\n", "    ")
    make(tmp_path, f"def use():\n{body}").check()


def test_a_handler_for_another_error_ends_nothing(tmp_path):
    make(
        tmp_path,
        """
        def use():
            try:
                from up.core import old_only
            except ImportError:
                pass
            except OSError:
                return
            core.gone()  # error: missing-attribute
        """,
    ).check()


def test_a_function_that_has_a_guard_and_gives_an_object_is_no_guard(tmp_path):
    make(
        tmp_path,
        """
        def read_option(config):
            if up_version_is("1.0"):
                return False
            return config.option
        if read_option(config):
            core.gone()  # error: missing-attribute
        """,
    ).check_versions("2.0")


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
            importlib.import_module("plugin.by_name")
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
        # file: plugin/by_name.py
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
