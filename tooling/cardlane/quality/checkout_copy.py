"""Copy a checkout, so that a program can rewrite files, stage and commit without reaching the user's.

The copy is a repository of its own. It has the checkout's files, branch, tags, index and settings, and reads the
history from the checkout's objects.
"""

import os
import shutil
from pathlib import Path

from cardlane.git import UNFINISHED_OPERATION_PATHS, Repository

# Beside the refs and the index, these paths in git's folder change what git answers.
STATE_PATHS = ("shallow", "info/exclude", "info/attributes", "MERGE_MSG", *UNFINISHED_OPERATION_PATHS)
# Each would otherwise come from the checkout's config, and would point back to it or start a daemon.
OWN_SETTINGS = {"bare": "false", "fsmonitor": "false", "hooksPath": os.devnull}
LARGEST_IGNORED_FILE_BYTES = 1 << 20


def copy_checkout(top: Path, folder: Path) -> None:
    """Copy the checkout whose top folder is `top` into `folder`, with its submodules."""
    source = Repository(top)
    copy = Repository(folder)
    folder.mkdir(parents=True, exist_ok=True)
    copy.output("init", "--quiet", "--template=", f"--object-format={source.text('rev-parse', '--show-object-format')}")
    (folder / ".git/objects/info/alternates").write_bytes(os.fsencode(source.git_path("objects")) + b"\n")
    for name in STATE_PATHS:
        _copy_path(source.git_path(name), folder / ".git" / name)
    _copy_refs(source, copy)
    _copy_index(source, copy)
    _include_config(source, copy)
    _copy_work_tree(source, folder)
    # The copied files have new times, so git would read each of them again for every diff.
    copy.attempt("update-index", "-q", "--unmerged", "--refresh")


def _copy_path(source: Path, target: Path) -> None:
    """Copy a file, a link or a folder, if it exists."""
    if not os.path.lexists(source):
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir() and not source.is_symlink():
        shutil.copytree(source, target, symlinks=True)
    else:
        shutil.copy2(source, target, follow_symlinks=False)


def _copy_refs(source: Repository, copy: Repository) -> None:
    commands = b""
    symbolic_refs = []
    for line in source.output("for-each-ref", "--format=%(refname) %(objectname) %(symref)").splitlines():
        name, commit, target = line.split(b" ")
        if target:
            symbolic_refs.append((os.fsdecode(name), os.fsdecode(target)))
        else:
            commands += b"create %s %s\n" % (name, commit)
    copy.output("update-ref", "--stdin", data=commands)

    branch = os.fsdecode(source.attempt("symbolic-ref", "--quiet", "HEAD").stdout).strip()
    if branch:
        symbolic_refs.append(("HEAD", branch))
    else:
        copy.output("update-ref", "--no-deref", "HEAD", source.commit_of("HEAD"))
    for ref_name, ref_target in symbolic_refs:
        copy.output("symbolic-ref", ref_name, ref_target)


def _copy_index(source: Repository, copy: Repository) -> None:
    index = source.git_path("index")
    # A split index keeps most of its entries in these files.
    for shared_part in index.parent.glob("sharedindex.*"):
        _copy_path(shared_part, copy.folder / ".git" / shared_part.name)
    # For its hooks, `git commit --all` names another index, which has what is about to be committed.
    index_of_commit = source.folder / os.environ.get("GIT_INDEX_FILE", index)
    if index_of_commit.parent.resolve() == index.parent.resolve():
        index = index_of_commit
    _copy_path(index.resolve(), copy.folder / ".git/index")


def _include_config(source: Repository, copy: Repository) -> None:
    """Let the copy read the checkout's settings. git never writes to an included file."""
    for name in ("config", "config.worktree"):
        copy.output("config", "--add", "include.path", str(source.git_path(name)))
    # `git config` would put these into the first `core` section, where the included ones would override them.
    with open(copy.folder / ".git/config", "a", encoding="utf-8") as file:
        file.write("[core]\n")
        file.writelines(f"\t{key} = {value}\n" for key, value in OWN_SETTINGS.items())


def _copy_work_tree(source: Repository, folder: Path) -> None:
    files = [*source.names("ls-files"), *source.untracked(), *_list_small_ignored_files(source)]
    for file in dict.fromkeys(files):
        path = source.folder / file
        if path.parent.resolve() != (source.folder.resolve() / file).parent:
            # One of its folders was replaced by a link, and a write through that link would leave the copy.
            continue
        if path.is_symlink() or path.is_file():
            _copy_path(path, folder / file)
        elif (path / ".git").exists():
            copy_checkout(path, folder / file)
        elif path.is_dir():
            # A submodule that isn't checked out.
            (folder / file).mkdir(parents=True, exist_ok=True)


def _list_small_ignored_files(repository: Repository) -> list[str]:
    """List files such as a generated `_version.py`, without those in ignored folders such as `.venv`."""
    files = []
    for file in repository.names("ls-files", "--others", "--ignored", "--exclude-standard", "--directory"):
        path = repository.folder / file
        if path.is_file() and not path.is_symlink() and path.stat().st_size <= LARGEST_IGNORED_FILE_BYTES:
            files.append(file)
    return files
