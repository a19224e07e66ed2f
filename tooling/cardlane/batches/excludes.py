"""ruff's exclude lists: which files an entry holds, and what is left of it once some are converted."""

import fnmatch
import functools
import glob
import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from cardlane.errors import UsageError
from cardlane.pythons.requirements import RuffConfig

# ruff passes over a whole folder for the first two. For the others an entry has to match the file itself.
FILE_FINDING_KEYS = (("exclude",), ("extend-exclude",))
KEYS = (*FILE_FINDING_KEYS, ("lint", "exclude"), ("format", "exclude"))
MOST_ALTERNATIVES = 1000


@dataclass(frozen=True)
class ExcludeList:
    key: tuple[str, ...]
    entries: Sequence[str]

    def holds(self, entry: str, file: str) -> bool:
        paths = [file, *_folders_above(file)] if self.key in FILE_FINDING_KEYS else [file]
        whole, by_name = _matchers(entry)
        return any(whole.match(path) or by_name.match(posixpath.basename(path)) for path in paths)

    def excludes(self, file: str) -> bool:
        return any(self.holds(entry, file) for entry in self.entries)

    def replacements(self, files: Sequence[str], converted: Collection[str]) -> dict[str, list[str]]:
        """For each entry that holds a converted file, the entries for its other files."""
        touched = [entry for entry in dict.fromkeys(self.entries) if any(self.holds(entry, file) for file in converted)]
        untouched = ExcludeList(self.key, [entry for entry in self.entries if entry not in touched])
        replacements = {}
        written: set[str] = set()
        for entry in touched:
            left = [
                file
                for file in files
                if file not in converted and self.holds(entry, file) and not untouched.excludes(file)
            ]
            mixed = {
                folder
                for file in set(files) - set(left)
                if file in converted or not self.holds(entry, file)
                for folder in _folders_above(file)
            }
            parts = dict.fromkeys(self._widest_part(entry, file, mixed) for file in left)
            replacements[entry] = [part for part in parts if part not in written]
            written.update(parts)
        return replacements

    def _widest_part(self, entry: str, file: str, mixed_folders: Collection[str]) -> str:
        for folder in reversed(list(_folders_above(file))):
            # A folder stands for its files only if the entry would hold a new file there too.
            if folder not in mixed_folders and self.holds(entry, f"{folder}/any-new-file.py"):
                return _literal(folder) + ("/" if entry.endswith("/") and self.key in FILE_FINDING_KEYS else "/**")
        # Without a slash, ruff would match the name in every folder.
        return _literal(file if "/" in file else f"./{file}")


def exclude_lists(config: RuffConfig) -> list[ExcludeList]:
    lists = []
    for key in KEYS:
        table = config.values.get(key[0], {}) if len(key) > 1 else config.values
        entries = table.get(key[-1], []) if isinstance(table, dict) else None
        if not isinstance(entries, list) or not all(isinstance(entry, str) for entry in entries):
            raise UsageError(f"{config.file}: ruff's {'.'.join(key)} must be a list of strings.")
        lists.append(ExcludeList(key, entries))
    return lists


def _folders_above(file: str) -> Iterator[str]:
    while file := posixpath.dirname(file):
        yield file


def _literal(path: str) -> str:
    return re.sub(r"[{}]", r"[\g<0>]", glob.escape(path))


@functools.cache
def _matchers(entry: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """For a path from the root, and for a bare name. In ruff's globs a star crosses slashes, as in fnmatch's."""
    spellings = [(_alternatives(posixpath.normpath(entry))), _alternatives(entry)]
    whole, by_name = (re.compile("|".join(map(fnmatch.translate, patterns))) for patterns in spellings)
    return whole, by_name


def _alternatives(pattern: str) -> list[str]:
    """Without braces, and with each `**/` both as some folders and as none."""
    done: list[str] = []
    pending = [pattern]
    while pending:
        if len(done) + len(pending) > MOST_ALTERNATIVES:
            raise UsageError(f"ruff's exclude entry {pattern!r} has more than {MOST_ALTERNATIVES} alternatives.")
        text = pending.pop()
        if choice := re.search(r"(?<!\[)\{([^{}]*)\}|\*\*/", text):
            options = ("*/", "") if choice[1] is None else choice[1].split(",")
            pending += [text[: choice.start()] + option + text[choice.end() :] for option in options]
        else:
            done.append(text)
    return done
