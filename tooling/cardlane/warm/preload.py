"""Import the slow libraries, and learn which processes they are right for."""

import contextlib
import importlib
import importlib.machinery
import importlib.metadata
import inspect
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cardlane.warm.request import NeedsColdStart

MODULE_LIST = Path(__file__).with_name("modules.txt")

# Projects patch these, and what a patch reaches depends on the order of imports. So each process imports them itself.
NEVER_PRELOADED = ("vllm", "vllm_ascend")
# Each process gets its own of these.
RENEWED = {"__main__", "__mp_main__", "sitecustomize"}
# `sys.path` is set up anew. And at import, libraries ask only whether there is a card, which is true for every lease.
MAY_DIFFER = {"PYTHONPATH", "ASCEND_RT_VISIBLE_DEVICES"}
# The interpreter, the loader and compiled libraries read such variables as they start, unseen by `os.environ`.
READ_BY_C = (
    *("PYTHON", "LD_", "MALLOC_", "GLIBC_", "LANG", "LC_", "TZ", "COV_CORE_", "COVERAGE_"),
    *("OMP_", "GOMP_", "MKL_", "OPENBLAS_", "ATEN_", "TORCH_CPP_", "TORCH_SHOW_", "TORCH_DISTRIBUTED_DEBUG"),
)


@dataclass(frozen=True)
class Preloaded:
    """The state of a server after its imports."""

    env_before: Mapping[str, str]
    # What the imports themselves have set.
    env_changes: Mapping[str, str]
    variables_read: frozenset[str]
    top_level_modules: frozenset[str]
    # `sys.path` without `PYTHONPATH`'s folders.
    standard_path: tuple[str, ...]

    def require_same_variables(self, env: Mapping[str, str]) -> None:
        """Refuse variables under which the imports would have done something else."""
        for name in sorted({*env, *self.env_before} - MAY_DIFFER):
            if name not in self.variables_read and not name.startswith(READ_BY_C):
                continue
            before = self.env_before.get(name)
            if env.get(name) not in (before, self.env_changes.get(name, before)):
                raise NeedsColdStart(f"{name} has another value, and is read at start-up or at import")

    def require_same_modules(self, first_folder: str, python_path: list[str]) -> None:
        """Refuse folders for the head of `sys.path` with which the imports would have found other files."""
        own_folders = folders_of(self.env_before)
        if [folder for folder in python_path if folder in own_folders] != own_folders:
            raise NeedsColdStart("PYTHONPATH has lost a folder, or has another order")
        for folder in (first_folder, *python_path):
            if folder not in own_folders:
                _refuse_modules_in(folder, self.top_level_modules)

    def require_no_own_copy(self, folders: Iterable[str]) -> None:
        """Refuse folders that contain a project's own copy of a library, or a module of the same name."""
        libraries = self.top_level_modules - sys.stdlib_module_names - {"cardlane"}
        for folder in folders:
            _refuse_modules_in(folder, libraries)


def preload() -> Preloaded:
    """Import each listed module that is installed."""
    env_before = dict(os.environ)
    with _noting_reads_of_variables() as variables_read:
        for line in MODULE_LIST.read_text(encoding="utf-8").splitlines():
            if line and not line.startswith("#"):
                with contextlib.suppress(ModuleNotFoundError):
                    importlib.import_module(line)
    for name in NEVER_PRELOADED:
        if name in sys.modules:
            raise ImportError(f"A library has imported {name}, which each process must import for itself")
    _excuse_pytest_plugins()
    _index_module_files()
    python_path = folders_of(env_before)
    return Preloaded(
        env_before=env_before,
        env_changes={name: value for name, value in os.environ.items() if env_before.get(name) != value},
        variables_read=frozenset(variables_read),
        top_level_modules=frozenset(name.partition(".")[0] for name in sys.modules) - RENEWED,
        standard_path=tuple(folder for folder in sys.path if folder not in python_path),
    )


def folders_of(env: Mapping[str, str], cwd: str = ".") -> list[str]:
    """Return the folders of `PYTHONPATH` as `site` leaves them: absolute, and each one once."""
    if not env.get("PYTHONPATH"):
        return []
    entries = env["PYTHONPATH"].split(os.pathsep)
    return list(dict.fromkeys(os.path.abspath(os.path.join(cwd, entry)) for entry in entries))


def _refuse_modules_in(folder: str, names: frozenset[str]) -> None:
    try:
        candidates = {entry.partition(".")[0] for entry in os.listdir(folder)}
    except NotADirectoryError:
        raise NeedsColdStart(f"{folder} is an archive, which may contain any module") from None
    except OSError:
        return
    for name in sorted(candidates & names):
        spec = importlib.machinery.PathFinder.find_spec(name, [folder])
        # A folder with no `__init__.py` has no origin, and hides no package.
        if spec and spec.origin:
            raise NeedsColdStart(f"{spec.origin} has the name of a module that is imported already")


@contextlib.contextmanager
def _noting_reads_of_variables() -> Iterator[set[str]]:
    names: set[str] = set()
    environ_class: Any = type(os.environ)
    read = environ_class.__getitem__

    def read_and_note(environ: Any, name: str) -> Any:
        # A copy of all variables is for a child process, and decides nothing here.
        if sys._getframe(1).f_code.co_name not in ("copy", "__iter__"):
            names.add(os.fsdecode(name))
        return read(environ, name)

    environ_class.__getitem__ = read_and_note
    try:
        yield names
    finally:
        environ_class.__getitem__ = read


def _excuse_pytest_plugins() -> None:
    """Keep pytest from warning that it can't rewrite the assertions of a library, such as anyio, that has a plugin."""
    for entry_point in importlib.metadata.entry_points(group="pytest11"):
        package = sys.modules.get(entry_point.module.partition(".")[0])
        if package:
            package.__doc__ = f"{package.__doc__ or ''}\nPYTEST_DONT_REWRITE"


def _index_module_files() -> None:
    """Have `inspect` resolve every module's path now. Otherwise each process would, as vLLM registers its first op."""
    inspect.getmodule(compile("", "a file of no module", "exec"))
