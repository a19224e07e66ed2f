"""Find and run a project's pre-commit hooks other than ruff's and cardlane's."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from cardlane.config import Project
from cardlane.git import Repository
from cardlane.pythons.cached_env import ensure_python
from cardlane.pythons.pins import requirements_named
from cardlane.pythons.requirements import hook_repositories
from cardlane.quality.paths import is_under_any

CHECK_HOOK = "cardlane-check"
# `lint` does the work of these hooks itself.
COVERED_HOOKS = ("ruff", "ruff-check", "ruff-format", "cardlane-format", "cardlane-lint", CHECK_HOOK)


def list_other_hooks(project: Project) -> list[str]:
    """Return the ids of the other hooks. If pre-commit started cardlane there are none, because it runs them too."""
    if _is_started_by_pre_commit():
        return []
    return [hook_id for hook_id in _list_hooks(project) if hook_id not in COVERED_HOOKS]


def is_check_left_to_its_hook(project: Project) -> bool:
    """Tell whether pre-commit is running `cardlane check` too. Then `lint` would report each finding a second time."""
    return _is_started_by_pre_commit() and CHECK_HOOK in _list_hooks(project)


def run_other_hooks(project: Project, named_paths: Sequence[str], since: str | None) -> bool:
    """Run the other hooks, and return whether they passed.

    They run in a copy of the work tree, because many hooks rewrite files and `lint` changes nothing.
    """
    python = _find_pre_commit_python(project)
    repository = Repository(project.root)
    all_files = _list_work_tree_files(repository)

    command = [str(python), "-m", "pre_commit", "run", "--show-diff-on-failure"]
    if named_paths or since:
        if since is None:
            files = all_files
        else:
            files = repository.changed_since(since)
        if named_paths:
            files = [file for file in files if is_under_any(project.root / file, named_paths)]
        command.append("--files")
        command += [f"./{file}" for file in files]
    else:
        command.append("--all-files")
    skipped_hooks = [*COVERED_HOOKS, os.environ.get("SKIP", "")]
    env = {**os.environ, "SKIP": ",".join(skipped_hooks)}

    with tempfile.TemporaryDirectory(prefix="cardlane-") as folder:
        _copy_to_new_repository(project.root, all_files, Path(folder))
        process = subprocess.run(command, cwd=folder, env=env, check=False)
    return process.returncode == 0


def _is_started_by_pre_commit() -> bool:
    return bool(os.environ.get("PRE_COMMIT"))


def _list_hooks(project: Project) -> list[str]:
    hook_ids = []
    for repository in hook_repositories(project):
        for hook in repository["hooks"]:
            hook_ids.append(str(hook.get("id")))
    return hook_ids


def _find_pre_commit_python(project: Project) -> Path:
    """Return a Python that has pre-commit, in the version that the project asks for."""
    requirements = [line for line, _ in requirements_named(project, "pre[-_]commit")]
    return ensure_python("pre-commit", requirements[:1] or ["pre-commit"])


def _list_work_tree_files(repository: Repository) -> list[str]:
    """List the tracked and the new files, without submodules and without the files that were deleted."""
    files = []
    for file in repository.names("ls-files") + repository.untracked():
        path = repository.folder / file
        if os.path.lexists(path) and not path.is_dir():
            files.append(file)
    return files


def _copy_to_new_repository(root: Path, files: Sequence[str], folder: Path) -> None:
    for file in files:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(root / file, folder / file, follow_symlinks=False)
    repository = Repository(folder)
    repository.output("init", "--quiet")
    repository.output("add", "--all", "--force")
