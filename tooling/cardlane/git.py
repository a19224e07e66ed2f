"""Run git, for the few things that cardlane needs from it."""

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from cardlane.errors import HostError, UsageError

PLAIN_FILE_MODES = ("100644", "100755")
# git keeps one of these in its own folder while an operation waits for the user.
UNFINISHED_OPERATION_PATHS = ("rebase-merge", "rebase-apply", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")
MOST_DIRTY_FILES_NAMED = 5
SHALLOW_CLONE_CURE = "In a shallow clone, fetch more history."
# These tie git to one repository, and git sets some of them for its hooks. They are those of
# `git rev-parse --local-env-vars`, without the two that carry settings such as `safe.directory`.
REPOSITORY_VARIABLES = (
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_INTERNAL_SUPER_PREFIX",
    "GIT_NO_REPLACE_OBJECTS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_REPLACE_REF_BASE",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
)


def environment_without_repository() -> dict[str, str]:
    """Return this process's environment, without the variables that tie git to one repository.

    Give it to each program that may run git in another repository or in a copy, as pip and pre-commit do. Inside a git
    hook, that program would otherwise work on the user's repository and index.
    """
    return {name: value for name, value in os.environ.items() if name not in REPOSITORY_VARIABLES}


@dataclass(frozen=True)
class Entry:
    """A file in a git tree: its mode, and the hash of its content."""

    mode: str
    blob: str

    @property
    def is_plain_file(self) -> bool:
        """Whether it is neither a symbolic link nor a submodule."""
        return self.mode in PLAIN_FILE_MODES


@dataclass(frozen=True)
class Change:
    """A file that differs between two commits. `before` is None for a new file, and `after` for a deleted one."""

    old_path: str
    path: str
    before: Entry | None
    after: Entry | None


@dataclass(frozen=True)
class Repository:
    """A git repository, seen from one of its folders. The folder decides which one, also inside a git hook."""

    folder: Path

    def attempt(
        self, *args: str, data: bytes = b"", env: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        """Run git with `data` as its input and with more variables from `env`. The caller checks the exit status."""
        try:
            return subprocess.run(
                ["git", *args],
                cwd=self.folder,
                input=data,
                env={**environment_without_repository(), **self._find_separate_git_folder(), **(env or {})},
                capture_output=True,
                check=False,
            )
        except FileNotFoundError:
            raise HostError("git is not on PATH.", "Install git.") from None

    def output(self, *args: str, data: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        """Run git and return its output. Raise `HostError` if git fails."""
        process = self.attempt(*args, data=data, env=env)
        if process.returncode != 0:
            raise HostError(f"`git {args[0]}` failed: {error_text(process)}")
        return process.stdout

    def text(self, *args: str, data: bytes = b"", env: Mapping[str, str] | None = None) -> str:
        """Run git, and return its output as text without the white space around it."""
        return os.fsdecode(self.output(*args, data=data, env=env)).strip()

    def names(self, command: str, *args: str) -> list[str]:
        """Run a git command with `-z`, and return the items that it lists."""
        listing = os.fsdecode(self.output(command, "-z", *args))
        return listing.split("\0")[:-1]

    def commit_of(self, revision: str) -> str:
        """Return the hash of the commit that a revision names."""
        process = self.attempt("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        if process.returncode != 0:
            cure = error_text(process) or SHALLOW_CLONE_CURE
            raise UsageError(f"git knows no commit {revision!r} in {self.folder}.", cure)
        return process.stdout.decode().strip()

    def merge_base(self, left: str, right: str) -> str:
        """Return the hash of the commit at which two revisions forked."""
        process = self.attempt("merge-base", self.commit_of(left), self.commit_of(right))
        if process.returncode != 0:
            raise UsageError(f"{left} and {right} have no commit in common.", SHALLOW_CLONE_CURE)
        return process.stdout.decode().strip()

    def changed_since(self, revision: str) -> list[str]:
        """List the files that this branch has changed since it forked from `revision`, committed or not.

        The paths are relative to the folder. Deleted files are left out.
        """
        base = self.merge_base(revision, "HEAD")
        changed = self.names("diff", "--name-only", "--relative", "--diff-filter=d", base, "--")
        return changed + self.untracked()

    def deleted_since(self, revision: str) -> list[str]:
        """List the files that this branch has deleted since it forked from `revision`, and moved files' old paths."""
        base = self.merge_base(revision, "HEAD")
        return self.names("diff", "--name-only", "--relative", "--no-renames", "--diff-filter=D", base, "--")

    def untracked(self) -> list[str]:
        """List the files that git neither tracks nor ignores."""
        return self.names("ls-files", "--others", "--exclude-standard")

    def require_top(self) -> None:
        """Raise `UsageError` unless the folder is the top folder of a repository."""
        process = self.attempt("rev-parse", "--show-cdup")
        path_to_top = process.stdout.strip()
        if process.returncode != 0 or path_to_top:
            raise UsageError(f"{self.folder} is not the top folder of a git repository. Batches work only there.")

    def require_clean(self) -> None:
        """Raise `UsageError` if an operation of git is unfinished, or if a tracked file has uncommitted changes."""
        for name in UNFINISHED_OPERATION_PATHS:
            path = self.folder / self.text("rev-parse", "--git-path", name)
            if path.exists():
                raise UsageError("A rebase, merge or cherry-pick is in progress.", "Finish or abort it first.")
        status_lines = self.names("status", "--porcelain", "--untracked-files=no", "--no-renames")
        if status_lines:
            # Each line has two letters for the status and a space before the path.
            files = ", ".join(line[3:] for line in status_lines[:MOST_DIRTY_FILES_NAMED])
            raise UsageError(
                f"The work tree is dirty: it has uncommitted changes to {files}.", "Commit or stash them first."
            )

    def files(self, commit: str) -> dict[str, Entry]:
        """Return a commit's files by path, without symbolic links and submodules."""
        entries = {}
        for line in self.names("ls-tree", "-r", commit):
            header, _, path = line.partition("\t")
            mode, _, blob = header.split()
            if mode in PLAIN_FILE_MODES:
                entries[path] = Entry(mode, blob)
        return entries

    def changes(self, old_commit: str, new_commit: str) -> list[Change]:
        """List the files that differ between two commits. A renamed file is one change."""
        # For each file, git lists a header and then its path. For a renamed file, it lists both paths.
        fields = iter(self.names("diff-tree", "-r", "-M", old_commit, new_commit))
        changes = []
        for header in fields:
            old_mode, mode, old_blob, blob, status = header.removeprefix(":").split()
            before = Entry(old_mode, old_blob)
            after = Entry(mode, blob)
            path = next(fields)
            if status == "A":
                changes.append(Change(path, path, None, after))
            elif status == "D":
                changes.append(Change(path, path, before, None))
            elif status.startswith("R"):
                changes.append(Change(path, next(fields), before, after))
            else:
                changes.append(Change(path, path, before, after))
        return changes

    def read(self, entry: Entry) -> bytes:
        """Return the content of a file in a tree."""
        return self.output("cat-file", "blob", entry.blob)

    def write_tree(self, commit: str, files: Mapping[str, tuple[str, bytes]]) -> str:
        """Store a commit's tree with a new mode and content for some files, and return the new tree's hash.

        The user's index isn't touched.
        """
        index_info = ""
        for path, (mode, content) in files.items():
            blob = self.text("hash-object", "-w", "--stdin", data=content)
            index_info += f"{mode} {blob}\t{path}\0"
        with self._temporary_index(commit) as env:
            self.output("update-index", "-z", "--index-info", data=os.fsencode(index_info), env=env)
            return self.text("write-tree", env=env)

    @contextlib.contextmanager
    def export(self, commit: str) -> Iterator[Path]:
        """Write all files of a commit into a temporary folder.

        All are needed, because ruff sorts imports by which packages it finds there.
        """
        with tempfile.TemporaryDirectory(prefix="cardlane-") as folder, self._temporary_index(commit) as env:
            root = Path(folder).resolve()
            self.output("checkout-index", "--all", f"--prefix={root}/", env={**env, "GIT_LFS_SKIP_SMUDGE": "1"})
            # This marks the top, so that the search for a config doesn't leave the folder.
            (root / ".git").mkdir()
            yield root

    def _find_separate_git_folder(self) -> dict[str, str]:
        """Return the variables for a project that has no `.git`, and whose repository the user names in `GIT_DIR`."""
        # A temporary copy has no `.git` at first either, but the user is never in it.
        if "GIT_DIR" not in os.environ or not Path.cwd().is_relative_to(self.folder):
            return {}
        if any((folder / ".git").exists() for folder in (self.folder, *self.folder.parents)):
            return {}
        return {
            "GIT_DIR": os.path.abspath(os.environ["GIT_DIR"]),
            "GIT_WORK_TREE": os.path.abspath(os.environ.get("GIT_WORK_TREE", ".")),
        }

    @contextlib.contextmanager
    def _temporary_index(self, commit: str) -> Iterator[dict[str, str]]:
        """Make an index with a commit's files, and yield the variables that make git use it."""
        with tempfile.TemporaryDirectory(prefix="cardlane-") as folder:
            env = {"GIT_INDEX_FILE": os.path.join(folder, "index")}
            self.output("read-tree", commit, env=env)
            yield env


def error_text(process: subprocess.CompletedProcess[bytes]) -> str:
    """Return what a process wrote to stderr."""
    return process.stderr.decode(errors="replace").strip()
