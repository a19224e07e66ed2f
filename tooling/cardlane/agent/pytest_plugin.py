"""The runner's plugin inside a job's pytest.

It adds a `JobFilter`, which picks the job's tests, and a `Reporter`, which tells the runner what happens to them.
`protocol` lists the messages, and `cardlane.runner.job_messages` reads them.
"""

import contextlib
import dataclasses
import json
import os
from collections.abc import Generator
from pathlib import Path

import pytest

from cardlane.agent import protocol
from cardlane.agent.card_skips import CardSkips
from cardlane.agent.channel import Channel
from cardlane.agent.command_session import (
    PARENT_VARIABLE,
    SPEC_VARIABLE,
    close_session,
    count_local_ranks,
    open_session,
)
from cardlane.agent.job_files import JobFiles
from cardlane.agent.job_filter import JobFilter
from cardlane.agent.job_spec import JobSpec
from cardlane.agent.process_facts import list_awaited_at_exit
from cardlane.agent.reporter import Reporter

SPEC = pytest.StashKey[JobSpec]()
CHANNEL = pytest.StashKey[Channel]()
# Only a pytest beneath a command has it.
LOCAL_RANKS = pytest.StashKey[int]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(protocol.JOB_SPEC_OPTION, dest="cardlane_job", help="the job's spec; cardlane passes this itself")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    """Read the spec, and report a conftest that fails. pytest has one exit status for that and for bad usage."""
    spec = _read_spec(early_config)
    if spec is None:
        return (yield)
    channel = Channel(spec.messages)
    early_config.stash[SPEC] = spec
    early_config.stash[CHANNEL] = channel
    # Before the conftests, which may make skip marks as they are imported.
    early_config.pluginmanager.register(CardSkips(spec))
    if not spec.allows_pytest_cov:
        _turn_pytest_cov_off(early_config)
    try:
        return (yield)
    except Exception:
        channel.send(protocol.BROKEN_CONFTEST)
        raise


def _read_spec(early_config: pytest.Config) -> JobSpec | None:
    """Return the job's spec, or None if this pytest is none of the job's, as when a test has started it."""
    options = early_config.known_args_namespace
    if options.cardlane_job:
        return JobSpec(**json.loads(Path(options.cardlane_job).read_bytes()))

    spec_file = os.environ.get(SPEC_VARIABLE)
    parent = os.environ.get(PARENT_VARIABLE)
    if not spec_file or (parent and not _is_worker_of_parent()):
        return None
    spec = JobSpec(**json.loads(Path(spec_file).read_bytes()))
    # Uncaptured, output reaches the log as it is written, and survives a pytest that is killed.
    options.capture = "no"
    if parent:
        return dataclasses.replace(spec, messages=parent)
    early_config.stash[LOCAL_RANKS] = count_local_ranks()
    return dataclasses.replace(spec, messages=open_session(spec.messages))


def _is_worker_of_parent() -> bool:
    return "PYTEST_XDIST_WORKER" in os.environ and "PYTEST_CURRENT_TEST" not in os.environ


def _turn_pytest_cov_off(early_config: pytest.Config) -> None:
    """Turn pytest-cov off before it starts. It would hold one file against the floor of all, and stop `--coverage`."""
    options = early_config.known_args_namespace
    if getattr(options, "cov_source", None):
        options.no_cov = True
        text = "pytest-cov is off, and its floor isn't checked. `cardlane run --coverage` measures each job."
        early_config.stash[CHANNEL].send(protocol.WARNING, text=text)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    if SPEC not in config.stash:
        return
    spec = config.stash[SPEC]
    channel = config.stash[CHANNEL]
    files = JobFiles(spec, config.rootpath)
    config.pluginmanager.register(JobFilter(spec, files, channel))
    if _is_xdist_worker(config):
        # Its reports reach its controller, which sends them.
        return

    config.pluginmanager.register(Reporter(spec, files, channel))
    basetemp = getattr(config.option, "basetemp", None)
    if basetemp:
        # pytest empties this folder as it starts, and other jobs are using it.
        os.makedirs(basetemp, exist_ok=True)
        name = Path(spec.log).stem
        if LOCAL_RANKS in config.stash:
            name += f".{os.getpid()}"
        config.option.basetemp = os.path.join(basetemp, name)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, int, int]:
    """Send pytest's exit status as soon as it has one. A thread of a test may keep the process alive for ever."""
    try:
        status = yield
    except pytest.UsageError:
        _conclude(config, pytest.ExitCode.USAGE_ERROR)
        raise
    _conclude(config, status)
    return status


def _conclude(config: pytest.Config, status: int) -> None:
    if SPEC in config.stash and not _is_xdist_worker(config):
        waits_for = []
        # The tests may have left `threading` or `multiprocessing` patched.
        with contextlib.suppress(Exception):
            waits_for = list_awaited_at_exit()
        config.stash[CHANNEL].send(protocol.VERDICT, status=int(status), waits_for=waits_for)
    if LOCAL_RANKS in config.stash:
        with contextlib.suppress(Exception):
            close_session(Path(config.stash[SPEC].messages), status, config.stash[LOCAL_RANKS])


def _is_xdist_worker(config: pytest.Config) -> bool:
    return hasattr(config, "workerinput")
