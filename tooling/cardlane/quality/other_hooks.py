"""Find and run a project's pre-commit hooks other than ruff's and cardlane's."""

import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cardlane.config import Project
from cardlane.git import Repository, environment_without_repository
from cardlane.phrases import counted
from cardlane.pythons.cached_env import ensure_python
from cardlane.pythons.hook_config import DEFAULT_STAGE, OLD_STAGE_NAMES, HookConfig, read_hook_config, spell_stages
from cardlane.pythons.pins import wanted_requirement
from cardlane.pythons.probe import ask_python
from cardlane.quality.checkout_copy import copy_checkout
from cardlane.quality.paths import is_under_any
from cardlane.quality.ruff.hook_calls import COMMAND_BY_HOOK_ID, is_ruff_alone
from cardlane.text import one_line

CHECK_HOOK = "cardlane-check"
OWN_HOOKS = ("cardlane-format", "cardlane-lint", CHECK_HOOK)
# A word of an `entry`, also inside a shell's script.
_WORD = re.compile(r"""[^\s'";&|()]+""")

# A hook's stages may come from its repository's manifest, which only pre-commit has.
_LIST_HOOKS = """\
import sys
from pre_commit.clientlib import load_config
from pre_commit.repository import all_hooks
from pre_commit.store import Store
answer = [[hook.id, hook.alias, list(hook.stages)] for hook in all_hooks(load_config(sys.argv[1]), Store())]
"""


@dataclass(frozen=True)
class HooksResult:
    passed: bool
    # What was not checked, in words for the summary.
    omissions: Sequence[str] = ()


def list_other_hooks(project: Project) -> list[str]:
    """Return the ids of the other hooks. If pre-commit started cardlane there are none, because it runs them too."""
    if _is_started_by_pre_commit():
        return []
    config = read_hook_config(project)
    covered = _list_covered_hooks(config)
    return [hook.id for hook in config.hooks if hook.id not in covered]


def is_check_left_to_its_hook(project: Project) -> bool:
    """Tell whether pre-commit is running `cardlane check` too. Then `lint` would report each finding a second time."""
    return _is_started_by_pre_commit() and any(hook.id == CHECK_HOOK for hook in read_hook_config(project).hooks)


def run_other_hooks(project: Project, named_paths: Sequence[str], since: str | None) -> HooksResult:
    """Run the other hooks, once for each stage.

    They run in a copy of the checkout, because many hooks rewrite files and `lint` changes nothing.
    """
    python = _find_pre_commit_python(project)
    config = read_hook_config(project)
    config_path = str(config.file.relative_to(config.top))
    stages = project.lint.hook_stages or (DEFAULT_STAGE,)
    repository = Repository(config.top)
    files = _choose_files(project, repository, named_paths, since)
    untracked = repository.untracked()

    command = [str(python), "-m", "pre_commit", "run", "--show-diff-on-failure", f"--config={config_path}"]
    if files is None:
        command.append("--all-files")
    else:
        # With no name at all, pre-commit would take the staged files. No hook takes a folder.
        command += ["--files", ".", *(f"./{file}" for file in files)]
    env = environment_without_repository()
    covered = _list_covered_hooks(config)
    env["SKIP"] = ",".join([*covered, *_list_skipped_by_user()])

    with tempfile.TemporaryDirectory(prefix="cardlane-") as scratch:
        # Some hooks read the project's name from its folder.
        folder = Path(scratch, config.top.name)
        copy_checkout(config.top, folder)
        _add_ignored_programs(config, folder)
        _announce_new_files(Repository(folder), set(untracked).intersection(files or ()))
        exit_codes = []
        for stage in stages:
            stage_option = f"--hook-stage={OLD_STAGE_NAMES.get(stage, stage)}"
            exit_codes.append(subprocess.run([*command, stage_option], cwd=folder, env=env, check=False).returncode)
        if any(exit_codes):
            return HooksResult(passed=False)
        hooks = ask_python(python, _LIST_HOOKS, [config_path], env=env, cwd=folder)

    omissions = _describe_hooks_left_out([hook for hook in hooks if hook[0] not in covered], stages)
    if files is None and untracked:
        omissions.append(f"pre-commit doesn't check {counted(len(untracked), 'untracked file')}")
    return HooksResult(passed=True, omissions=omissions)


def _list_covered_hooks(config: HookConfig) -> list[str]:
    """Return the ids of the hooks whose work `lint` does itself."""
    do_more_than_ruff = {hook.id for hook in config.hooks if not is_ruff_alone(hook)}
    only_ruff = [hook.id for hook in config.hooks if hook.id not in do_more_than_ruff]
    return [*OWN_HOOKS, *COMMAND_BY_HOOK_ID, *only_ruff]


def _is_started_by_pre_commit() -> bool:
    return bool(os.environ.get("PRE_COMMIT"))


def _list_skipped_by_user() -> list[str]:
    return [name.strip() for name in os.environ.get("SKIP", "").split(",") if name.strip()]


def _find_pre_commit_python(project: Project) -> Path:
    """Return a Python that has pre-commit, in the version that the project asks for."""
    return ensure_python("pre-commit", [wanted_requirement(project, "pre-commit")])


def _choose_files(
    project: Project, repository: Repository, named_paths: Sequence[str], since: str | None
) -> list[str] | None:
    """Return the files for the hooks, counted from the top folder. None stands for pre-commit's `--all-files`."""
    if since is not None:
        files = repository.changed_since(since)
    elif named_paths:
        files = repository.names("ls-files") + repository.untracked()
    elif project.root != repository.folder:
        files = repository.names("ls-files")
    else:
        return None
    return [file for file in files if is_under_any(repository.folder / file, named_paths or [project.root])]


def _add_ignored_programs(config: HookConfig, folder: Path) -> None:
    """Let a hook start a program that git ignores, such as `.venv/bin/pylint`.

    A link to the whole ignored folder would let other hooks write into it.
    """
    entries = " ".join(str(hook.settings.get("entry", "")) for hook in config.hooks)
    for program in _WORD.findall(entries):
        launcher = Path(os.path.realpath(folder / program))
        original = config.top / program
        is_program = os.path.isfile(original) and os.access(original, os.X_OK)
        if is_program and launcher.is_relative_to(folder.resolve()) and not launcher.exists():
            launcher.parent.mkdir(parents=True, exist_ok=True)
            launcher.write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.quote(str(original))} "$@"\n'))
            launcher.chmod(original.stat().st_mode)


def _announce_new_files(copy: Repository, files: set[str]) -> None:
    """Make untracked files known to git, without staging them. Only then does pre-commit see a hook rewrite one."""
    names = [file for file in files if not file.endswith("/")]
    if names:
        options = ["--intent-to-add", "--pathspec-from-file=-", "--pathspec-file-nul"]
        copy.output("add", *options, data=os.fsencode("\0".join(names)), env={"GIT_LITERAL_PATHSPECS": "1"})


def _describe_hooks_left_out(hooks: Sequence[tuple[str, str, list[str]]], stages: Sequence[str]) -> list[str]:
    """Name the hooks that didn't run, and say why. Each hook is its id, its alias and its stages."""
    stage_names = spell_stages(stages)
    skipped_by_user = set(_list_skipped_by_user())
    in_other_stages = []
    skipped = []
    for hook_id, alias, hook_stages in hooks:
        if stage_names.isdisjoint(hook_stages):
            in_other_stages.append(f"{hook_id} [{', '.join(hook_stages)}]")
        elif hook_id in skipped_by_user or alias in skipped_by_user:
            skipped.append(hook_id)

    descriptions = []
    if in_other_stages:
        names = ", ".join(in_other_stages)
        descriptions.append(f"did not run hooks of other stages: {names} (see tool.cardlane.lint.hook-stages)")
    if skipped:
        descriptions.append(f"did not run hooks that SKIP names: {', '.join(skipped)}")
    return [one_line(description) for description in descriptions]
