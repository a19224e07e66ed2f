"""Gather all that a run's results depend on."""

import contextlib
import os
import secrets
import time
from collections.abc import Mapping, Sequence

from cardlane.backends.cann import CANN_HOME
from cardlane.config import Lane
from cardlane.devices.software import read_cann_version
from cardlane.paths import PACKAGE_FOLDER
from cardlane.runner.context import RunContext
from cardlane.runner.job_environment import JobEnvironment
from cardlane.runner.request import RunRequest
from cardlane.runner.resume.arguments import digest_value
from cardlane.runner.resume.digests import digest_files
from cardlane.runner.resume.packages import describe_python, digest_code
from cardlane.runner.resume.tree import list_files, list_tracked
from cardlane.runner.resume.variables import digest_variables
from cardlane.store.fingerprint import Fingerprint, LaneFingerprint

SALT_BYTES = 16
STDOUT_AND_STDERR = (1, 2)


def take_fingerprint(
    lanes: Sequence[Lane], environments: Mapping[str, JobEnvironment], context: RunContext
) -> Fingerprint:
    """Take the fingerprint of a run whose lanes are prepared. Raise `HostError` if that is past a limit."""
    request = context.run.request
    project = request.project
    salt = secrets.token_hex(SALT_BYTES)
    if request.resumed and request.resumed.fingerprint:
        # Only digests with the same salt can be compared.
        salt = request.resumed.fingerprint.salt

    started_at = time.time()
    files = list_files(project.root, project.changes.ignore, _list_required_files(request))
    streams = _find_own_streams(files)
    return Fingerprint(
        time=started_at,
        salt=salt,
        cardlane=digest_code(PACKAGE_FOLDER),
        config=digest_value(project.pyproject.get("tool", {}).get("cardlane")),
        lanes=_describe_lanes(lanes, environments, salt, context),
        files=digest_files(project.root, {path: status for path, status in files.items() if path not in streams}),
        streams=streams,
    )


def _list_required_files(request: RunRequest) -> list[str]:
    """List the files that count even under `changes.ignore`. A test may import one, and here no record shows that."""
    project = request.project
    return [project.config_file.name, *list_tracked(project.root), *(job.file for job in request.jobs)]


def _find_own_streams(files: Mapping[str, os.stat_result]) -> tuple[str, ...]:
    """Find the files into which the user has sent cardlane's output, as with `> output.txt`."""
    paths: set[str] = set()
    for descriptor in STDOUT_AND_STDERR:
        with contextlib.suppress(OSError):
            stream = os.fstat(descriptor)
            paths.update(path for path, status in files.items() if os.path.samestat(status, stream))
    return tuple(sorted(paths))


def _describe_lanes(
    lanes: Sequence[Lane], environments: Mapping[str, JobEnvironment], salt: str, context: RunContext
) -> dict[str, LaneFingerprint]:
    root = context.run.request.project.root
    pythons: dict[tuple[str, str], tuple[str, dict[str, str]]] = {}
    described = {}
    for lane in lanes:
        environment = environments[lane.name]
        key = (environment.python, environment.env["PYTHONPATH"])
        if key not in pythons:
            pythons[key] = describe_python(environment, root)
        python, packages = pythons[key]
        env = context.pool.backend.environment(lane)
        platform = {"the chip": _name_chip(lane, context), "Python": python}
        if not context.pool.backend.is_simulated:
            platform["CANN"] = _name_cann(env)
        described[lane.name] = LaneFingerprint(platform, packages, digest_variables(env, root, salt))
    return described


def _name_chip(lane: Lane, context: RunContext) -> str:
    families = sorted({card.family for card in context.pool.host.visible})
    return context.pool.backend.posed_chip(lane) or ", ".join(families)


def _name_cann(env: Mapping[str, str]) -> str:
    home = env.get(CANN_HOME)
    if not home:
        return "none"
    return read_cann_version(home) or os.path.realpath(home)
