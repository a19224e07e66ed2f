"""The project's ruff, called on files or on one file's bytes."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cardlane.config import Project
from cardlane.errors import UsageError
from cardlane.findings import Finding
from cardlane.pythons.cached_env import environment_with
from cardlane.pythons.pins import allows, wanted_requirement

RUFF_ERROR = 2
PYTHON_SUFFIXES = (".py", ".pyi")
CHECKED_SUFFIXES = (*PYTHON_SUFFIXES, ".ipynb")
OPTIONS_IN_THE_WAY = (
    *("-s", "--silent", "-o", "--output-file", "--statistics", "--show-files", "--show-settings", "-w", "--watch"),
    *("--add-noqa", "--add-ignore", "--fix", "--fix-only", "--diff", "-e", "--exit-zero"),
)

_DIFF_START = re.compile(r"^--- (.+?)(:cell \d+)?\r?\n\+\+\+ \1\2?\r?\n@@ -(\d+).*\n((?: .*\n)*)", re.MULTILINE)
_FAILED_FILE = re.compile(r"^error: Failed to (?:parse|read|format|write) (.+?)(?::(\d+):\d+)?: (.*)", re.MULTILINE)


class UnusableFileError(Exception):
    """ruff can't work on one file, or can't do so safely."""

    def __init__(self, path: str, line: int, why: str) -> None:
        self.finding = Finding("unusable-file", "error", path, line, why)


@dataclass(frozen=True)
class Diagnostic:
    finding: Finding
    last_line: int
    # The lines of its whole statement, and of all that its fix would rewrite.
    reach: range
    has_safe_fix: bool


@dataclass(frozen=True)
class Ruff:
    program: str
    root: Path
    check_options: Sequence[str] = ()
    # Without it, ruff works on a file that is named even if the config excludes it.
    honours_excludes: bool = True

    def __post_init__(self) -> None:
        for word in self.check_options:
            if word.partition("=")[0] in OPTIONS_IN_THE_WAY:
                raise UsageError(f"{word} would hide ruff's findings or write to files.", "Call ruff itself for that.")

    def check(self, paths: Sequence[str]) -> list[Diagnostic]:
        return self._diagnostics(self._paths(paths))

    def check_source(self, path: str, source: bytes) -> list[Diagnostic]:
        return self._diagnostics(self._stdin(path), source)

    def fixed(self, path: str, source: bytes, unfixable: Sequence[str] = (), only: str | None = None) -> bytes:
        spared = ["--config", f"lint.extend-unfixable={json.dumps(list(unfixable))}"] if unfixable else []
        options = [*self.check_options, "--fix-only", "--no-unsafe-fixes", *([f"--fixable={only}"] if only else spared)]
        return self._filtered("check", options, path, source)

    def formatted(self, path: str, source: bytes) -> bytes:
        return self._filtered("format", [], path, source)

    def unformatted(self, paths: Sequence[str]) -> list[Finding]:
        """By its diff, the one form of the answer that all releases share. Files that it can't parse are among them."""
        done = self._call("format", ["--diff", *self._paths(paths)])
        findings = {
            path: Finding(
                "format", "error", path, int(line) + context.count("\n"), "is not formatted; `nox -s format` mends it"
            )
            for written, _, line, context in reversed(_DIFF_START.findall(os.fsdecode(done.stdout)))
            for path in [self._relative(written)]
        }
        return [*findings.values(), *self._failures(done, is_explained=bool(findings))]

    def format_in_place(self, paths: Sequence[str]) -> tuple[bool, list[Finding]]:
        """Whether it changed a file, and a finding for each that it can't parse."""
        done = self._call("format", self._paths(paths))
        return b"reformatted" in done.stdout, self._failures(done, is_explained=False)

    def files(self, lists: Mapping[str, Sequence[str]]) -> set[str]:
        """Those that it would check under these exclude lists alone."""
        settings = [f"--config={key}={json.dumps(entries, ensure_ascii=False)}" for key, entries in lists.items()]
        done = self._call("check", ["--show-files", "--isolated", *settings])
        if done.returncode:
            raise self._refusal(done)
        return {self._relative(line) for line in os.fsdecode(done.stdout).splitlines()}

    def suffixes(self) -> tuple[str, ...]:
        """Newer releases format the code in Markdown too."""
        sample = self._call("format", ["--isolated", "--stdin-filename=sample.md", "-"], b"```python\nx=1\n```\n")
        return (*CHECKED_SUFFIXES, ".md") if b"x = 1" in sample.stdout else CHECKED_SUFFIXES

    def _failures(self, done: "subprocess.CompletedProcess[bytes]", is_explained: bool) -> list[Finding]:
        failed = _FAILED_FILE.findall(os.fsdecode(done.stderr))
        if done.returncode and not failed and not is_explained:
            raise self._refusal(done)
        return [UnusableFileError(self._relative(path), int(line or 1), why).finding for path, line, why in failed]

    def _diagnostics(self, words: Sequence[str], source: bytes = b"") -> list[Diagnostic]:
        options = [*self.check_options, "--no-fix", "--no-fix-only", "--output-format=json"]
        if (done := self._call("check", [*options, *words], source)).returncode >= RUFF_ERROR:
            raise self._refusal(done)
        try:
            found = json.loads(done.stdout or ("[]" if not done.returncode else ""))
        except ValueError:
            raise UsageError(f"With {' '.join(self.check_options)}, ruff doesn't list its findings.") from None
        return [
            Diagnostic(
                Finding(
                    it["code"] or "invalid-syntax",
                    "error",
                    self._relative(it["filename"]),
                    it["location"]["row"],
                    it["message"],
                ),
                last_line=it["end_location"]["row"],
                reach=_reach(it),
                has_safe_fix=bool(it["fix"]) and it["fix"]["applicability"] == "safe",
            )
            for it in found
        ]

    def _filtered(self, command: str, options: Sequence[str], path: str, source: bytes) -> bytes:
        done = self._call(command, [*options, *self._stdin(path)], source)
        if failure := _FAILED_FILE.search(os.fsdecode(done.stderr)):
            raise UnusableFileError(path, int(failure[2] or 1), failure[3])
        if not done.returncode:
            return done.stdout
        try:
            source.decode()
        except UnicodeDecodeError:
            raise UnusableFileError(path, 1, "is not UTF-8, the only encoding that ruff reads") from None
        raise self._refusal(done)

    def _call(self, command: str, words: Sequence[str], source: bytes = b"") -> "subprocess.CompletedProcess[bytes]":
        env = {
            name: value
            for name, value in os.environ.items()
            if name not in ("RUFF_OUTPUT_FORMAT", "RUFF_OUTPUT_FILE", "FORCE_COLOR", "CLICOLOR_FORCE")
        }
        excludes = "--force-exclude" if self.honours_excludes else "--no-force-exclude"
        return subprocess.run(
            [self.program, command, "--no-cache", excludes, *words],
            cwd=self.root,
            env=env,
            input=source,
            capture_output=True,
            check=False,
        )

    def _paths(self, paths: Sequence[str]) -> list[str]:
        # Absolute, or ruff would take `-x.py` for an option and `@x.py` for a file of arguments.
        return [str(self.root / path) for path in paths]

    def _stdin(self, path: str) -> list[str]:
        return [f"--stdin-filename={self.root / path}", "-"]

    def _relative(self, path: str) -> str:
        return Path(os.path.relpath(self.root / path, self.root)).as_posix()

    def _refusal(self, done: "subprocess.CompletedProcess[bytes]") -> UsageError:
        return UsageError(f"ruff can't run:\n{done.stderr.decode(errors='replace').strip()}")


def _reach(diagnostic: dict[str, Any]) -> range:
    spans = [diagnostic, *(diagnostic["fix"] or {}).get("edits", ())]
    rows = [span[end]["row"] for span in spans for end in ("location", "end_location")]
    return range(min(*rows, diagnostic["noqa_row"] or rows[0]), max(rows) + 1)


def find_ruff(project: Project) -> str:
    """An installed one of the right version comes first."""
    wanted = wanted_requirement(project, "ruff")
    for folders in (os.path.dirname(sys.executable), None):
        if (program := shutil.which("ruff", path=folders)) and _has_version(program, wanted):
            return program
    return str(environment_with("ruff", [wanted]).with_stem("ruff"))


def _has_version(program: str, wanted: str) -> bool:
    said = subprocess.run([program, "--version"], capture_output=True, text=True, check=False).stdout
    version = re.match(r"ruff ([0-9]+(?:\.[0-9]+)+)", said)
    return version is not None and allows(wanted, version[1])
