"""Refuse the jobs that could not run their files, before any card is leased."""

import os
from collections.abc import Sequence

from cardlane.config import Project
from cardlane.config.placeholders import fill_placeholders, list_placeholders
from cardlane.errors import UsageError, tell
from cardlane.lanes.commands import (
    find_python_script,
    find_rank_count,
    find_script,
    list_command_words,
    list_pytest_words,
    runs_pytest,
    spell_from_cwd,
)
from cardlane.lanes.discovery import contains_tests
from cardlane.lanes.jobs import Job
from cardlane.lanes.pytest_args import read_pytest_args
from cardlane.lanes.scripts import only_defines_helpers, only_defines_tests
from cardlane.node_id import NodeId
from cardlane.phrases import counted


def require_runnable_jobs(project: Project, jobs: Sequence[Job]) -> None:
    """Raise `UsageError` for the first job that is set up wrongly."""
    for job in jobs:
        is_plain = not job.lane.command and not job.lane.args and job.lane.cwd == "."
        if is_plain or not job.starts_process:
            continue
        key = f"{project.config_file}: tool.cardlane.lanes.{job.lane.name}"
        # `prepare` may make the folder and the script.
        if not job.lane.prepare and not os.path.isdir(project.root / job.lane.cwd):
            raise UsageError(f"{key}.cwd names {job.lane.cwd!r}, which is not a folder.")
        _require_usable_test_paths(project, job, key)
        if job.lane.command:
            _require_whole_file(job)
            _require_script_that_runs(project, job, key)
            _require_a_card_for_each_rank(job, key)


def _require_usable_test_paths(project: Project, job: Job, key: str) -> None:
    """Check the tests that a lane's words give to pytest. A job with a file of its own would leave them out."""
    for argument in read_pytest_args(list_pytest_words(job.lane)):
        word = argument.words[0]
        if argument.option is not None or not word or list_placeholders(word):
            continue
        path = project.root / job.lane.cwd / NodeId.parse(word).path
        # An option that a conftest adds may take any word, or any path that isn't a test file.
        is_test_file = os.path.isfile(path) and contains_tests(path)
        if argument.may_belong_to_option and not is_test_file:
            continue
        if not job.lane.paths:
            if path.suffix == ".py" and not job.lane.prepare and not os.path.exists(path):
                raise UsageError(f"{key}.command gives pytest {word}, which doesn't exist.")
        elif os.path.exists(path) and os.path.normpath(word) != spell_from_cwd(job.file, job.lane):
            raise UsageError(
                f"{key} gives pytest {word} as an argument, but a job runs only what `paths` has for it.",
                "Move it to `paths`, or choose tests with -k. If it is the value of an option, join the two with '='.",
            )


def _require_whole_file(job: Job) -> None:
    takes_node_ids = runs_pytest(job.lane) and "{file}" in list_command_words(job.lane)
    if job.only and not job.known_tests and not takes_node_ids:
        raise UsageError(
            f"Lane {job.lane.name} can't run {job.only[0]} alone, because its command doesn't give {{file}} to pytest.",
            f"Name the whole file, {job.file}.",
        )


def _require_a_card_for_each_rank(job: Job, key: str) -> None:
    ranks = find_rank_count(list_command_words(job.lane))
    if ranks and ranks > job.lane.cards:
        raise UsageError(
            f"{key}.command starts {ranks} ranks, and its job has {counted(job.lane.cards, 'card')}.",
            "Raise `cards`, or write {cards} in place of the number.",
        )


def _require_script_that_runs(project: Project, job: Job, key: str) -> None:
    words = list_command_words(job.lane)
    word = find_script(words)
    if word is None or set(list_placeholders(word)) - {"file"}:
        return
    script = fill_placeholders(word, {"file": spell_from_cwd(job.file, job.lane)})
    file = project.root / job.lane.cwd / script
    # An absolute path may be one of another host, and a bare name may be a program on PATH.
    may_be_elsewhere = os.path.isabs(script) or (word == words[0] and "/" not in word)
    if not job.lane.prepare and not may_be_elsewhere and not os.path.exists(file):
        raise UsageError(f"{key}.command runs {script}, which doesn't exist in {project.root / job.lane.cwd}.")
    if word != find_python_script(words) or file.suffix != ".py":
        return
    if only_defines_tests(file):
        raise UsageError(
            f"Lane {job.lane.name} would run {script} as a script, but that file only defines pytest tests. "
            "It would pass without running any of them.",
            'Put "-m", "pytest" before the file in the command, move the file to a lane without a command, '
            "or list it in the lane's `exclude`.",
        )
    if only_defines_helpers(file):
        tell(f"Warning: lane {job.group} runs {script}, which calls nothing. List it in the lane's `exclude`.")
