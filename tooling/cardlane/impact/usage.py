"""Work out what a job has used of the project: the files, the functions that ran, and the names that they may use."""

import functools
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field

from cardlane.agent.coverage_notes import DOCTEST, UNKNOWN_PROGRAM
from cardlane.impact.mentions import ANY, Mentions, find_mentions, find_words
from cardlane.impact.notes import JobNotes, read_notes
from cardlane.impact.outline import Binding, Function, Load, Outline, is_magic_name, list_imports, read_outline
from cardlane.impact.project_files import ProjectFiles
from cardlane.impact.record import Usage

# torch calls these from threads of its own, in which Python before 3.12 traces nothing.
BACKWARD_METHODS = ("backward", "vjp")

# A function with those of its lines that ran. None stands for all, in a function that may have run unseen.
_Call = tuple[Function, frozenset[int] | None]


@dataclass
class _Module:
    """What one file may use, part by part. All jobs share it."""

    name: str
    outline: Outline
    # As in `Usage`.
    loads: list[str]
    at_import: Mentions = field(default_factory=Mentions)
    # What the value of each plain name is made from. It is used only if that name is.
    behind_names: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    _in_functions: dict[tuple[int, frozenset[int] | None], Mentions] = field(default_factory=dict)

    def find_mentions_in(self, function: Function, lines: frozenset[int] | None) -> Mentions:
        """Find what a function may use when these of its lines run. None stands for all of them."""
        key = (function.lines.start, lines)
        if key not in self._in_functions:
            self._in_functions[key] = find_mentions([function.header, *function.body], self.outline.scope, lines)
        return self._in_functions[key]


class UsageFinder:
    """Finds the usage of each job of one run. It reads each of the project's files once."""

    def __init__(self, files: ProjectFiles) -> None:
        self._files = files
        self._read_module = functools.cache(self._read_module_anew)
        self._find_originals = functools.cache(files.find_originals)

    def find_usage(self, raw_notes: bytes, lines: Mapping[str, Sequence[int]], own_words: Iterable[str]) -> Usage:
        """Find a job's usage. `lines` is coverage's data by file, and `own_words` are those of the job's command."""
        notes = read_notes(raw_notes, self._is_project_code)
        lines_by_path = self._gather_by_path(lines)
        inspected_by_path = self._gather_by_path(notes.inspected)
        loaded, copied = self._sort_loaded_files(notes)

        mentions = Mentions({word for text in (*own_words, *notes.programs) for word in find_words(text)})
        runs_doctests = DOCTEST in notes.programs
        if runs_doctests or UNKNOWN_PROGRAM in notes.programs:
            mentions.names.add(ANY)
        functions: dict[str, list[str] | None] = {}
        modules = []
        working_imports = set()
        for path in sorted(loaded | copied):
            module = self._read_module(path)
            functions[path] = None
            if module is None:
                mentions.names.add(ANY)
                continue
            ran: list[_Call] = [(function, None) for function in module.outline.functions]
            if lines_by_path[path] and path not in copied:
                ran = _pick_functions_that_ran(module.outline, lines_by_path[path], inspected_by_path[path])
                functions[path] = sorted({function.name for function, _ in ran})
                working_imports |= _list_working_imports(module.outline, lines_by_path[path])
            modules.append(module)
            mentions.add(module.at_import)
            for function, function_lines in ran:
                mentions.add(module.find_mentions_in(function, function_lines))

        # A compiler reads the files of the functions that it has looked at, to name its cache.
        read = {path for path in self._keep_relative(notes.read) if not inspected_by_path[path]}
        return Usage(
            functions=functions,
            names=sorted(_follow_plain_names(mentions.names, modules)),
            imports=sorted(mentions.imports),
            working_imports=sorted(working_imports),
            loads={module.name: module.loads for module in modules},
            read=sorted(read),
            listed=sorted(self._keep_relative(notes.listed)),
            runs_doctests=runs_doctests,
            gap=next(iter(notes.gaps), None),
        )

    def _is_project_code(self, absolute: str) -> bool:
        return self._files.make_relative(absolute) in self._files

    def _keep_relative(self, absolute_paths: Iterable[str]) -> set[str]:
        return set(filter(None, map(self._files.make_relative, absolute_paths)))

    def _gather_by_path(self, lines_by_file: Mapping[str, Iterable[int]]) -> dict[str | None, set[int]]:
        gathered: dict[str | None, set[int]] = defaultdict(set)
        for file, lines in lines_by_file.items():
            gathered[self._files.make_relative(os.path.join(self._files.root, file))].update(lines)
        return gathered

    def _sort_loaded_files(self, notes: JobNotes) -> tuple[set[str], set[str]]:
        """Return the project's files that the job has loaded, and those of which it has loaded a copy."""
        loaded = set()
        copied = set()
        for absolute in notes.loaded:
            path = self._files.make_relative(absolute)
            if path and path in self._files:
                loaded.add(path)
            else:
                copied.update(self._find_originals(absolute))
            # A link may get another target.
            path_as_named = absolute.removeprefix(f"{self._files.root}/")
            if path_as_named in self._files:
                loaded.add(path_as_named)
        return loaded, copied

    def _read_module_anew(self, path: str) -> _Module | None:
        name = self._files.name_module(path)
        try:
            outline = read_outline((self._files.root / path).read_bytes(), name, path)
        except (OSError, SyntaxError):
            return None
        loads = {step.module for step in outline.steps if isinstance(step, Load)}
        loads.update(filter(self._files.find_module, list_imports(outline.steps)))
        module = _Module(name, outline, sorted(loads))
        for step in outline.steps:
            if not isinstance(step, Binding):
                module.at_import.add(find_mentions([step.node], outline.scope))
            elif step.source:
                original = step.source.rpartition(".")[2]
                module.behind_names[step.name].add(original)
                module.behind_names[ANY + step.name].add(ANY + original)
            else:
                module.behind_names[step.name] |= find_mentions([step.node], outline.scope).names
                module.at_import.imports.update(step.lookups)
                if step.name == "__all__":
                    module.at_import.imports |= module.behind_names[step.name]
                # Whether an attribute is there depends on its owner's value.
                for lookup in step.lookups:
                    module.at_import.names.update(lookup.split(".")[:-1])
                if is_magic_name(step.name):
                    module.at_import.names |= module.behind_names[step.name]
        for dotted in module.at_import.imports:
            if dotted.endswith(".*"):
                module.behind_names[ANY + outline.scope.module].add(ANY + dotted.split(".")[-2])
        return module


def _pick_functions_that_ran(outline: Outline, lines: set[int], inspected: Set[int]) -> list[_Call]:
    """Pick the functions that ran, and those that may have run unseen."""
    lines_by_function = [frozenset(lines.intersection(function.body_lines)) for function in outline.functions]
    used_classes = set()
    for function, own_lines in zip(outline.functions, lines_by_function, strict=True):
        if own_lines:
            used_classes.add(function.name.rpartition(".")[0])

    calls: list[_Call] = []
    for function, own_lines in zip(outline.functions, lines_by_function, strict=True):
        owner, _, method = function.name.rpartition(".")
        is_backward = method in BACKWARD_METHODS and owner in used_classes
        is_inspected = not inspected.isdisjoint(function.lines)
        # The interpreter may call `__del__` after the data is saved.
        leaves_no_trace = function.is_compiled or not function.has_lines_to_run or method == "__del__"
        if is_backward or is_inspected or leaves_no_trace:
            calls.append((function, None))
        elif own_lines:
            calls.append((function, own_lines))
    return calls


def _list_working_imports(outline: Outline, lines: Set[int]) -> set[str]:
    """List the imports that a module has got past. It may have stopped at one, if its importer catches errors."""
    last_line = max(lines)
    return list_imports([step for step in outline.steps if (step.node.end_lineno or last_line) < last_line])


def _follow_plain_names(names: Set[str], modules: Sequence[_Module]) -> set[str]:
    """Add the names that the values of these names are made from, and so on."""
    behind: dict[str, set[str]] = defaultdict(set)
    for module in modules:
        for name, sources in module.behind_names.items():
            # Only `from ... import *` uses `__all__`, and the code after it names what it uses.
            if name != "__all__":
                behind[name] |= sources
                behind[ANY + module.outline.scope.module] |= sources
    found = set(names)
    waiting = list(names)
    while waiting:
        new_names = behind.get(waiting.pop(), set()) - found
        found |= new_names
        waiting += new_names
    return found
