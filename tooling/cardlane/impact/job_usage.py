"""Answer questions about what one job has used, from its record."""

import functools
from pathlib import PurePosixPath

from cardlane.impact.mentions import ANY, CONTAINING
from cardlane.impact.record import Usage
from cardlane.lanes import Job

MEMBER_READERS = frozenset(["getmembers", "getmembers_static", "create_autospec"])
SOURCE_READERS = frozenset(["getsource", "getsourcelines"])
TEST_PREFIXES = ("test", "Test")


class JobUsage:
    """A job and its usage. A `module` here is the last part of a dotted name."""

    def __init__(self, job: Job, usage: Usage) -> None:
        self.job = job
        self.functions = usage.functions
        self.working_imports = set(usage.working_imports)
        self.loads = usage.loads
        self.read = set(usage.read)
        self.listed = set(usage.listed)
        self.runs_doctests = usage.runs_doctests
        self._names = set(usage.names)
        self._imports = set(usage.imports)
        self._has_star_import = "__all__" in self._names

    def is_own_file(self, path: str) -> bool:
        """Tell whether a file is the job's test file, its variant's file, or a conftest above its test file."""
        job = self.job
        if job.is_suite:
            return False
        if path == job.file or (job.variant and path == job.variant.file):
            return True
        file = PurePosixPath(path)
        return file.name == "conftest.py" and PurePosixPath(job.file).is_relative_to(file.parent)

    def may_use_name(self, module: str, name: str) -> bool:
        if name in self._names or ANY in self._names or ANY + module in self._names:
            return True
        # pytest collects the tests that a test file takes from another module.
        if self._has_star_import and name.startswith(TEST_PREFIXES):
            return True
        return any(part in name for part in self._parts_of_computed_names)

    def may_take_from(self, module: str, name: str) -> bool:
        """Tell whether code outside a module may ask that very module for a name, as in `try: from a import b`."""
        if not self._names.isdisjoint([ANY, ANY + module]) or name.startswith(TEST_PREFIXES):
            return True
        is_imported_whole = module in self._names
        return is_imported_whole or self._imports_from(module, name) or self._imports_from(module, "*")

    def needs_name(self, module: str, name: str, *, is_defined_there: bool) -> bool:
        """Tell whether the job may fail without a name, even if it never uses the value."""
        if is_defined_there or self._has_star_import:
            return any(dotted.rpartition(".")[2] == name for dotted in self._imports)
        # Many modules import the same names, such as `Any`.
        return self._imports_from(module, name)

    def may_use_parameters(self, function: str) -> bool:
        """Tell whether the job may call a function in vain, or look at its parameters, without running a line of it."""
        *classes, name = function.split(".")
        if name in self._names and not name.startswith("__"):
            return True
        is_reached_through_class = name.startswith("__") or not MEMBER_READERS.isdisjoint(self._names)
        return is_reached_through_class and not self._names.isdisjoint(classes)

    def may_read_source(self, module: str, function: str) -> bool:
        """Tell whether the job may ask `inspect` for the text of a function's class or module."""
        owners = [ANY + module, *function.split(".")[:-1]]
        return not SOURCE_READERS.isdisjoint(self._names) and not self._names.isdisjoint(owners)

    def may_look_for(self, path: str, dotted: str) -> bool:
        """Tell whether the job may ask for a Python file, which has at least this dotted name."""
        parts = PurePosixPath(path.removesuffix("/__init__.py").removesuffix(".py")).parts
        # A namespace package above the file makes its name longer.
        names = [".".join(parts[start:]) for start in range(len(parts) - dotted.count("."))]
        if not self._imports.isdisjoint([*names, PurePosixPath(path).name]):
            return True
        return any(name.startswith(self._starts_of_computed_imports) for name in names)

    def _imports_from(self, module: str, name: str) -> bool:
        return any(f".{dotted}".endswith(f".{module}.{name}") for dotted in self._imports)

    @functools.cached_property
    def _parts_of_computed_names(self) -> list[str]:
        return [name.removeprefix(CONTAINING) for name in self._names if name.startswith(CONTAINING)]

    @functools.cached_property
    def _starts_of_computed_imports(self) -> tuple[str, ...]:
        """Texts such as the `pkg.ops_` of `f"pkg.ops_{chip}"`."""
        return tuple(dotted for dotted in self._imports if dotted.endswith((".", "_")) and "." in dotted)
