"""Scratch copies of a vllm-ascend clone, for the benchmarks to work in. The clone itself is only read."""

import contextlib
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

CARDLANE = (sys.executable, "-m", "cardlane")


@dataclass(frozen=True)
class Copy:
    folder: Path

    def attempt(self, *command: str) -> "subprocess.CompletedProcess[str]":
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)

    def run(self, *command: str) -> str:
        if (done := self.attempt(*command)).returncode:
            sys.exit(f"{' '.join(command)} failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def start_at(self, commit: str) -> None:
        self.attempt("git", "rebase", "--abort")
        self.run("git", "checkout", "--quiet", "--force", "-B", "work", commit)


@contextlib.contextmanager
def copy_of(clone: str) -> Iterator[Copy]:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["git", "clone", "--quiet", "--shared", "--no-checkout", clone, folder], check=True)
        copy = Copy(Path(folder))
        copy.run("git", "config", "user.name", "benchmark")
        copy.run("git", "config", "user.email", "benchmark@localhost")
        yield copy
