"""Run the project's ruff, on files or on one file's content, and read its output."""

import dataclasses
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cardlane.config import Project
from cardlane.errors import UsageError
from cardlane.findings import Finding
from cardlane.git import Repository, error_text
from cardlane.pythons.cached_env import ensure_environment
from cardlane.pythons.pins import allows, wanted_requirement
from cardlane.quality.ruff.hooks import COMMANDS, RuffHook, read_ruff_hooks
from cardlane.quality.ruff.options import combine_options, read_user_options
from cardlane.quality.ruff.scope import choose_commands, leaves_sorting_alone

# ruff exits with 1 if it has findings, and with this if it can't run.
ERROR_EXIT_CODE = 2
UNFORMATTED_RULE = "format"
UNFORMATTED_MESSAGE = "is not formatted; `nox -s format` fixes that"
PYTHON_SUFFIXES = (".py", ".pyi")
CHECKED_SUFFIXES = (*PYTHON_SUFFIXES, ".ipynb")
# A longer list of files is split, so that a command line stays within the system's limit.
MOST_FILES_PER_CALL = 2000
# These variables would change the output that this module reads.
OUTPUT_VARIABLES = ("RUFF_OUTPUT_FORMAT", "RUFF_OUTPUT_FILE", "FORCE_COLOR", "CLICOLOR_FORCE")

# The start of one file's diff, up to its first changed line.
_DIFF_START = re.compile(
    r"^--- (?P<path>.+?)(?P<cell>:cell \d+)?\r?\n"
    r"\+\+\+ (?P=path)(?P=cell)?\r?\n"
    r"@@ -(?P<line>\d+).*\n"
    r"(?P<unchanged_lines>(?: .*\n)*)",
    re.MULTILINE,
)
_FAILED_FILE = re.compile(
    r"^error: Failed to (?:parse|read|format|write) (?P<path>.+?)(?::(?P<line>\d+):\d+)?: (?P<reason>.*)",
    re.MULTILINE,
)


class UnusableFileError(Exception):
    """ruff can't work on one file, or can't do so safely."""

    def __init__(self, path: str, line: int, reason: str) -> None:
        super().__init__(reason)
        self.finding = _unusable_file_finding(path, line, reason)


@dataclass(frozen=True)
class Diagnostic:
    """A finding of `ruff check`, with what cardlane needs to know about its fix."""

    finding: Finding
    last_line: int
    # The lines of its whole statement, and of all that its fix would rewrite.
    affected_lines: range
    has_safe_fix: bool


@dataclass(frozen=True)
class Ruff:
    """One ruff program, run in a project's root. All paths are relative to that root."""

    program: str
    root: Path
    check_options: Sequence[str] = ()
    # If this is false, ruff works on a file that is named even if the config excludes it.
    honours_excludes: bool = True
    # If there are any, they decide which files ruff gets, and with which options.
    hooks: Sequence[RuffHook] = ()
    # A command that isn't among these finds nothing and changes nothing.
    commands: Sequence[str] = COMMANDS

    def __post_init__(self) -> None:
        read_user_options("check", self.check_options)

    @classmethod
    def for_project(cls, project: Project, check_options: Sequence[str] = ()) -> "Ruff":
        """Return ruff as the project calls it: in its version, and with the settings of its hooks."""
        hooks = read_ruff_hooks(project)
        selects_rules = any(option.startswith(("--select", "--extend-select")) for option in check_options)
        if not selects_rules and leaves_sorting_alone(project, hooks):
            check_options = ["--ignore=I001", *check_options]
        commands = choose_commands(project, hooks)
        return cls(find_ruff(project), project.root, check_options, hooks=hooks, commands=commands)

    def is_script(self, path: str) -> bool:
        """Tell whether a hook gives ruff this file as Python although its name doesn't say so, as for a `#!` line."""
        return not path.endswith(CHECKED_SUFFIXES) and any(
            hook.takes_as_python(self.root / path) for hook in self.hooks
        )

    def without_hooks(self) -> "Ruff":
        return dataclasses.replace(self, hooks=())

    def with_all_commands(self) -> "Ruff":
        """Return a copy that checks and formats, even in a project that has another formatter."""
        return dataclasses.replace(self, commands=COMMANDS)

    def check(self, paths: Sequence[str]) -> list[Diagnostic]:
        """Run `ruff check` on files and folders, without fixing anything."""
        diagnostics = []
        for hook, path_args in self._plan_calls("check", paths):
            diagnostics += self._run_check(hook, path_args)
        return self._drop_repeats(diagnostics)

    def check_source(self, path: str, source: bytes) -> list[Diagnostic]:
        """Run `ruff check` on a source, with the settings that apply to `path`."""
        diagnostics = []
        for hook in self._find_hooks("check", path):
            diagnostics += self._run_check(hook, self._stdin_args(path), source)
        return self._drop_repeats(diagnostics)

    def fix_source(self, path: str, source: bytes, unfixable: Sequence[str] = (), only: str | None = None) -> bytes:
        """Return a source with the safe fixes applied: those of one rule `only`, or all but the `unfixable` ones."""
        options = ["--fix-only", "--no-unsafe-fixes"]
        if only:
            options.append(f"--fixable={only}")
        elif unfixable:
            options += ["--config", f"lint.extend-unfixable={json.dumps(list(unfixable))}"]
        for hook in self._find_hooks("check", path):
            source = self._transform("check", self._options("check", hook, options), path, source)
        return source

    def format_source(self, path: str, source: bytes) -> bytes:
        """Return a source as ruff formats it."""
        for hook in self._find_hooks("format", path):
            source = self._transform("format", self._options("format", hook), path, source)
        return source

    def check_format(self, paths: Sequence[str]) -> list[Finding]:
        """Return a finding for each file that isn't formatted, or that ruff can't parse."""
        findings = []
        for hook, path_args in self._plan_calls("format", paths):
            # The diff is the one form of the answer that all releases share.
            process = self._run("format", [*self._options("format", hook), "--diff", *path_args])
            new_findings = self._read_diffs(process) + self._read_failed_files(process)
            if process.returncode != 0 and not new_findings:
                raise _cannot_run_error(process)
            findings += new_findings
        return list(dict.fromkeys(findings))

    def list_files(self, exclude_lists: Mapping[str, Sequence[str]]) -> set[str]:
        """Return the files that ruff would check if these exclude lists were its only settings."""
        args = ["--show-files", "--isolated"]
        for key, entries in exclude_lists.items():
            args.append(f"--config={key}={json.dumps(entries, ensure_ascii=False)}")
        process = self._run("check", args)
        if process.returncode != 0:
            raise _cannot_run_error(process)
        return {self._relative(line) for line in os.fsdecode(process.stdout).splitlines()}

    def find_suffixes(self) -> tuple[str, ...]:
        """Return the suffixes of the files that this ruff works on. Newer releases format the code in Markdown too."""
        process = self._run("format", ["--isolated", "--stdin-filename=sample.md", "-"], b"```python\nx=1\n```\n")
        if b"x = 1" in process.stdout:
            return (*CHECKED_SUFFIXES, ".md")
        return CHECKED_SUFFIXES

    def _find_hooks(self, command: str, path: str) -> Sequence[RuffHook | None]:
        """Return the hooks that run a command on a file. None stands for the one call in a project without hooks."""
        if command not in self.commands:
            return []
        if not self.hooks:
            return [None]
        return [hook for hook in self.hooks if hook.command == command and hook.takes(self.root / path)]

    def _plan_calls(self, command: str, paths: Sequence[str]) -> Iterator[tuple[RuffHook | None, list[str]]]:
        """Yield the hook and the path arguments of each call that a command needs for these files and folders."""
        if command not in self.commands:
            return
        # They are absolute, or ruff would take `-x.py` for an option and `@x.py` for a file of arguments.
        targets = [Path(os.path.normpath(self.root / path)) for path in paths]
        if not self.hooks:
            yield None, [str(target) for target in targets]
            return
        files = [file for target in targets for file in self._expand(target)]
        for hook in self.hooks:
            if hook.command == command:
                path_args = [str(path) for path in hook.select(targets, files)]
                for start in range(0, len(path_args), MOST_FILES_PER_CALL):
                    yield hook, path_args[start : start + MOST_FILES_PER_CALL]

    def _expand(self, target: Path) -> list[Path]:
        """List a folder's files as git does, because a hook also gets those that ruff's own search doesn't find."""
        if not target.is_dir():
            return [target]
        listing = Repository(target).attempt("ls-files", "-z", "--cached", "--others", "--exclude-standard").stdout
        names = os.fsdecode(listing).split("\0")[:-1]
        if not names:
            names = os.fsdecode(self._run("check", ["--show-files", str(target)]).stdout).splitlines()
        return [target / name for name in names if (target / name).is_file()]

    def _options(self, command: str, hook: RuffHook | None, own_options: Sequence[str] = ()) -> list[str]:
        arguments = read_user_options(command, self.check_options)
        if hook is None:
            return combine_options([], arguments, own_options)
        return combine_options(hook.options, arguments, own_options)

    def _drop_repeats(self, diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
        """Report once what several hooks have found."""
        if len([hook for hook in self.hooks if hook.command == "check"]) < 2:
            return list(diagnostics)
        return list(dict.fromkeys(diagnostics))

    def _run_check(self, hook: RuffHook | None, args: Sequence[str], source: bytes = b"") -> list[Diagnostic]:
        options = self._options("check", hook, ["--no-fix", "--no-fix-only", "--output-format=json"])
        process = self._run("check", [*options, *args], source)
        if process.returncode >= ERROR_EXIT_CODE:
            raise _cannot_run_error(process)
        if process.returncode == 0 and not process.stdout:
            return []
        try:
            records = json.loads(process.stdout)
        except ValueError:
            raise UsageError(f"With {' '.join(self.check_options)}, ruff doesn't list its findings.") from None
        return [self._read_diagnostic(record, hook) for record in records]

    def _read_diagnostic(self, record: dict[str, Any], hook: RuffHook | None) -> Diagnostic:
        fix = record["fix"] or {}
        has_safe_fix = fix.get("applicability") == "safe"
        finding = Finding(
            rule=record["code"] or "invalid-syntax",
            severity="error",
            path=self._relative(record["filename"]),
            line=record["location"]["row"],
            message=record["message"],
        )
        if hook is not None and not hook.fails_on(has_safe_fix=has_safe_fix):
            finding = dataclasses.replace(finding, severity="warning")
        rows = []
        for span in (record, *fix.get("edits", ())):
            rows += [span["location"]["row"], span["end_location"]["row"]]
        # For a finding inside a long statement, the line for a `noqa` is the statement's first.
        first_row = min(*rows, record["noqa_row"] or finding.line)
        return Diagnostic(
            finding,
            last_line=record["end_location"]["row"],
            affected_lines=range(first_row, max(rows) + 1),
            has_safe_fix=has_safe_fix,
        )

    def _read_diffs(self, process: subprocess.CompletedProcess[bytes]) -> list[Finding]:
        findings = {}
        for match in _DIFF_START.finditer(os.fsdecode(process.stdout)):
            path = self._relative(match["path"])
            line = int(match["line"]) + match["unchanged_lines"].count("\n")
            # A notebook has a diff for each cell. The first one is enough.
            if path not in findings:
                findings[path] = Finding(UNFORMATTED_RULE, "error", path, line, UNFORMATTED_MESSAGE)
        return list(findings.values())

    def _read_failed_files(self, process: subprocess.CompletedProcess[bytes]) -> list[Finding]:
        findings = []
        for match in _FAILED_FILE.finditer(os.fsdecode(process.stderr)):
            path = self._relative(match["path"])
            findings.append(_unusable_file_finding(path, int(match["line"] or 1), match["reason"]))
        return findings

    def _transform(self, command: str, options: Sequence[str], path: str, source: bytes) -> bytes:
        """Send a source through ruff's stdin, and return what ruff makes of it."""
        process = self._run(command, [*options, *self._stdin_args(path)], source)
        failures = self._read_failed_files(process)
        if failures:
            raise UnusableFileError(path, failures[0].line, failures[0].message)
        if process.returncode == 0:
            return process.stdout
        try:
            source.decode()
        except UnicodeDecodeError:
            raise UnusableFileError(path, 1, "is not UTF-8, the only encoding that ruff reads") from None
        raise _cannot_run_error(process)

    def _run(self, command: str, args: Sequence[str], source: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        env = {name: value for name, value in os.environ.items() if name not in OUTPUT_VARIABLES}
        if self.honours_excludes:
            exclude_option = "--force-exclude"
        else:
            exclude_option = "--no-force-exclude"
        return subprocess.run(
            [self.program, command, "--no-cache", exclude_option, *args],
            cwd=self.root,
            env=env,
            input=source,
            capture_output=True,
            check=False,
        )

    def _stdin_args(self, path: str) -> list[str]:
        return [f"--stdin-filename={self.root / path}", "-"]

    def _relative(self, path: str) -> str:
        return Path(os.path.relpath(self.root / path, self.root)).as_posix()


def _unusable_file_finding(path: str, line: int, reason: str) -> Finding:
    return Finding("unusable-file", "error", path, line, reason)


def _cannot_run_error(process: subprocess.CompletedProcess[bytes]) -> UsageError:
    return UsageError(f"ruff can't run:\n{error_text(process)}")


def find_ruff(project: Project) -> str:
    """Return a ruff program of the project's version: one that is installed, or else one in cardlane's cache."""
    requirement = wanted_requirement(project, "ruff")
    beside_python = shutil.which("ruff", path=os.path.dirname(sys.executable))
    if beside_python and _meets_requirement(beside_python, requirement):
        return beside_python
    on_path = shutil.which("ruff")
    if on_path and _meets_requirement(on_path, requirement):
        return on_path
    python = ensure_environment("ruff", [requirement])
    return str(python.with_stem("ruff"))


def _meets_requirement(program: str, requirement: str) -> bool:
    process = subprocess.run([program, "--version"], capture_output=True, text=True, check=False)
    match = re.match(r"ruff ([0-9]+(?:\.[0-9]+)+)", process.stdout)
    return match is not None and allows(requirement, match[1])
