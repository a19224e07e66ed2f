"""`lint` and `format`, with the real ruff."""

import json
import sys
import textwrap

import pytest

CONFIG = (
    '[tool.ruff]\nfix = true\nunsafe-fixes = true\nexclude = ["old"]\nlint.select = ["E", "F", "I", "UP", "RUF100"]\n'
)
UNTIDY = "import os\nx=1\n"


@pytest.fixture(autouse=True)
def _configured(repo):
    repo.write("pyproject.toml", CONFIG)


def test_lint_reports_everything_and_changes_nothing(repo):
    repo.commit(files={"a.py": UNTIDY, "broken.py": "x = (\n", "late.py": "x = 1\n" * 9 + "y=2\n"})
    outcome = repo.cardlane("lint").expect(1, "a.py:1: F401", "broken.py:2: invalid-syntax", "late.py:10: format")
    assert outcome.last_line == "lint: ruff check failed (3); ruff format failed (3); cardlane check passed"
    assert repo.git("status", "--porcelain", "--ignored") == ""
    repo.cardlane("lint", "late.py", GITHUB_ACTIONS="true").expect(1, "::error file=late.py,line=10,title=format::")


def test_format_settles_with_safe_fixes_alone(repo):
    repo.write("a.py", "from typing import List\ndef f(x:List[int]):\n  unused=g()\n  return x\ndef g(): pass").chmod(
        0o755
    )
    repo.cardlane("format").expect(0, "files were changed")
    assert repo.read("a.py").startswith("def f(x: list[int]):\n    unused = g()\n")
    assert (repo.root / "a.py").stat().st_mode & 0o111
    repo.cardlane("format").expect(0, "nothing to change")


@pytest.mark.parametrize("command", ["lint", "format"])
def test_excludes_hold_for_named_files_and_mistakes_are_named(repo, command):
    repo.write("old/a.py", UNTIDY)
    repo.cardlane(command, "a.py", cwd=repo.root / "old").expect(0)
    assert repo.read("old/a.py") == UNTIDY
    repo.cardlane(command, "gone.py").expect(2, "gone.py doesn't exist")
    repo.cardlane(command, "--since", "nope").expect(2, "no commit 'nope'")
    repo.cardlane(command, "--", "--select=NOPE").expect(2, "ruff can't run", "NOPE")


def test_since_takes_what_the_branch_changed_committed_or_not(repo):
    repo.commit(files={"before.py": UNTIDY, "moved.py": UNTIDY + "# moved\n", "deleted.py": ""})
    repo.git("switch", "--quiet", "--create", "work")
    repo.cardlane("lint", "--since", "main").expect(0, "no file for ruff has changed")
    repo.cardlane("format", "--since", "main").expect(0, "no file for ruff has changed")
    repo.git("mv", "moved.py", "@ 中文.py")
    repo.git("rm", "--quiet", "deleted.py")
    repo.commit(files={"notes.txt": "x=1"})
    repo.write("-new.py", UNTIDY)
    assert "before.py" not in repo.cardlane("lint", "--since", "main").expect(1, "@ 中文.py:1", "-new.py:1").text
    repo.cardlane("format", "--since=main").expect(0)
    assert [repo.read(name) for name in ("before.py", "-new.py", "notes.txt")] == [UNTIDY, "x = 1\n", "x=1"]


def test_files_as_people_save_them(repo):
    protected = "import torch_npu\nimport os\nx='中文'\n"
    files = {
        "bom.py": b"\xef\xbb\xbf" + protected.encode(),
        "crlf.py": protected.replace("\n", "\r\n").encode(),
        "coding line.py": b"# -*- coding: utf-8 -*-\n" + protected.encode(),
        "gbk.py": b"# coding: gbk\n" + protected.encode("gbk"),
        "broken.py": b"import torch_npu\nx = (\n",
    }
    repo.commit(files=files)
    repo.cardlane("format").expect(
        1, "gbk.py:1: unusable-file stream did not contain valid UTF-8", "broken.py:3: unusable"
    )
    tidy = 'import torch_npu\n\nx = "中文"\n'
    assert [repo.read(name) for name in list(files)[:3]] == [tidy, tidy.replace("\n", "\r\n"), tidy]
    assert repo.git("diff", "--name-only", "gbk.py", "broken.py") == ""


KEPT = {
    "unused.py": "import torch_npu\n",
    "worker.py": "import torch_npu\n\n\ndef worker():\n    import torch_npu\n",
    "transfer.py": "from torch_npu.contrib import transfer_to_npu\n",
    "order.py": "import zlib\n\nimport vllm_ascend.patch.worker  # first\nimport abc\n\nprint(zlib, abc)\n",
    "late.py": "print()\nfrom vllm_ascend.patch import (  # noqa: E501\n    b,\n    a,\n)\n",
    "src/vllm_ascend/plugin.py": "from .patch import platform\n",
    "own.py": "import my.patches.moe\n",
    "sorted.py": "import torch\nimport torch_npu\nimport vllm\n\nprint(torch, vllm)\n",
}


@pytest.mark.parametrize("pin", ["", "ruff==0.14.0"])
def test_protected_imports_stay_and_lint_agrees(repo, pin):
    repo.configure("lint", protected_imports=["my.patch*"])
    repo.commit(files={**KEPT, "requirements.txt": pin})
    repo.cardlane("lint").expect(0)
    repo.cardlane("format").expect(0, "nothing to change")


def test_imports_around_a_protected_one_are_still_tidied(repo):
    imports = "import sys, os\nimport json\nfrom torch_npu import \\\n  npu  # why\nimport re\nimport abc\n"
    repo.write("a.py", imports + "print(os, sys, re, abc)\n")
    repo.cardlane("lint").expect(1, "a.py:2: F401 `json`", "a.py:5: I001")
    repo.cardlane("format").expect(0)
    imports = [line for line in repo.read("a.py").splitlines() if "import" in line]
    assert imports == ["import os", "import sys", "from torch_npu import npu  # why", "import abc", "import re"]
    repo.cardlane("lint").expect(0)


def test_sorting_that_passes_no_protected_import_is_plain_ruffs(repo):
    repo.write("a.py", "import torch\nimport os\nimport torch_npu\nprint(os, torch)\n")
    repo.cardlane("lint").expect(1, "ruff check failed (1)")
    repo.cardlane("format").expect(0)
    assert repo.read("a.py") == "import os\n\nimport torch\nimport torch_npu\n\nprint(os, torch)\n"


def test_one_that_shares_its_line_with_a_string(repo):
    repo.write("a.py", 'import torch_npu; import os; x = "#"\n')
    repo.cardlane("format").expect(0)
    assert repo.read("a.py") == 'import torch_npu\n\nx = "#"\n'


@pytest.mark.parametrize("rules", ["E,F", "E,F,I"])
def test_one_that_shares_its_statement(repo, rules):
    repo.write("a.py", "import torch_npu, torch\nprint(torch)\n")
    repo.cardlane("format", "--", "--select", rules).expect(0)
    repo.cardlane("lint", "--", "--select", rules).expect(0)
    assert "import torch_npu, torch" in repo.read("a.py")


@pytest.mark.parametrize("option", ["--silent", "--add-noqa", "--statistics", "--output-file=x", "-sq"])
def test_an_option_that_would_hide_findings_is_refused(repo, option):
    repo.write("a.py", UNTIDY)
    repo.cardlane("lint", "--", option).expect(2)
    assert repo.read("a.py") == UNTIDY


def test_a_notebook_keeps_them_too(repo):
    cell = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None, "source": ["import torch_npu"]}
    repo.write("a.ipynb", json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 4}))
    repo.cardlane("format").expect(0)
    repo.cardlane("lint").expect(0)
    assert "import torch_npu" in repo.read("a.ipynb")


def test_the_projects_pin_is_what_runs_and_a_new_pin_takes_effect(repo):
    repo.write("notes.md", "```python\nx=1\n```\n")
    repo.write("requirements.txt", "ruff==0.14.0")
    repo.cardlane("lint").expect(0)
    # Later releases format the code in Markdown.
    repo.write("requirements.txt", "ruff==0.17.8")
    repo.cardlane("lint").expect(1, "notes.md:2: format")


def test_other_hooks_are_named_or_run_without_changing_a_file(repo):
    hooks = f"""
        repos:
        - repo: local
          hooks:
          - {{id: ruff-format, name: ruff, entry: "false", language: system}}
          - {{id: stamp, name: stamp, entry: '"{sys.executable}" stamp.py', language: system, files: txt$}}
    """
    stamp = 'import sys\n\nopen(sys.argv[1], "a").write("stamped")\n'
    repo.commit(files={".pre-commit-config.yaml": textwrap.dedent(hooks), "stamp.py": stamp, "a.txt": "text"})
    repo.env["PRE_COMMIT_HOME"] = str(repo.bin / "pre-commit")
    repo.cardlane("lint").expect(0, "did not run 1 other pre-commit hooks")
    repo.configure("lint", pre_commit=True)
    repo.cardlane("lint").expect(1, "+textstamped", "cardlane check passed; pre-commit failed")
    assert repo.read("a.txt") == "text"
    repo.cardlane("lint", "stamp.py").expect(0, "pre-commit passed")
