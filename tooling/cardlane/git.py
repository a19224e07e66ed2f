"""Run git, for the few things that cardlane needs from it."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cardlane.errors import HostError, UsageError

PLAIN_FILE_MODES = ("100644", "100755")
LINK_MODE = "120000"
SUBMODULE_MODE = "160000"
# What `git ls-files -v` says of a file that is neither `assume-unchanged` nor `skip-worktree`.
WATCHED_FILE_TAG = "H"
# Without these, git may go on writing in the background, or change the files of a submodule.
SETTINGS = ("gc.auto=0", "maintenance.auto=false", "submodule.recurse=false")
# git keeps one of these in its own folder while an operation waits for the user.
UNFINISHED_OPERATION_PATHS = ("rebase-merge", "rebase-apply", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")
MOST_DIRTY_FILES_NAMED = 5
# With these, a diff lists only the moved files.
MOVE_OPTIONS = ("--find-renames", "--diff-filter=R", "--name-status")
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
    # As for `git -c`.
    settings: tuple[str, ...] = SETTINGS
    # An index to use in place of the user's.
    index: Path | None = None

    def with_settings(self, *settings: str) -> "Repository":
        """Return a copy whose git has more settings, each as `KEY=VALUE`."""
        return replace(self, settings=(*self.settings, *settings))

    def without_hooks(self) -> "Repository":
        """Return a copy whose git runs none of the user's hooks."""
        return self.with_settings(f"core.hooksPath={os.devnull}")

    def attempt(
        self, *args: str, data: bytes = b"", env: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        """Run git with `data` as its input and with more variables from `env`. The caller checks the exit status."""
        try:
            return subprocess.run(
                ["git", *args],
                cwd=self.folder,
                input=data,
                env={**self._build_environment(), **(env or {})},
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

    def git_path(self, name: str) -> Path:
        """Return the path of a file in git's own folder."""
        return self.folder / self.text("rev-parse", "--git-path", name)

    def signs_commits(self) -> bool:
        """Tell whether the user has git sign each commit."""
        return self.attempt("config", "--type=bool", "commit.gpgSign").stdout.strip() == b"true"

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
        return self._diff_work_tree(base, "--name-only", "--diff-filter=d") + self.untracked()

    def work_tree_changes(self, commit: str) -> list[Change]:
        """List the tracked files that differ from a commit, in the whole repository. Paths count from its top.

        git has no hash for a file of the work tree, so of `after` only the mode is of use.
        """
        options = ("--no-relative", "--raw", "--no-abbrev", "--no-renames", "--ignore-submodules=untracked")
        fields = self._diff_work_tree(commit, *options)
        changes = []
        for header, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, mode, old_blob, blob, status = header.removeprefix(":").split()
            before = None
            after = None
            if status != "A":
                before = Entry(old_mode, old_blob)
            if status != "D":
                after = Entry(mode, blob)
            changes.append(Change(path, path, before, after))
        return changes

    def deleted_since(self, revision: str) -> list[str]:
        """List the files that this branch has deleted since it forked from `revision`, and moved files' old paths."""
        base = self.merge_base(revision, "HEAD")
        return self._diff_work_tree(base, "--name-only", "--no-renames", "--diff-filter=D")

    def uncommitted_moves(self) -> dict[str, str]:
        """Return the new path of each file that has moved since HEAD, by its old path. Both count from the folder."""
        # A file may be edited so much after `git mv` that only the index still shows the move.
        staged = self.names("diff-index", "--cached", "--relative", *MOVE_OPTIONS, "HEAD", "--")
        return _read_moves(self._diff_work_tree("HEAD", *MOVE_OPTIONS)) | _read_moves(staged)

    def committed_moves(self, commit: str) -> dict[str, str]:
        """Return the new path of each file that a commit moved, by its old path. Both count from the folder."""
        return _read_moves(self.names("diff-tree", "-r", "-m", "--no-commit-id", "--relative", *MOVE_OPTIONS, commit))

    def find_last_deletion(self, paths: Collection[str]) -> tuple[str, list[str]] | None:
        """Find the newest commit that deleted or moved some of these files. Return its hash and those files."""
        # The paths go through stdin, because they may be too many for a command line.
        request = "".join(f"{line}\n" for line in ("HEAD", "--", *paths))
        options = ("-1", "-z", "-m", "--format=%H", "--name-only", "--relative", "--no-renames", "--diff-filter=D")
        quiet_options = ("--no-show-signature", "--no-follow")
        listing = self.output(
            "--literal-pathspecs", "log", *options, *quiet_options, "--stdin", data=os.fsencode(request)
        )
        if not listing:
            return None
        commit, *lines = os.fsdecode(listing).split("\0")
        # git puts a line end between the hash and the first file.
        files = [line.removeprefix("\n") for line in lines]
        return commit, [file for file in files if file in paths]

    def has_commits(self) -> bool:
        """Tell whether the folder is in a repository whose HEAD is a commit."""
        return self.attempt("rev-parse", "--verify", "--quiet", "HEAD").returncode == 0

    def has_commit(self, commit: str) -> bool:
        """Tell whether the clone has a commit."""
        return (
            self.attempt("rev-parse", "--verify", "--quiet", "--end-of-options", f"{commit}^{{commit}}").returncode == 0
        )

    def is_shallow(self) -> bool:
        """Tell whether the clone lacks its older commits."""
        return self.text("rev-parse", "--is-shallow-repository") == "true"

    def untracked(self) -> list[str]:
        """List the files that git neither tracks nor ignores."""
        return self.names("ls-files", "--others", "--exclude-standard")

    def unwatched(self) -> list[str]:
        """List the files whose changes git has been told to ignore."""
        tagged_files = [line.partition(" ") for line in self.names("ls-files", "-v")]
        return [file for tag, _, file in tagged_files if tag != WATCHED_FILE_TAG]

    def require_watched(self, files: Collection[str]) -> None:
        """Raise `UsageError` if one of the files may have changes that `require_clean` doesn't see."""
        for file in self.unwatched():
            # A sparse checkout marks the files that it leaves out in the same way.
            if file in files and os.path.lexists(self.folder / file):
                raise UsageError(
                    f"The work tree may be dirty: git has been told to ignore changes to {file}.",
                    "Undo that with `git update-index --no-assume-unchanged`, or `--no-skip-worktree`.",
                )

    def require_top(self) -> None:
        """Raise `UsageError` unless the folder is the top folder of a repository."""
        process = self.attempt("rev-parse", "--show-cdup")
        path_to_top = process.stdout.strip()
        if process.returncode != 0 or path_to_top:
            raise UsageError(f"{self.folder} is not the top folder of a git repository. Batches work only there.")

    def require_clean(self) -> None:
        """Raise `UsageError` if an operation of git is unfinished, or if a tracked file has uncommitted changes."""
        for name in UNFINISHED_OPERATION_PATHS:
            if self.git_path(name).exists():
                raise UsageError("A rebase, merge or cherry-pick is in progress.", "Finish or abort it first.")
        status_lines = self.names("status", "--porcelain", "--untracked-files=no", "--no-renames")
        if status_lines:
            # Each line has two letters for the status and a space before the path.
            files = ", ".join(line[3:] for line in status_lines[:MOST_DIRTY_FILES_NAMED])
            raise UsageError(
                f"The work tree is dirty: it has uncommitted changes to {files}.", "Commit or stash them first."
            )

    def files(self, commit: str, modes: Collection[str] = PLAIN_FILE_MODES) -> dict[str, Entry]:
        """Return a commit's files by path. By default, that is without symbolic links and submodules."""
        entries = {}
        for line in self.names("ls-tree", "-r", commit):
            header, _, path = line.partition("\t")
            mode, _, blob = header.split()
            if mode in modes:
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
        entries = {}
        for path, (mode, content) in files.items():
            entries[path] = Entry(mode, self.text("hash-object", "-w", "--stdin", data=content))
        with self._temporary_index(commit) as repository:
            repository.stage(entries)
            return repository.text("write-tree")

    def stage(self, entries: Mapping[str, Entry]) -> None:
        """Put entries into the index, by their paths."""
        index_info = "".join(f"{entry.mode} {entry.blob}\t{path}\0" for path, entry in entries.items())
        self.output("update-index", "-z", "--index-info", data=os.fsencode(index_info))

    def read_as_checked_out(self, commit: str, paths: Sequence[str]) -> dict[str, bytes]:
        """Return files of a commit as git would write them, with the user's line endings and filters."""
        path_list = os.fsencode("".join(f"{path}\0" for path in paths))
        with tempfile.TemporaryDirectory(prefix="cardlane-") as folder, self._temporary_index(commit) as repository:
            repository.output("checkout-index", f"--prefix={folder}/", "-z", "--stdin", data=path_list)
            return {path: Path(folder, path).read_bytes() for path in paths}

    @contextlib.contextmanager
    def export(self, commit: str) -> Iterator[Path]:
        """Write all files of a commit into a temporary folder.

        All are needed, because ruff sorts imports by which packages it finds there.
        """
        with tempfile.TemporaryDirectory(prefix="cardlane-") as folder, self._temporary_index(commit) as repository:
            root = Path(folder).resolve()
            repository.output("checkout-index", "--all", f"--prefix={root}/", env={"GIT_LFS_SKIP_SMUDGE": "1"})
            # This marks the top, so that the search for a config doesn't leave the folder.
            (root / ".git").mkdir()
            yield root

    def _diff_work_tree(self, commit: str, *options: str) -> list[str]:
        """List the files that differ from a commit. `git diff` writes to the index, so it gets a copy."""
        with self._private_index() as repository:
            index = self.git_path("index")
            if index.exists():
                # With its time, by which git decides which entries it can trust.
                shutil.copy2(index, str(repository.index))
            return repository.names("diff", "--relative", *options, commit, "--")

    def _build_environment(self) -> dict[str, str]:
        env = {**environment_without_repository(), **self._find_separate_git_folder()}
        if self.index is not None:
            env["GIT_INDEX_FILE"] = str(self.index)
        # Otherwise `git status` writes to the index.
        env["GIT_OPTIONAL_LOCKS"] = "0"
        # This is where `git -c` keeps its settings.
        parameters = [env.get("GIT_CONFIG_PARAMETERS", ""), *(f"'{setting}'" for setting in self.settings)]
        env["GIT_CONFIG_PARAMETERS"] = " ".join(parameters).strip()
        return env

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
    def _temporary_index(self, commit: str) -> Iterator["Repository"]:
        """Make a private index with a commit's files."""
        with self._private_index() as repository:
            repository.output("read-tree", commit)
            yield repository

    @contextlib.contextmanager
    def _private_index(self) -> Iterator["Repository"]:
        """Yield a copy with an empty index of its own, which the user's hooks and `.git` never see."""
        repository = self.without_hooks().with_settings("core.splitIndex=false")
        with tempfile.TemporaryDirectory(prefix="cardlane-") as folder:
            yield replace(repository, index=Path(folder, "index"))


def _read_moves(fields: Sequence[str]) -> dict[str, str]:
    """Read a diff that has three fields for each moved file: the status, the old path and the new path."""
    return dict(zip(fields[1::3], fields[2::3], strict=True))


def find_inner_repository(root: Path, file: Path) -> Path | None:
    """Return the submodule or other repository below `root` that a file is in, or that a link to it leads into."""
    root = root.resolve()
    for folder in file.resolve().parents:
        if root not in folder.parents:
            break
        if (folder / ".git").exists():
            return folder.relative_to(root)
    return None


def error_text(process: subprocess.CompletedProcess[bytes]) -> str:
    """Return what a process wrote to stderr."""
    return process.stderr.decode(errors="replace").strip()
