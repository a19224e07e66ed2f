"""The few things that cardlane asks of git."""

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from cardlane.errors import HostError, UsageError

PLAIN_FILE_MODES = ("100644", "100755")


@dataclass(frozen=True)
class Entry:
    mode: str
    blob: str


@dataclass(frozen=True)
class Change:
    """A file between two commits. A side on which it doesn't exist is None."""

    old_path: str
    path: str
    before: Entry | None
    after: Entry | None


@dataclass(frozen=True)
class Repository:
    folder: Path

    def attempt(
        self, *words: str, data: bytes = b"", env: Mapping[str, str] | None = None
    ) -> "subprocess.CompletedProcess[bytes]":
        try:
            return subprocess.run(
                ["git", *words],
                cwd=self.folder,
                input=data,
                env={**os.environ, **(env or {})},
                capture_output=True,
                check=False,
            )
        except FileNotFoundError:
            raise HostError("git is not on PATH.", "Install git.") from None

    def output(self, *words: str, data: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        if (done := self.attempt(*words, data=data, env=env)).returncode:
            raise HostError(f"`git {words[0]}` failed: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout

    def text(self, *words: str, data: bytes = b"", env: Mapping[str, str] | None = None) -> str:
        return os.fsdecode(self.output(*words, data=data, env=env)).strip()

    def names(self, command: str, *words: str) -> list[str]:
        return os.fsdecode(self.output(command, "-z", *words)).split("\0")[:-1]

    def commit_of(self, revision: str) -> str:
        done = self.attempt("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        if done.returncode:
            why = done.stderr.decode(errors="replace").strip() or "In a shallow clone, fetch more history."
            raise UsageError(f"git knows no commit {revision!r} in {self.folder}.", why)
        return done.stdout.decode().strip()

    def merge_base(self, left: str, right: str) -> str:
        if (done := self.attempt("merge-base", self.commit_of(left), self.commit_of(right))).returncode:
            raise UsageError(f"{left} and {right} have no commit in common.", "In a shallow clone, fetch more history.")
        return done.stdout.decode().strip()

    def changed_since(self, revision: str) -> list[str]:
        """What this branch has changed since it left `revision`, committed or not, counted from the folder."""
        changed = self.names(
            "diff", "--name-only", "--relative", "--diff-filter=d", self.merge_base(revision, "HEAD"), "--"
        )
        return [*changed, *self.untracked()]

    def deleted_since(self, revision: str) -> list[str]:
        """The old paths of moved files too."""
        base = self.merge_base(revision, "HEAD")
        return self.names("diff", "--name-only", "--relative", "--no-renames", "--diff-filter=D", base, "--")

    def untracked(self) -> list[str]:
        return self.names("ls-files", "--others", "--exclude-standard")

    def require_top(self) -> None:
        done = self.attempt("rev-parse", "--show-cdup")
        if done.returncode or done.stdout.strip():
            raise UsageError(f"{self.folder} is not the top of a git repository, which batches need.")

    def require_clean(self) -> None:
        for state in ("rebase-merge", "rebase-apply", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"):
            if (self.folder / self.text("rev-parse", "--git-path", state)).exists():
                raise UsageError("A rebase, merge or cherry-pick is under way.", "Finish or abort it first.")
        if dirty := self.names("status", "--porcelain", "--untracked-files=no", "--no-renames"):
            names = ", ".join(line[3:] for line in dirty[:5])
            raise UsageError(
                f"The work tree is dirty: it has uncommitted changes to {names}.", "Commit or stash them first."
            )

    def files(self, commit: str) -> dict[str, Entry]:
        """Without links and submodules."""
        listed = (line.partition("\t") for line in self.names("ls-tree", "-r", commit))
        entries = {path: Entry(*about.split()[::2]) for about, _, path in listed}
        return {path: entry for path, entry in entries.items() if entry.mode in PLAIN_FILE_MODES}

    def changes(self, before: str, after: str, *, find_renames: bool = True) -> list[Change]:
        fields = iter(self.names("diff-tree", "-r", "-M" if find_renames else "--no-renames", before, after))
        changes = []
        for about in fields:
            old_mode, mode, old_blob, blob, kind = about.removeprefix(":").split()
            old_path = next(fields)
            path = next(fields) if kind.startswith("R") else old_path
            sides = (None if kind == "A" else Entry(old_mode, old_blob), None if kind == "D" else Entry(mode, blob))
            changes.append(Change(old_path, path, *sides))
        return changes

    def read(self, entry: Entry) -> bytes:
        return self.output("cat-file", "blob", entry.blob)

    def tree_with(self, commit: str, files: Mapping[str, tuple[str, bytes]]) -> str:
        """A commit's tree with some files' modes and contents replaced. The user's index isn't touched."""
        lines = [
            f"{mode} {self.text('hash-object', '-w', '--stdin', data=content)}\t{path}\0"
            for path, (mode, content) in files.items()
        ]
        with self._scratch_index(commit) as env:
            self.output("update-index", "-z", "--index-info", data=os.fsencode("".join(lines)), env=env)
            return self.text("write-tree", env=env)

    @contextlib.contextmanager
    def exported(self, commit: str) -> Iterator[Path]:
        """The commit's whole tree in a temporary folder. ruff sorts imports by which packages it finds there."""
        with tempfile.TemporaryDirectory(prefix="cardlane-") as folder, self._scratch_index(commit) as env:
            tree = Path(folder).resolve()
            self.output("checkout-index", "--all", f"--prefix={tree}/", env={**env, "GIT_LFS_SKIP_SMUDGE": "1"})
            # It marks the top, so that the search for a config doesn't leave the tree.
            (tree / ".git").mkdir()
            yield tree

    @contextlib.contextmanager
    def _scratch_index(self, commit: str) -> Iterator[dict[str, str]]:
        with tempfile.TemporaryDirectory(prefix="cardlane-") as folder:
            env = {"GIT_INDEX_FILE": os.path.join(folder, "index")}
            self.output("read-tree", commit, env=env)
            yield env
