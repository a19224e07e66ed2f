"""A project's pre-commit hooks, beyond ruff's and cardlane's."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from cardlane.config import Project
from cardlane.git import Repository
from cardlane.pythons.cached_env import python_with
from cardlane.pythons.pins import requirements_named
from cardlane.pythons.requirements import hook_repositories

# `lint` gives the verdict of these itself.
COVERED_HOOKS = ("ruff", "ruff-check", "ruff-format", "cardlane-format", "cardlane-lint", "cardlane-check")


def other_hooks(project: Project) -> list[str]:
    """None where pre-commit is what runs us, since it runs them too."""
    repositories = [] if os.environ.get("PRE_COMMIT") else hook_repositories(project)
    return [
        str(hook.get("id")) for repo in repositories for hook in repo["hooks"] if hook.get("id") not in COVERED_HOOKS
    ]


def is_check_left_to_its_hook(project: Project) -> bool:
    """Where pre-commit runs both hooks, each finding would come twice."""
    repositories = hook_repositories(project) if os.environ.get("PRE_COMMIT") else []
    return any(hook.get("id") == "cardlane-check" for repo in repositories for hook in repo["hooks"])


def run_other_hooks(project: Project, named: Sequence[str], since: str | None) -> bool:
    """In a copy of the work tree, because many hooks rewrite files and `lint` changes nothing."""
    pin = next((line for line, _ in requirements_named(project, "pre[-_]commit")), "pre-commit")
    python, original = python_with("pre-commit", [pin]), Repository(project.root)
    present = [
        file for file in (*original.names("ls-files"), *original.untracked()) if not (project.root / file).is_dir()
    ]
    present = [file for file in present if os.path.lexists(project.root / file)]
    chosen = [
        file
        for file in (present if since is None else original.changed_since(since))
        if any((project.root / file).is_relative_to(path) for path in named or [str(project.root)])
    ]
    with tempfile.TemporaryDirectory(prefix="cardlane-") as folder:
        for file in present:
            Path(folder, file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(project.root / file, Path(folder, file), follow_symlinks=False)
        for words in (["init", "--quiet"], ["add", "--all", "--force"]):
            Repository(Path(folder)).output(*words)
        files = ["--files", *(f"./{file}" for file in chosen)] if named or since else ["--all-files"]
        env = {**os.environ, "SKIP": ",".join([*COVERED_HOOKS, os.environ.get("SKIP", "")])}
        command = [str(python), "-m", "pre_commit", "run", "--show-diff-on-failure", *files]
        return subprocess.run(command, cwd=folder, env=env, check=False).returncode == 0
