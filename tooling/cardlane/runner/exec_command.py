"""Run any command under a lease, with the user's own terminal."""

import contextlib
import dataclasses
import os
import shutil
import signal
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cardlane import events
from cardlane.backends import BACKENDS, Backend
from cardlane.config import Lane, Project
from cardlane.config.placeholders import fill_placeholders
from cardlane.errors import HostError, Status, UsageError, tell
from cardlane.leases.card_pool import CardPool
from cardlane.leases.manager import Lease
from cardlane.leases.ports import ports_set_in
from cardlane.leases.wait_timer import WaitTimer
from cardlane.processes.signals import Interrupted, Interrupts
from cardlane.processes.supervisor import POLL_SECONDS, CommandResult, CommandSpec
from cardlane.processes.supervisor_client import Supervisors
from cardlane.pythons.dist_info import write_dist_info
from cardlane.runner.container import Container
from cardlane.runner.job_environment import (
    build_pythonpath_folder,
    make_job_environment,
    name_program,
    private_folder_variables,
)
from cardlane.scheduling.needs import Need, format_ids

STDERR = 2


@dataclass(frozen=True)
class _Start:
    """How the command starts, as far as that is known before the lease."""

    command: Sequence[str]
    env: dict[str, str]
    cwd: Path
    # The lane's target Python.
    python: str = ""


@dataclass(frozen=True)
class ExecRequest:
    """A command, and what it is to get."""

    project: Project
    command: Sequence[str]
    cards: int
    backend: str
    wait: float
    container: Container | None = None
    # The command gets its chip, Python, variables and folder.
    lane: Lane | None = None
    any_chip: bool = False


def execute(request: ExecRequest) -> int:
    """Wait for a lease, run the command under it, and return the command's own status."""
    project = request.project
    container = request.container
    inherited = _list_inherited_descriptors()
    with Interrupts().caught() as interrupts, tempfile.TemporaryDirectory(prefix="cardlane-") as name:
        scratch = Path(name)
        try:
            with interrupts.allowed():
                backend = BACKENDS[request.backend](project, os.environ, print_notice)
                pool = CardPool(backend, project.ascend, os.environ, scratch, print_notice)
                start = _prepare_start(request, backend, scratch)
                command = start.command
                env = start.env
                need = Need(request.cards, _choose_chip(request, backend), ports_set_in(env))
                _require_fit(pool, need, request.lane)
                _require_program(start, container)
                lease = _wait_for_lease(pool, need, f"`{' '.join(command)}`", WaitTimer(request.wait, print_notice))
        except Interrupted:
            return Status.SIGNAL_BASE + (interrupts.received or 0)

        with lease.release:
            lease_variables = pool.leases.variables(lease, env, scratch)
            cleanup_command = []
            if container:
                command = container.build_run_command(command, lease.cards, pool.host, lease_variables)
                cleanup_command = container.build_remove_command()
            else:
                env = {**env, **private_folder_variables(env, scratch), **lease_variables}
            if request.lane:
                command, env = _fill_placeholders(start, env, request.lane)
            spec = CommandSpec(
                command=list(command),
                env=env,
                cwd=str(start.cwd),
                log=None,
                descriptors=list(lease.descriptors),
                inherited=inherited,
                group=_find_terminal_group(),
                cleanup_command=cleanup_command,
                scratch=name,
            )
            _announce(lease, backend)
            if start.cwd != Path.cwd():
                tell(f"The command runs in {start.cwd}, as the lane's jobs do.")
            outcome = _run_supervised(spec, interrupts)
            return _to_exit_status(outcome, interrupts)


def _list_inherited_descriptors() -> list[int]:
    """List the descriptors that our parent gave us, such as that of a shell's `<(...)`."""
    inherited = []
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            # Python's own are not inheritable.
            if descriptor > STDERR and os.get_inheritable(descriptor):
                inherited.append(descriptor)
    return inherited


def print_notice(event: events.Event) -> None:
    """Print the notices of something that is no run, such as the building of an environment."""
    if isinstance(event, events.Notice):
        tell(event.text)


def _prepare_start(request: ExecRequest, backend: Backend, scratch: Path) -> _Start:
    """Make the command's environment. A pytest in it has the harness and its plugin, as in a job."""
    root = request.project.root
    folder = build_pythonpath_folder(scratch / "pythonpath", backend)
    entry_points = {"pytest11": ["cardlane.testing.plugin = cardlane.testing.plugin"]}
    write_dist_info(folder, "cardlane_harness", "0", entry_points)
    if request.lane is None:
        env = _make_plain_environment(backend, Lane("exec", request.cards), root, folder)
        return _Start(request.command, env, Path.cwd())

    cwd = (root / request.lane.cwd).resolve()
    if not cwd.is_dir():
        raise UsageError(f"The `cwd` of lane {request.lane.name}, {cwd}, is not a folder.")
    # Without the lane's own command, whose pytest would look for a run to report to.
    lane = dataclasses.replace(request.lane, command=())
    environment = make_job_environment(lane, None, backend, root, folder)
    command = [name_program(request.command[0], environment), *request.command[1:]]
    return _Start(command, dict(environment.job_env), cwd, environment.python)


def _make_plain_environment(backend: Backend, lane: Lane, root: Path, folder: Path) -> dict[str, str]:
    if backend.is_simulated:
        return dict(make_job_environment(lane, None, backend, root, folder).job_env)
    env = backend.environment(lane)
    import_folders = [str(folder)]
    if env.get("PYTHONPATH"):
        import_folders.append(env["PYTHONPATH"])
    return {**env, "PYTHONPATH": os.pathsep.join(import_folders)}


def _fill_placeholders(start: _Start, env: dict[str, str], lane: Lane) -> tuple[list[str], dict[str, str]]:
    """Return the words and the variables with their placeholders filled, as for a job. There is no `{file}`."""
    values = {"cards": str(lane.cards), "port": env["MASTER_PORT"], "python": start.python}
    command = [fill_placeholders(word, values) for word in start.command]
    filled_env = dict(env)
    if lane.command:
        for name in lane.env:
            filled_env[name] = fill_placeholders(env[name], values)
    return command, filled_env


def _choose_chip(request: ExecRequest, backend: Backend) -> str | None:
    """Return the chip that the cards must have, if any."""
    lane = request.lane
    if lane is None or request.any_chip or backend.posed_chip(lane) == lane.chip:
        return None
    return lane.chip


def _require_fit(pool: CardPool, need: Need, lane: Lane | None) -> None:
    pool.refresh()
    reason = pool.why_it_cannot_fit(need, None)
    if not reason:
        return
    cure = ""
    if lane:
        cure = f"--cards and --any-chip override what lane {lane.name} asks for."
    raise HostError(f"The command {reason}", cure)


def _require_program(start: _Start, container: Container | None) -> None:
    """Make sure that there is something to run, so that nobody waits for cards in vain."""
    if container:
        container.fetch_image()
        return
    program = start.command[0]
    path = program
    if os.sep in program:
        path = str(start.cwd / program)
    if not shutil.which(path, path=start.env.get("PATH")):
        raise UsageError(f"There is no program {program!r} to run in {start.cwd}.", "Check its name, and PATH.")


def _wait_for_lease(pool: CardPool, need: Need, purpose: str, wait_timer: WaitTimer) -> Lease:
    try:
        while True:
            pool.refresh()
            lease = pool.leases.try_lease(need, purpose)
            if lease:
                return lease
            pool.leases.queue_for(need, purpose)
            obstacles = pool.why_it_cannot_fit(need, None) or pool.leases.obstacles(need)
            time.sleep(wait_timer.next_delay(f"the command ({obstacles})"))
    finally:
        pool.leases.leave_queue()


def _find_terminal_group() -> int | None:
    """Return our process group if we have a terminal, which the command can use only from that group."""
    with contextlib.suppress(OSError), open("/dev/tty"):
        return os.getpgrp()
    return None


def _announce(lease: Lease, backend: Backend) -> None:
    noun = "card"
    if len(lease.cards) > 1:
        noun = "cards"
    if backend.is_simulated:
        noun = f"virtual {noun}"
    tell(f"Leased {noun} {format_ids(lease.cards)}.")


def _run_supervised(spec: CommandSpec, interrupts: Interrupts) -> CommandResult:
    """Run the command to its end, and pass on a signal that is sent to us."""
    supervisors = Supervisors()
    process = supervisors.start(spec)
    # Ctrl-C on a shared terminal reaches the command by itself, and is the command's to answer, as a debugger does.
    # Only such a signal has no sender.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    outcome = process.answer()
    while outcome is None:
        sigint = signal.sigtimedwait([signal.SIGINT], 0)
        if sigint and sigint.si_pid and not interrupts.received:
            interrupts.received = signal.SIGINT
        if interrupts.received:
            process.stop(interrupts.received)
        supervisors.wait(POLL_SECONDS)
        outcome = process.answer()
    return outcome


def _to_exit_status(outcome: CommandResult, interrupts: Interrupts) -> int:
    """Return the status that a shell would give for the command."""
    if outcome.leftovers:
        tell(f"The command left processes behind, now ended: {', '.join(outcome.leftovers)}.")
    if outcome.how == "lost":
        raise HostError(f"The command {outcome.error}.")
    if outcome.returncode is None:
        return Status.SIGNAL_BASE + (interrupts.received or signal.SIGTERM)
    if outcome.returncode < 0:
        return Status.SIGNAL_BASE - outcome.returncode
    return outcome.returncode
