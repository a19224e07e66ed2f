"""What `SafeFixer` keeps ruff from doing, with the real ruff."""

import dataclasses

import pytest

from cardlane.config import load_project
from cardlane.errors import HostError
from cardlane.quality.ruff.fixer import SafeFixer
from support.quality import notebook_with


@pytest.fixture
def fixer(repo):
    repo.write("ruff.toml", 'lint.select = ["E4", "F", "I", "PLR0402", "RUF100"]')
    return SafeFixer(load_project(repo.root))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import ops\nimport os, numpy\nfrom a import b\n", "import ops\n"),
        ("import os, ops.c as c\n", "import ops.c as c\n"),
        ("import ops.c as c\nimport z\nc.run()\n", "import z\nfrom ops import c\n\nc.run()\n"),
        ("import z  # why\r\nimport a\r\nimport os\r\n", "import a\r\nimport z  # why\r\n"),
        ("import ops\nimport ops\nimport os\nops.run()\n", "import ops\n\nops.run()\n"),
        ("def f():\n    import os; import \\\n ops\n", "def f():\n    import ops\n"),
        ("import torch_npu\nimport ops\nimport os\n", "import torch_npu\nimport ops\n"),
        ("import readline\nimport os\ntype A = int\n", "import readline\n\ntype A = int\n"),
        ("import os\n", ""),
    ],
)
def test_only_an_import_without_side_effects_is_deleted(fixer, source, expected):
    fixed = fixer.fix_and_format("a.py", source.encode())
    assert [line for line in fixed.decode().splitlines(True) if line.strip()] == [
        line for line in expected.splitlines(True) if line.strip()
    ]


def test_a_notebook_keeps_such_an_import(fixer):
    fixed = fixer.fix("a.ipynb", notebook_with("import ops").encode())
    (warning,) = fixer.find_left_imports("a.ipynb", fixed)
    assert "`ops` imported but unused; left" in warning.message


def test_format_names_what_it_left_and_lint_reports_it(repo, cardlane):
    repo.write("a.py", "import my_kernels\nimport os\nimport torch_npu\n")
    outcome = cardlane("format", "--", "--select=F").expect(0, "a.py:1: warning: F401 `my_kernels`", "# noqa: F401")
    assert outcome.last_line == "format: files were changed; 1 import left for you to decide"
    assert repo.read("a.py") == "import my_kernels\nimport torch_npu\n"
    cardlane("lint", "--", "--select=F").expect(1, "a.py:1: F401")


@pytest.mark.parametrize(
    ("method", "answer", "problem"),
    [
        ("formatted", "", "is empty"),
        ("fix", "", "is empty"),
        ("formatted", "x = 1", "has 1 statements in place of 2"),
        ("fix", "Found 1 error.", "is not Python"),
    ],
)
def test_an_answer_that_cannot_be_the_file_is_refused(repo, fixer, method, answer, problem):
    command = {"formatted": "format", "fix": "check"}[method]
    script = f'#!/bin/sh\n[ "$1" = {command} ] && exec printf "{answer}"\nexec "{fixer.ruff.program}" "$@"\n'
    fixer.ruff = dataclasses.replace(fixer.ruff, program=str(repo.program("odd-ruff", script)))
    with pytest.raises(HostError, match=problem):
        getattr(fixer, method)("a.py", b"x=1\ny=2\n")


def test_a_script_that_a_hook_takes_is_fixed_like_any_python_file(repo, cardlane):
    hooks = """
        repos:
        - repo: local
          hooks:
          - {id: ruff, name: ruff, entry: ruff check --select=F, language: system, types: [python]}
    """
    repo.write(".pre-commit-config.yaml", hooks)
    repo.write("tool", "#!/usr/bin/env python\nimport os\nimport ops\n").chmod(0o755)
    cardlane("format").expect(0, "tool:2: warning: F401 `ops`")
    assert repo.read("tool") == "#!/usr/bin/env python\nimport ops\n"
