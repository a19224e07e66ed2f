"""A small project that is partly on ruff's exclude list, for the tests of `batch plan`, `apply` and `verify`."""

import json

from cardlane.config import load_project
from cardlane.quality.ruff.client import find_ruff

CONFIG = """\
[tool.ruff]
exclude = [
    # To do
    "old/**",  # all of it
    "vendor",
]
lint.select = ["E", "F", "I", "UP"]
"""
WORKER = """\
import zlib
import vllm_ascend.patch.worker
import abc, os
from typing import List
def worker(sizes:List[int]):
    import torch_npu
    with abc.lock:
        zlib.step( sizes, 1 )
        zlib.finish()
"""
FILES = {
    "pyproject.toml": CONFIG,
    "old/a/worker.py": WORKER,
    "old/a/空 格.py": "\ufeffx='中文'\r\ny=undefined\r\n",
    "old/b/deep/one.py": "x=1\n",
    "old/b/two.py": "x=2\n",
    "old/top.py": "x = 3\n",
    "vendor/lib.py": "x=4\n",
    "run.sh": "true\n",
}


def verify(cardlane, revision, status):
    """Run `batch verify`, expect its exit status, and return its findings."""
    outcome = cardlane("batch", "verify", revision, "--format", "json").expect(status)
    return json.loads(outcome.stdout)


def run_plain_ruff(repo, *options):
    """Run `ruff check` without cardlane, and expect it to pass."""
    ruff = find_ruff(load_project(repo.root))
    repo.cardlane("check", "--no-cache", *options, command=[ruff]).expect(0)
