"""What a comparison of two versions of a Python file finds."""

import textwrap

import pytest

from cardlane.impact.module_change import ModuleChange, compare_modules

SOURCE = textwrap.dedent(
    '''
    """A module."""
    import os
    from typing import TYPE_CHECKING

    import torch
    import pkg.patches

    LIMIT = 4
    TABLE = {"a": LIMIT}

    if TYPE_CHECKING:
        from vllm import LLM

    def load(path, dtype=torch.float16):
        """Load it."""
        def inner():
            return 1
        return os.fspath(path)  # a comment

    @triton.jit
    def kernel(x):
        return x

    class Engine(Base):
        size = 2

        def step(self, count):
            return count + 1

    register(Engine)
    '''
)


def compare(old, new):
    assert SOURCE.count(old) == 1
    return compare_modules(SOURCE.encode(), SOURCE.replace(old, new).encode(), "pkg.mod", "pkg/mod.py")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("a comment", "another"),
        ("Load it.", "Read it."),
        ('"""A module."""', ""),
        ("size = 2", '"""Now with a docstring."""\n    size = (\n        2\n    )'),
        ('{"a": LIMIT}', "{'a': LIMIT,}"),
        ("from vllm import LLM", "from vllm import LLM, SamplingParams"),
    ],
)
def test_comments_docstrings_layout_and_imports_for_types_change_nothing(old, new):
    assert compare(old, new).is_empty


@pytest.mark.parametrize("saved", [b"\xef\xbb\xbf" + SOURCE.encode(), SOURCE.replace("\n", "\r\n").encode()])
def test_the_way_that_a_file_is_saved_changes_nothing(saved):
    assert compare_modules(SOURCE.encode(), saved, "pkg.mod", "pkg/mod.py").is_empty


@pytest.mark.parametrize(
    ("old", "new", "change"),
    [
        ("return 1", "return 2", ModuleChange(functions={"load"})),
        ("count + 1", "count - 1", ModuleChange(functions={"Engine.step"})),
        ("LIMIT = 4", "LIMIT = 4 * 1024", ModuleChange(names={"LIMIT"})),
        ("LIMIT = 4", "LIMIT = 4\nOTHER: int = LIMIT", ModuleChange(names={"OTHER"})),
        ('TABLE = {"a": LIMIT}', "", ModuleChange(names={"TABLE"}, removed_names={"TABLE"})),
        ("count):", "count, more=None):", ModuleChange(functions={"Engine.step"}, signatures={"Engine.step"})),
        ("return count", "yield count", ModuleChange(functions={"Engine.step"}, signatures={"Engine.step"})),
        ("load(path,", "load(path, /,", ModuleChange(functions={"load"}, signatures={"load"}, names={"load"})),
    ],
)
def test_a_narrow_change_names_what_a_job_must_use(old, new, change):
    assert compare(old, new) == change


@pytest.mark.parametrize(
    ("old", "new", "subject"),
    [
        ("size = 2", "size = 3", "the class Engine"),
        ("(Base)", "(Other)", "the class Engine"),
        ("size = 2", "size = 2\n    def reset(self): pass", "the class Engine"),
        ("    def step", "    @property\n    def step", "the class Engine"),
        ("return x", "return -x", "the compiled function kernel"),
        ("register(Engine)", "", "code that runs at import"),
        ("def load", "@register\ndef load", "code that runs at import"),
        ("LIMIT = 4", "LIMIT = compute()", "code that runs at import"),
        ("LIMIT = 4", "LIMIT = 4 / 0", "code that runs at import"),
        ("LIMIT = 4", "LIMIT = TYPO", "a new use of TYPO"),
        ("LIMIT = 4", "", "a new use of LIMIT"),
        ("torch.float16", "torch.float17", "a new use of torch.float17"),
        ("count):", "count: LLM):", "a new use of LLM"),
        ("count):", 'count: "LLM" | None):', "the class Engine"),
        ("import torch\nimport pkg.patches", "import pkg.patches\nimport torch", "order"),
        ("LIMIT = 4", "LIMIT = 4\npytest_plugins = ['a']", "the value of pytest_plugins"),
        ("return 1", "return (", "can't read"),
        ("return 1", "await x", "can't read"),
        ("return 1", "return " + "1+" * 50_000 + "1", "can't read"),
    ],
    ids=lambda text: text[:30],
)
def test_a_change_whose_effect_is_unknown_is_for_every_importer(old, new, subject):
    assert subject in compare(old, new).for_every_importer


def test_imports_that_come_and_go_are_named_absolutely():
    change = compare("import pkg.patches", "from .. import other")
    assert "pkg.patches" in change.removed_imports
    change = compare("import pkg.patches", "from .sub import helper")
    assert change.added_imports == {"pkg.sub", "pkg.sub.helper"}


def test_a_name_that_moves_behind_its_reader_has_changed():
    old = b"A = 1\nB = A\nA = 2\n"
    new = b"A = 1\nA = 2\nB = A\n"
    assert compare_modules(old, new, "mod", "mod.py").names == {"B"}


@pytest.mark.parametrize(
    "block",
    [
        "if FAST:\n    pass\nelse:\n    {}",
        "try:\n    import fast\nexcept ImportError:\n    {}",
        "try:\n    import fast\nfinally:\n    {}",
        "with patched():\n    {}",
        "match CHIP:\n    case 'a3':\n        {}",
    ],
)
def test_a_function_in_any_kind_of_block_is_compared_by_itself(block):
    old = block.format("def size(): return 1").encode()
    new = block.format("def size(): return 2").encode()
    assert compare_modules(old, new, "mod", "mod.py") == ModuleChange(functions={"size"})
