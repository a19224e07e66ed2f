"""Choose the files for a hook as pre-commit does."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cardlane.errors import UsageError
from cardlane.pythons.hook_config import Hook, HookConfig


@dataclass(frozen=True)
class FileFilter:
    """pre-commit's rules for the files that it passes to a hook."""

    # A file must match each of the first patterns, and none of the second.
    files: Sequence[re.Pattern[str]]
    exclude: Sequence[re.Pattern[str]]
    types: Sequence[str]
    types_or: Sequence[str]
    exclude_types: Sequence[str]
    # The tool can read no file without one of these types.
    readable_types: Sequence[str]

    def accepts(self, top: Path, file: Path) -> bool:
        name = Path(os.path.relpath(file, top)).as_posix()
        if not all(pattern.search(name) for pattern in self.files):
            return False
        if any(pattern.search(name) for pattern in self.exclude):
            return False
        types = identify(file)
        if not types.issuperset(self.types) or not types.isdisjoint(self.exclude_types):
            return False
        if self.types_or and types.isdisjoint(self.types_or):
            return False
        return not types.isdisjoint(self.readable_types)


def read_file_filter(
    config: HookConfig, hook: Hook, default_types: Sequence[str], readable_types: Sequence[str]
) -> FileFilter | None:
    """Return a hook's filter, or None if it gets no files. `default_types` is the `types_or` of its manifest."""
    if str(hook.settings.get("pass_filenames")).lower() in ("false", "no", "off"):
        return None

    def compile_patterns(key: str) -> list[re.Pattern[str]]:
        try:
            return [re.compile(str(each[key])) for each in (config.settings, hook.settings) if key in each]
        except re.error as error:
            raise UsageError(f"{config.file}: cardlane can't read the hook {hook.id!r}: `{key}`: {error}") from None

    types_or = default_types
    if "types_or" in hook.settings:
        types_or = hook.words("types_or")
    return FileFilter(
        files=compile_patterns("files"),
        exclude=compile_patterns("exclude"),
        types=hook.words("types") or ["file"],
        types_or=types_or,
        exclude_types=hook.words("exclude_types"),
        readable_types=readable_types,
    )


def identify(file: Path) -> set[str]:
    """Return a file's types. A batch also asks about files that exist only in a commit."""
    # Imported late, because only projects with a hook for ruff or mypy need it.
    from identify.identify import tags_from_filename, tags_from_path

    if os.path.lexists(file):
        return tags_from_path(str(file))
    return {"file", "non-executable", *tags_from_filename(file.name)}
