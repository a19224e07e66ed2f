"""cardlane's reading of exclude lists, compared with what the real ruff excludes."""

import functools
import json
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cardlane.batches.excludes import ExcludeList
from cardlane.config import Project
from cardlane.quality.ruff.client import find_ruff

FILES = ["top.py", "t/top.py", "t/a/x.py", "t/a/y_pb2.py", "t/a/deep/z.py", "t/b/x.py", "t/b/[1] {2}.py", "u/t/x.py"]
ENTRIES = [
    "t",
    "t/",
    "./t",
    "t/**",
    "t/*",
    "t/*.py",
    "**/x.py",
    "*_pb2.py",
    "top.py",
    "t/{a,b}/x.py",
    "t/**/z.py",
    "t/?",
]


@pytest.fixture(scope="module")
def excluded_by_ruff(tmp_path_factory):
    root = tmp_path_factory.mktemp("tree").resolve()
    for file in FILES:
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        (root / file).touch()
    ruff = find_ruff(Project(root))

    @functools.cache
    def ask_ruff(*entries):
        command = [ruff, "check", "--show-files", "--isolated", "--no-cache", f"--config=exclude={json.dumps(entries)}"]
        process = subprocess.run(command, cwd=root, capture_output=True, text=True, check=True)
        checked_files = {Path(line).relative_to(root).as_posix() for line in process.stdout.splitlines()}
        return set(FILES) - checked_files

    return ask_ruff


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(entries=st.lists(st.sampled_from(ENTRIES), min_size=1, max_size=3), converted=st.sets(st.sampled_from(FILES)))
def test_ruff_itself_excludes_exactly_what_is_left(excluded_by_ruff, entries, converted):
    exclude_list = ExcludeList(("exclude",), entries)
    excluded = {file for file in FILES if exclude_list.excludes(file)}
    assert excluded == excluded_by_ruff(*entries)

    new_entries = exclude_list.replace(exclude_list.find_replacements(FILES, converted))

    assert excluded_by_ruff(*new_entries) == excluded - converted
