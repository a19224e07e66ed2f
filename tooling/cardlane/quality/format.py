"""Apply ruff's safe fixes and its formatter, until nothing changes.

The new contents are made in memory and then written together. ruff itself writes nothing, because it empties a file
before it writes it again.
"""

import functools
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cardlane.config import Project
from cardlane.errors import Status, tell
from cardlane.files import FileEdit, editing_files
from cardlane.findings import Finding, print_findings
from cardlane.git import find_inner_repository
from cardlane.phrases import counted
from cardlane.processes.signals import Interrupts
from cardlane.processes.write_step import run_write_step
from cardlane.quality.formatters import find_other_formatter
from cardlane.quality.paths import choose_ruff_paths
from cardlane.quality.ruff.answers import require_recent_ruff
from cardlane.quality.ruff.client import UNFORMATTED_RULE, UnusableFileError
from cardlane.quality.ruff.fixer import SafeFixer
from cardlane.quality.ruff.hooks import RuffHook, has_own_hook, read_ruff_hooks
from cardlane.quality.ruff.scope import choose_commands, describe_work_left_out
from cardlane.text import one_line


@dataclass
class _Result:
    """What ruff makes of one file."""

    edit: FileEdit | None = None
    # Errors for what couldn't be done, and warnings for the imports that were left.
    findings: list[Finding] = field(default_factory=list)


def format_files(
    project: Project, named_paths: Sequence[str], since: str | None, ruff_options: Sequence[str]
) -> Status:
    """Fix and format the files in place.

    Only a file that can't be fixed or formatted is a failure. `lint` reports the findings that have no safe fix.
    """
    hooks = read_ruff_hooks(project)
    commands = choose_commands(project, hooks)
    left_out = describe_work_left_out(project, commands)
    if not commands:
        print("; ".join(["format: nothing was done", *left_out]))
        return Status.PASSED
    _warn_about_other_formatter(project, hooks)

    fixer = SafeFixer(project, ruff_options)
    paths = choose_ruff_paths(project, fixer.ruff, named_paths, since)
    if not paths:
        print(f"format: no file for ruff has changed since {since}")
        return Status.PASSED

    format_findings = fixer.ruff.check_format(paths)
    failures = {finding.path: finding for finding in format_findings if finding.rule != UNFORMATTED_RULE}
    fixable = {diagnostic.finding.path for diagnostic in fixer.ruff.check(paths) if diagnostic.has_safe_fix}
    files = fixable.union(finding.path for finding in format_findings)
    own_files = _drop_other_repositories(project.root, sorted(files))

    findings = [failures[path] for path in own_files if path in failures]
    edits = []
    for result in _tidy_files(fixer, [path for path in own_files if path not in failures], fixable):
        findings += result.findings
        if result.edit is not None:
            edits.append(result.edit)
    if edits:
        run_write_step(functools.partial(_write, edits))
    return _report(findings, left_out, has_changed=bool(edits))


def _warn_about_other_formatter(project: Project, hooks: Sequence[RuffHook]) -> None:
    """Warn if ruff is about to format files that may be another formatter's, and the config doesn't ask for that."""
    if project.lint.formatter is not None:
        return
    if has_own_hook(hooks, "format"):
        # That hook says which files are ruff's.
        return
    formatter = find_other_formatter(project)
    if formatter is not None:
        tell(
            one_line(f"Warning: `format` uses ruff, but this project formats with {formatter.tool} ({formatter.file}).")
            + f'\nTo leave formatting alone, set formatter = "{formatter.setting}" in [tool.cardlane.lint]. '
            'To use ruff without this warning, set formatter = "ruff".'
        )


def _drop_other_repositories(root: Path, paths: Sequence[str]) -> list[str]:
    """Leave out the files of submodules and of other repositories inside the project, and say so."""
    own_paths = []
    repositories = set()
    for path in paths:
        repository = find_inner_repository(root, root / path)
        if repository is None:
            own_paths.append(path)
        else:
            repositories.add(repository)
    for repository in sorted(repositories):
        tell(one_line(f"{repository} is another repository, so `format` leaves its files alone. Run `format` there."))
    return own_paths


def _tidy_files(fixer: SafeFixer, paths: Sequence[str], fixable: Collection[str]) -> list[_Result]:
    if not paths:
        return []
    # Imported late, because the hook must start fast and mostly finds nothing to do.
    from cardlane.quality.parallel import map_in_parallel

    require_recent_ruff(fixer.ruff)
    # A file that has several names is written once, with the settings for a name that is no symbolic link.
    path_by_file: dict[tuple[int, int], str] = {}
    for path in sorted(paths, key=lambda path: (fixer.ruff.root / path).is_symlink()):
        status = (fixer.ruff.root / path).stat()
        path_by_file.setdefault((status.st_dev, status.st_ino), path)
    return map_in_parallel(functools.partial(_tidy_file, fixer, fixable), list(path_by_file.values()))


def _tidy_file(fixer: SafeFixer, fixable: Collection[str], path: str) -> _Result:
    file = fixer.ruff.root / path
    source = file.read_bytes()
    result = _Result()
    try:
        # Most files need only formatting, and this order saves them two runs of ruff.
        content = source
        if path not in fixable:
            content = fixer.formatted(path, source)
        content = _fix_and_format(fixer, path, content, result.findings)
    except UnusableFileError as error:
        return _Result(findings=[error.finding])
    if content != source:
        if not os.access(file, os.W_OK):
            return _Result(findings=[UnusableFileError(path, 1, "is read-only").finding])
        result.edit = FileEdit(file, source, content)
    if path in fixable:
        result.findings += fixer.find_left_imports(path, content)
    return result


def _fix_and_format(fixer: SafeFixer, path: str, source: bytes, failures: list[Finding]) -> bytes:
    """Return a source fixed and formatted. If it can't be fixed, add that to `failures` and only format it."""
    try:
        return fixer.fix_and_format(path, source)
    except UnusableFileError as error:
        failures.append(error.finding)
    # The formatter moves no import, so protected imports are safe from it.
    return fixer.formatted(path, source)


def _write(edits: Sequence[FileEdit], interrupts: Interrupts) -> None:
    interrupts.check()
    with editing_files(edits):
        pass


def _report(findings: Sequence[Finding], left_out: Sequence[str], has_changed: bool) -> Status:
    print_findings(findings)
    if has_changed:
        summary = "format: files were changed"
    else:
        summary = "format: nothing to change"
    summary = "; ".join([summary, *left_out])
    failures = [finding for finding in findings if finding.severity == "error"]
    if len(findings) > len(failures):
        summary += f"; {counted(len(findings) - len(failures), 'import')} left for you to decide"
    if failures:
        print(f"{summary}; {len(failures)} files must be fixed by hand")
        return Status.FAILED
    print(summary)
    return Status.PASSED
