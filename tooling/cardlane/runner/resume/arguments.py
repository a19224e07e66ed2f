"""Describe the arguments that decide what a run tests. Those that only say how, such as `--retries`, aren't here."""

import hashlib
import json
from pathlib import Path

from cardlane.lanes import Job
from cardlane.runner.request import RunRequest

DIGEST_LENGTH = 16


def digest_arguments(request: RunRequest) -> dict[str, str]:
    """Return a digest for each kind of argument, by the words that name that kind to the user."""
    root = request.project.root
    shard = None
    if request.shard:
        shard = [request.shard.index, request.shard.count]
    arguments = {
        "the backend": request.backend,
        "the label": request.label,
        "the shard": shard,
        "the chosen jobs and tests": sorted(_describe_job(job, root) for job in request.jobs),
        "the arguments for pytest": _spell_without_root([*request.debugger_options, *request.pytest_args], root),
        "--any-chip": request.any_chip,
    }
    return {name: digest_value(value) for name, value in arguments.items()}


def digest_value(value: object) -> str:
    """Return a short digest of anything that JSON or TOML can contain."""
    text = json.dumps(value, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:DIGEST_LENGTH]


def _describe_job(job: Job, root: Path) -> str:
    # The user's words for a command are in the lane's `args`.
    args = _spell_without_root(list(job.lane.args), root)
    return json.dumps([job.key, job.lane.cards, sorted(job.keep), job.searches, args], sort_keys=True)


def _spell_without_root(words: list[str], root: Path) -> list[str]:
    """Spell words as they would be in any checkout."""
    return [word.replace(str(root), "{root}") for word in words]
