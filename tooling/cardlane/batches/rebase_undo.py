"""Make sure that a git rebase loses no file, and put the checkout back if it fails.

`git rebase --abort` isn't enough. git may fail while it writes the first files, when there is no rebase to abort yet.
"""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from cardlane.errors import CardlaneError, UsageError
from cardlane.files import replace_file
from cardlane.git import Repository

# Going back needs room for a new index and for some small files.
SPARE_BYTES = 1 << 18


class RebaseUndo:
    """A clean checkout before a rebase of `commits` onto `onto`. Raises `UsageError` if git would overwrite work."""

    def __init__(self, repository: Repository, onto: str, commits: Sequence[str]) -> None:
        self._repository = repository.without_hooks()
        self._root = repository.folder
        self._head = self._read_head()
        self._tracked = set(repository.names("ls-files"))
        self._touched = self._list_touched_paths(onto, commits)
        self._require_no_untracked_file_in_the_way()
        repository.require_watched(self._touched)

        new_paths = {str(path) for file in self._touched for path in _with_parents(file)}
        self._absent = sorted(path for path in new_paths if not os.path.lexists(self._root / path))
        # `git rebase --abort` resets these too, though `git status` doesn't show their changes.
        self._unwatched_contents = {}
        for path in repository.unwatched():
            file = self._root / path
            if file.is_file() and not file.is_symlink():
                self._unwatched_contents[file] = file.read_bytes()

    @contextlib.contextmanager
    def reserving_space(self) -> Iterator[None]:
        """Hold some disk space for the length of a block, so that `undo` has room even if git fills the disk."""
        index = self._repository.git_path("index")
        with tempfile.TemporaryFile(dir=index.parent) as ballast:
            ballast.write(os.urandom(index.stat().st_size + SPARE_BYTES))
            ballast.flush()
            yield

    def undo(self) -> bool:
        """Put back the branch, the index and the files, and return whether that worked."""
        self._remove_new_paths()
        self._repository.attempt("rebase", "--abort")
        if self._read_head() != self._head:
            return False
        self._repository.attempt("reset", "--quiet")
        damaged = self._touched.intersection(self._repository.names("diff-files", "--name-only"))
        path_list = os.fsencode("".join(f"{path}\0" for path in damaged))
        self._repository.attempt("checkout-index", "--force", "--index", "-z", "--stdin", data=path_list)
        for file, content in self._unwatched_contents.items():
            if not file.exists() or file.read_bytes() != content:
                replace_file(file, content)
        try:
            self._repository.require_clean()
        except CardlaneError:
            return False
        return True

    def _read_head(self) -> str:
        """Return HEAD's commit and the name of its branch."""
        return self._repository.text("rev-parse", "HEAD", "--symbolic-full-name", "HEAD")

    def _list_touched_paths(self, onto: str, commits: Sequence[str]) -> set[str]:
        paths = set(self._repository.names("diff-tree", "-r", "--name-only", "HEAD", onto))
        for commit in commits:
            paths.update(self._repository.names("diff-tree", "-r", "--name-only", f"{commit}^", commit))
        return paths

    def _require_no_untracked_file_in_the_way(self) -> None:
        """git itself would overwrite a file that it ignores, without a word."""
        for path in sorted(self._touched - self._tracked):
            in_the_way = self._list_untracked_at(path)
            if in_the_way:
                raise UsageError(
                    f"The rebase would overwrite {in_the_way[0]}, which is not in git.", "Move that file first."
                )

    def _list_untracked_at(self, path: str) -> list[str]:
        for part in _with_parents(path):
            file = self._root / part
            if str(part) in self._tracked or not os.path.lexists(file):
                return []
            if file.is_symlink() or not file.is_dir():
                return [str(part)]
        # git leaves another repository alone. It may be the submodule that the rebase adds.
        if (self._root / path / ".git").exists():
            return []
        return self._repository.names("ls-files", "--others", "--", f":(literal){path}")

    def _remove_new_paths(self) -> None:
        # In reverse, so that a folder comes after what is in it.
        for path in reversed(self._absent):
            file = self._root / path
            # Through a new link, the path could name a file of the user.
            if file.parent.resolve() != self._root.resolve() / PurePosixPath(path).parent:
                continue
            # It may never have been written, or be a folder in which somebody else has put a file.
            with contextlib.suppress(OSError):
                if file.is_dir() and not file.is_symlink():
                    file.rmdir()
                else:
                    file.unlink()


def _with_parents(path: str) -> list[PurePosixPath]:
    """List a path's folders, the outermost first, and then the path."""
    file = PurePosixPath(path)
    return [*reversed(file.parents[:-1]), file]
