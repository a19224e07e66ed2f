"""Find the files that batches would miss because they are on no exclude list, and say how to start the move to ruff."""

import json
from collections.abc import Sequence

from cardlane.batches.conversion import Converter
from cardlane.batches.excludes import escape_path
from cardlane.config import Project
from cardlane.phrases import counted
from cardlane.quality.formatters import find_other_formatter, leaves_formatting_alone
from cardlane.quality.ruff.client import UNFORMATTED_RULE, Ruff
from cardlane.quality.ruff.hooks import has_own_hook
from cardlane.quality.ruff.scope import has_ruff_check
from cardlane.text import one_line


class FirstSteps:
    """What a project must do before `batch plan` can see all its files."""

    def __init__(self, project: Project, converter: Converter) -> None:
        self._project = project
        self._config = converter.config
        self._other_formatter = _name_other_formatter(project)
        self._ruff = Ruff.for_project(project).with_all_commands()
        self._has_ruff_check = has_ruff_check(project, self._ruff.hooks)

        ruff = self._ruff
        if self._other_formatter is not None and not has_own_hook(ruff.hooks, "format"):
            # The hooks for `ruff check` may take only a few files, but ruff is to format all.
            ruff = ruff.without_hooks()
        candidates = set(converter.ruff_files).difference(converter.excluded_files)
        findings = ruff.check_format(["."])
        # The files in git that ruff would format, and that no list excludes.
        self.unformatted = sorted(candidates & {each.path for each in findings if each.rule == UNFORMATTED_RULE})

        self._files_to_exclude = set(self.unformatted)
        if self.unformatted and not self._has_ruff_check:
            # `lint` will start to check these files too.
            self._files_to_exclude |= candidates & {diagnostic.finding.path for diagnostic in ruff.check(["."])}

    def describe(self) -> list[str]:
        """Return the lines that tell the user what to do."""
        count = counted(len(self.unformatted), "file")
        lines = [f"ruff would format {count} that no exclude list names, and batches take only excluded files."]
        steps = [self._describe_exclusion()]
        if self._other_formatter is None:
            lines.append("`cardlane format` formats them all at once. To use batches:")
        else:
            lines.append(f"To move from {self._other_formatter} to ruff:")
            steps.insert(0, f"Put your style, such as line-length, into ruff's settings in {self._config.file.name}.")
            steps.append('Set formatter = "ruff" in [tool.cardlane.lint].')
            steps.append(f"Stop calling {self._other_formatter}. {self._describe_hooks()}")
        steps.append("Commit that, and run `cardlane batch plan` again.")
        return [*lines, *(f"{number}. {step}" for number, step in enumerate(steps, start=1))]

    def _describe_exclusion(self) -> str:
        table_path = self._config.table_path
        key = "extend-exclude"
        if self._has_ruff_check:
            # With this list, `ruff check` goes on checking the files.
            table_path = (*table_path, "format")
            key = "exclude"
        lines = [f"Add these entries to {self._config.file.name}:"]
        if table_path:
            lines.append(f"[{'.'.join(table_path)}]")
        entries = _list_entries(sorted(self._files_to_exclude))
        lines.append(one_line(f"{key} = {json.dumps(entries, ensure_ascii=False)}"))
        return "\n     ".join(lines)

    def _describe_hooks(self) -> str:
        if has_own_hook(self._ruff.hooks, "format"):
            return "Let the hook for `ruff format` take all files."
        if self._ruff.hooks:
            return "Add the hook ruff-format, or else ruff formats only the files that your hooks for ruff take."
        return "The hooks cardlane-format and cardlane-lint can take its place."


def _name_other_formatter(project: Project) -> str | None:
    if project.lint.formatter == "ruff":
        return None
    formatter = find_other_formatter(project)
    if formatter is not None:
        return formatter.tool
    if leaves_formatting_alone(project):
        return "your own formatter"
    return None


def _list_entries(files: Sequence[str]) -> list[str]:
    """Return an exclude entry for each top folder that has one of the files, and for each such file in the root."""
    entries = []
    for file in files:
        top_folder, slash, _ = file.partition("/")
        if slash:
            entries.append(f"{escape_path(top_folder)}/**")
        else:
            entries.append(escape_path(f"./{file}"))
    return list(dict.fromkeys(entries))
