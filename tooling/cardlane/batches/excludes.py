"""ruff's exclude lists: which files an entry matches, and what is left of the entry once some are converted."""

import fnmatch
import functools
import glob
import posixpath
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from cardlane.errors import UsageError
from cardlane.pythons.requirements import RuffConfig

# ruff uses these lists when it searches for files, so an entry that matches a folder excludes all that is in it.
DISCOVERY_KEYS = (("exclude",), ("extend-exclude",))
# In the other lists, an entry has to match the file itself.
EXCLUDE_KEYS = (*DISCOVERY_KEYS, ("lint", "exclude"), ("format", "exclude"))
MOST_ALTERNATIVES = 1000
# If an entry matches this name in a folder, it is meant for the whole folder.
ANY_FILE = "any-new-file.py"

# Braces that have no braces inside and aren't escaped as `[{]`, or else `**/`.
_CHOICE = re.compile(r"(?<!\[)\{(?P<options>[^{}]*)\}|\*\*/")

# For some entries of a list, the entries that take their place.
Replacements = dict[str, list[str]]


@dataclass(frozen=True)
class ExcludeList:
    """One of ruff's exclude lists. Its key is relative to ruff's own table."""

    key: tuple[str, ...]
    entries: Sequence[str]

    def matches(self, entry: str, file: str) -> bool:
        """Tell whether an entry in this list would exclude a file."""
        paths = [file]
        if self.key in DISCOVERY_KEYS:
            paths += _list_parents(file)
        path_regex, name_regex = _compile_entry(entry)
        return any(path_regex.match(path) or name_regex.match(posixpath.basename(path)) for path in paths)

    def excludes(self, file: str) -> bool:
        """Tell whether any entry of this list excludes a file."""
        return any(self.matches(entry, file) for entry in self.entries)

    def find_replacements(
        self, files: Sequence[str], converted: Collection[str], submodules: Mapping[str, Sequence[str]] | None = None
    ) -> Replacements:
        """For each entry that matches a converted file, return the entries that exclude only its other files.

        `submodules` has the files of each submodule. They are never converted, so they stay excluded.
        """
        entries_to_split = []
        entries_to_keep = []
        for entry in dict.fromkeys(self.entries):
            if any(self.matches(entry, file) for file in converted):
                entries_to_split.append(entry)
            else:
                entries_to_keep.append(entry)
        kept_list = ExcludeList(self.key, entries_to_keep)

        replacements = {}
        already_written: set[str] = set()
        for entry in entries_to_split:
            all_files = [*files, *self._list_submodule_files(entry, submodules or {})]
            new_entries = self._split_entry(entry, all_files, converted, kept_list)
            replacements[entry] = [new_entry for new_entry in new_entries if new_entry not in already_written]
            already_written.update(new_entries)
        return replacements

    def replace(self, replacements: Mapping[str, Sequence[str]]) -> list[str]:
        """Return the entries as they are after the replacements."""
        entries: list[str] = []
        for entry in self.entries:
            entries += replacements.get(entry, [entry])
        return entries

    def _list_submodule_files(self, entry: str, submodules: Mapping[str, Sequence[str]]) -> list[str]:
        files: list[str] = []
        for folder, own_files in submodules.items():
            # One name stands for all files, so the entry is the same whether the submodule is checked out or not.
            if self.matches(entry, f"{folder}/{ANY_FILE}"):
                files.append(f"{folder}/{ANY_FILE}")
            else:
                files += own_files
        return files

    def _split_entry(
        self, entry: str, files: Sequence[str], converted: Collection[str], kept_list: "ExcludeList"
    ) -> list[str]:
        """Return entries for the files that this entry must go on excluding."""
        remaining_files = []
        # A folder can't become an entry if it has a file that the new entries must not exclude.
        mixed_folders: set[str] = set()
        for file in files:
            if file in converted or not self.matches(entry, file):
                mixed_folders.update(_list_parents(file))
            elif not kept_list.excludes(file):
                remaining_files.append(file)
        new_entries = [self._choose_widest_entry(entry, file, mixed_folders) for file in remaining_files]
        return list(dict.fromkeys(new_entries))

    def _choose_widest_entry(self, old_entry: str, file: str, mixed_folders: Collection[str]) -> str:
        """Return an entry for the outermost folder that can stand for a file, or else for the file itself."""
        for folder in reversed(_list_parents(file)):
            # A folder stands for its files only if the old entry would match a new file there too.
            if folder in mixed_folders or not self.matches(old_entry, f"{folder}/{ANY_FILE}"):
                continue
            if old_entry.endswith("/") and self.key in DISCOVERY_KEYS:
                return f"{escape_path(folder)}/"
            return f"{escape_path(folder)}/**"
        if "/" not in file:
            # Without a slash, ruff would match the name in every folder.
            return escape_path(f"./{file}")
        return escape_path(file)


def read_exclude_lists(config: RuffConfig) -> list[ExcludeList]:
    """Return a list for each of `EXCLUDE_KEYS`. One that the config lacks is empty."""
    exclude_lists = []
    for key in EXCLUDE_KEYS:
        table = config.values
        if len(key) > 1:
            table = table.get(key[0], {})
        if not isinstance(table, dict) or not _is_list_of_strings(table.get(key[-1], [])):
            raise UsageError(f"{config.file}: ruff's {'.'.join(key)} must be a list of strings.")
        exclude_lists.append(ExcludeList(key, table.get(key[-1], [])))
    return exclude_lists


def is_excluded(file: str, exclude_lists: Iterable[ExcludeList]) -> bool:
    """Tell whether any of the lists excludes a file."""
    return any(exclude_list.excludes(file) for exclude_list in exclude_lists)


def _is_list_of_strings(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _list_parents(file: str) -> list[str]:
    """List the folders that a file is in, the innermost first."""
    parents = []
    parent = posixpath.dirname(file)
    while parent:
        parents.append(parent)
        parent = posixpath.dirname(parent)
    return parents


def escape_path(path: str) -> str:
    """Return a glob that matches only this path. In ruff's globs, braces are special too."""
    return re.sub(r"[{}]", r"[\g<0>]", glob.escape(path))


@functools.cache
def _compile_entry(entry: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Return a regex for a path from the root, and one for a bare name. ruff tries an entry in both ways."""
    return _compile_glob(posixpath.normpath(entry)), _compile_glob(entry)


def _compile_glob(pattern: str) -> re.Pattern[str]:
    # In ruff's globs a star matches slashes too, as in fnmatch's.
    regexes = [fnmatch.translate(alternative) for alternative in _expand_choices(pattern)]
    return re.compile("|".join(regexes))


def _expand_choices(pattern: str) -> list[str]:
    """Write a glob as globs that fnmatch knows: without braces, and with each `**/` as some folders and as none."""
    expanded: list[str] = []
    pending = [pattern]
    while pending:
        if len(expanded) + len(pending) > MOST_ALTERNATIVES:
            raise UsageError(f"ruff's exclude entry {pattern!r} has more than {MOST_ALTERNATIVES} alternatives.")
        text = pending.pop()
        choice = _CHOICE.search(text)
        if choice is None:
            expanded.append(text)
            continue
        if choice["options"] is None:
            options = ["*/", ""]
        else:
            options = choice["options"].split(",")
        for option in options:
            pending.append(text[: choice.start()] + option + text[choice.end() :])
    return expanded
