"""`lint` and `format`, with the real ruff."""

import pytest

from support.quality import block, notebook_with

CONFIG = """
    [tool.ruff]
    fix = true
    unsafe-fixes = true
    exclude = ["old"]
    lint.select = ["E", "F", "I", "UP", "RUF100"]
"""
UNTIDY = block("""
    import os
    x=1
""")


@pytest.fixture(autouse=True)
def _write_config(repo):
    repo.write("pyproject.toml", CONFIG)


def test_lint_reports_everything_and_changes_nothing(repo, cardlane):
    nine_good_lines = "x = 1\n" * 9
    repo.commit(files={"a.py": UNTIDY, "broken.py": "x = (\n", "late.py": nine_good_lines + "y=2\n"})

    outcome = cardlane("lint").expect(1, "a.py:1: F401", "broken.py:2: invalid-syntax", "late.py:10: format")

    assert outcome.last_line == "lint: ruff check failed (3); ruff format failed (3); cardlane check passed"
    assert repo.git("status", "--porcelain", "--ignored") == ""
    cardlane("lint", "late.py", GITHUB_ACTIONS="true").expect(1, "::error file=late.py,line=10,title=format::")


def test_format_applies_only_safe_fixes_until_nothing_changes(repo, cardlane):
    source = block("""
        from typing import List
        def f(x:List[int]):
          unused=g()
          return x
        def g(): pass
    """)
    expected_start = block("""
        def f(x: list[int]):
            unused = g()
    """)
    file = repo.write("a.py", source)
    file.chmod(0o755)

    cardlane("format").expect(0, "files were changed")

    assert repo.read("a.py").startswith(expected_start)
    assert file.stat().st_mode & 0o111
    cardlane("format").expect(0, "nothing to change")


@pytest.mark.parametrize("command", ["lint", "format"])
def test_an_excluded_file_is_skipped_even_if_it_is_named(repo, cardlane, command):
    repo.write("old/a.py", UNTIDY)
    cardlane(command, "a.py", cwd=repo.root / "old").expect(0)
    assert repo.read("old/a.py") == UNTIDY


@pytest.mark.parametrize("command", ["lint", "format"])
def test_a_wrong_argument_is_named(repo, cardlane, command):
    cardlane(command, "gone.py").expect(2, "gone.py doesn't exist")
    cardlane(command, "--since", "nope").expect(2, "no commit 'nope'")
    cardlane(command, "--", "--select=NOPE").expect(2, "ruff can't run", "NOPE")


@pytest.mark.parametrize("option", ["--silent", "--add-noqa", "--statistics", "--output-file=x", "-sq"])
def test_an_option_that_would_hide_findings_is_refused(repo, cardlane, option):
    repo.write("a.py", UNTIDY)
    cardlane("lint", "--", option).expect(2)
    assert repo.read("a.py") == UNTIDY


def test_since_takes_what_the_branch_changed_committed_or_not(repo, cardlane):
    repo.commit(files={"before.py": UNTIDY, "moved.py": UNTIDY + "# moved\n", "deleted.py": ""})
    repo.git("switch", "--quiet", "--create", "work")
    cardlane("lint", "--since", "main").expect(0, "no file for ruff has changed")
    cardlane("format", "--since", "main").expect(0, "no file for ruff has changed")

    repo.git("mv", "moved.py", "@ 中文.py")
    repo.git("rm", "--quiet", "deleted.py")
    repo.commit(files={"notes.txt": "x=1"})
    repo.write("-new.py", UNTIDY)
    outcome = cardlane("lint", "--since", "main").expect(1, "@ 中文.py:1", "-new.py:1")
    assert "before.py" not in outcome.text

    cardlane("format", "--since=main").expect(0)
    assert repo.read("before.py") == UNTIDY
    assert repo.read("-new.py") == "x = 1\n"
    assert repo.read("notes.txt") == "x=1"


def test_format_handles_encodings_and_line_endings(repo, cardlane):
    source = block("""
        import torch_npu
        import os
        x='中文'
    """)
    expected = block("""
        import torch_npu

        x = "中文"
    """)
    broken = block("""
        import torch_npu
        x = (
    """)
    files = {
        "bom.py": source.encode("utf-8-sig"),
        "crlf.py": source.replace("\n", "\r\n").encode(),
        "coding line.py": b"# -*- coding: utf-8 -*-\n" + source.encode(),
        "gbk.py": b"# coding: gbk\n" + source.encode("gbk"),
        "broken.py": broken,
    }
    repo.commit(files=files)

    cardlane("format").expect(1, "gbk.py:1: unusable-file stream did not contain valid UTF-8", "broken.py:3: unusable")

    assert repo.read("bom.py") == expected
    assert repo.read("crlf.py") == expected.replace("\n", "\r\n")
    assert repo.read("coding line.py") == expected
    assert repo.git("diff", "--name-only", "gbk.py", "broken.py") == ""


def test_the_projects_pin_is_what_runs_and_a_new_pin_takes_effect(repo, cardlane):
    notes = block("""
        ```python
        x=1
        ```
    """)
    repo.write("notes.md", notes)
    repo.write("requirements.txt", "ruff==0.14.0")
    cardlane("lint").expect(0)
    # Later releases format the code in Markdown.
    repo.write("requirements.txt", "ruff==0.17.8")
    cardlane("lint").expect(1, "notes.md:2: format")


FILES_WITH_PROTECTED_IMPORTS = {
    "unused.py": """
        import torch_npu
    """,
    "worker.py": """
        import torch_npu


        def worker():
            import torch_npu
    """,
    "transfer.py": """
        from torch_npu.contrib import transfer_to_npu
    """,
    "order.py": """
        import zlib

        import vllm_ascend.patch.worker  # first
        import abc

        print(zlib, abc)
    """,
    "late.py": """
        print()
        from vllm_ascend.patch import (  # noqa: E501
            b,
            a,
        )
    """,
    "src/vllm_ascend/plugin.py": """
        from .patch import platform
    """,
    "own.py": """
        import my.patches.moe
    """,
    "sorted.py": """
        import torch
        import torch_npu
        import vllm

        print(torch, vllm)
    """,
}


class TestProtectedImports:
    @pytest.mark.parametrize("pin", ["", "ruff==0.14.0"])
    def test_format_keeps_them_and_lint_agrees(self, repo, cardlane, pin):
        repo.configure("lint", protected_imports=["my.patch*"])
        repo.write("requirements.txt", pin)
        for name, source in FILES_WITH_PROTECTED_IMPORTS.items():
            repo.write(name, block(source))
        cardlane("lint").expect(0)
        cardlane("format").expect(0, "nothing to change")

    def test_the_imports_around_one_are_still_fixed(self, repo, cardlane):
        source = block(r"""
            import sys, os
            import json
            from torch_npu import \
              npu  # why
            import re
            import abc
            print(os, sys, re, abc)
        """)
        repo.write("a.py", source)
        cardlane("lint").expect(1, "a.py:2: F401 `json`", "a.py:5: I001")

        cardlane("format").expect(0)

        imports = [line for line in repo.read("a.py").splitlines() if "import" in line]
        assert imports == ["import os", "import sys", "from torch_npu import npu  # why", "import abc", "import re"]
        cardlane("lint").expect(0)

    def test_sorting_that_crosses_none_is_as_without_cardlane(self, repo, cardlane):
        source = block("""
            import torch
            import os
            import torch_npu
            print(os, torch)
        """)
        repo.write("a.py", source)
        cardlane("lint").expect(1, "ruff check failed (1)")

        cardlane("format").expect(0)

        assert repo.read("a.py") == block("""
            import os

            import torch
            import torch_npu

            print(os, torch)
        """)

    def test_one_that_shares_its_line_with_a_string(self, repo, cardlane):
        repo.write("a.py", 'import torch_npu; import os; x = "#"\n')
        cardlane("format").expect(0)
        assert repo.read("a.py") == block("""
            import torch_npu

            x = "#"
        """)

    @pytest.mark.parametrize("rules", ["E,F", "E,F,I"])
    def test_one_that_shares_its_statement(self, repo, cardlane, rules):
        source = block("""
            import torch_npu, torch
            print(torch)
        """)
        repo.write("a.py", source)
        cardlane("format", "--", "--select", rules).expect(0)
        cardlane("lint", "--", "--select", rules).expect(0)
        assert "import torch_npu, torch" in repo.read("a.py")

    def test_a_notebook_keeps_them_too(self, repo, cardlane):
        repo.write("a.ipynb", notebook_with("import torch_npu"))
        cardlane("format").expect(0)
        cardlane("lint").expect(0)
        assert "import torch_npu" in repo.read("a.ipynb")
