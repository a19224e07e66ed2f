"""The state of a traced shell, and the record of a program that it starts."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field

from cardlane.checks.ci.expressions import BLANK
from cardlane.checks.ci.workspace import WORKSPACE, Workspace
from cardlane.checks.files import ProjectFiles, join_path
from cardlane.checks.values import HOLE, Location

# Stands for the home folder on the CI host.
HOME = "/~"
# The variables in which CI systems name the checkout.
WORKSPACE_VARIABLES = ("GITHUB_WORKSPACE", "CI_PROJECT_DIR", "WORKSPACE", "BUILDKITE_BUILD_CHECKOUT_PATH")


@dataclass(frozen=True)
class Folder:
    """A current folder of a CI job. It relates the paths in commands to the project's files."""

    path: str
    workspace: Workspace
    files: ProjectFiles

    def enter(self, path: str) -> "Folder":
        return dataclasses.replace(self, path=join_path(self.path, path.replace(BLANK, "")))

    def locate(self, path: str) -> str | None:
        """Return the project's file or folder that a path names, from the root. Return None if it has none."""
        absolute = self.enter(path).path
        resolved = self.workspace.resolve(absolute, self.files)
        if not path or resolved is None:
            return None
        is_in_a_clone = self._is_in_a_clone(absolute)
        if absolute.startswith(WORKSPACE) and not is_in_a_clone:
            if self.files.exists(resolved.path):
                return resolved.path
            if resolved.is_certain:
                return None

        located = self._find_in_copy(resolved.path)
        # Another repository may well have a `tests`, but hardly the same folders below it.
        if located and is_in_a_clone and not self.files.is_deep_within(f"{located}/"):
            return None
        return located

    def locate_exactly(self, path: str) -> str | None:
        """Like `locate`, but return None unless the path surely leads into this project's checkout."""
        resolved = self.workspace.resolve(self.enter(path).path, self.files)
        if path and resolved and resolved.is_certain and self.files.exists(resolved.path):
            return resolved.path
        return None

    def locate_file(self, path: str) -> str | None:
        located = self.locate(path)
        if located and self.files.has_file(located):
            return located
        return None

    def locate_self(self) -> str:
        """Return the project's folder that this one is. A folder elsewhere is taken for a copy of the root."""
        return self.locate(".") or "."

    def _find_in_copy(self, path: str) -> str | None:
        """Return the longest end of a path that the project has. An image or a container may have a copy of it."""
        parts = path.split("/")
        for index in range(len(parts)):
            end = "/".join(parts[index:])
            # The copy's own folder often has the name of the project's package.
            is_package = "/" not in end and f"{end}/__init__.py" in self.files.files and "test" not in end
            if self.files.exists(end) and not is_package:
                return end
        return None

    def _is_in_a_clone(self, absolute: str) -> bool:
        path = absolute.removeprefix(f"{WORKSPACE}/")
        return any(f"{path}/".startswith(f"{folder}/") for folder in self.workspace.created)


@dataclass
class Call:
    """A program that a step starts. In its texts, an unknown part is a `HOLE` and an unset one is `BLANK`."""

    words: list[str]
    env: dict[str, str]
    folder: Folder
    place: Location
    # The seconds that `timeout` gives it.
    timeout: float | None = None
    is_background: bool = False
    # False in a branch whose condition isn't known.
    is_certain: bool = True
    # The file after `>` or `>>`.
    output_file: str = ""
    # The project's files and folders that the job has deleted before this call.
    deleted: tuple[str, ...] = ()
    # For a shell script of the project: its path from the root, and the programs that it starts.
    script: str | None = None
    calls: list["Call"] = field(default_factory=list)

    @property
    def program(self) -> str:
        return self.words[0].rpartition("/")[2]

    def walk(self) -> list["Call"]:
        """List this call and all those beneath it."""
        return [self, *(inner for call in self.calls for inner in call.walk())]


@dataclass
class State:
    """What a shell knows. Each variable is a list, which has one item unless the variable is an array."""

    folder: Folder
    variables: dict[str, list[str]] = field(default_factory=dict)
    exported: set[str] = field(default_factory=set)
    # `$0`, `$1` and so on.
    arguments: list[str] = field(default_factory=lambda: [HOLE])
    # The folders to which `popd` goes back.
    saved_folders: list[Folder] = field(default_factory=list)
    previous_folder: Folder | None = None

    @classmethod
    def start(cls, folder: Folder, env: dict[str, str], arguments: Sequence[str] = (HOLE,)) -> "State":
        """Return the state of a new shell that inherits these variables."""
        return cls(folder, {name: [value] for name, value in env.items()}, set(env), list(arguments))

    def copy(self) -> "State":
        return dataclasses.replace(
            self,
            variables=dict(self.variables),
            exported=set(self.exported),
            arguments=list(self.arguments),
            saved_folders=list(self.saved_folders),
        )

    def list_env(self) -> dict[str, str]:
        """Return the variables that a program inherits."""
        return {name: "".join(values[:1]) for name, values in self.variables.items() if name in self.exported}

    def look_up(self, name: str) -> list[str] | None:
        """Return the items of a variable, or None if it isn't set."""
        if name in ("@", "*"):
            return self.arguments[1:]
        if name == "#":
            return [str(len(self.arguments) - 1)]
        if name.isdecimal():
            return self.arguments[int(name[:9]) :][:1] or None
        if name == "PWD":
            return [self.folder.path]
        if name == "BASH_SOURCE":
            return self.arguments[:1]
        if name in self.variables:
            return self.variables[name]
        if name == "HOME":
            return [HOME]
        if name in WORKSPACE_VARIABLES:
            return [WORKSPACE]
        if name in ("?", "$", "!", "RANDOM", "PIPESTATUS") or name.startswith(("GITHUB_", "RUNNER_", "CI_")):
            return [HOLE]
        return None

    def merge(self, other: "State") -> None:
        """Forget what differs from the state at the end of another branch."""
        for name in [*self.variables, *other.variables]:
            if self.variables.get(name) != other.variables.get(name):
                self.variables[name] = [HOLE]
        self.exported |= other.exported
        if self.folder.path != other.folder.path:
            self.folder = dataclasses.replace(self.folder, path=HOLE)
