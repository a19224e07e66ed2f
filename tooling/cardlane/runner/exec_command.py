"""Run any command under a lease, with the user's own terminal."""

import contextlib
import os
import shutil
import signal
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from cardlane import events
from cardlane.backends import BACKENDS, Backend
from cardlane.config import Lane, Project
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
from cardlane.runner.job_environment import build_pythonpath_folder, make_job_environment, private_folder_variables
from cardlane.scheduling.needs import Need, format_ids

STDERR = 2


def execute(
    project: Project, command: Sequence[str], cards: int, backend_name: str, wait: float, container: Container | None
) -> int:
    """Wait for a lease, run the command under it, and return the command's own status."""
    inherited = _list_inherited_descriptors()
    with Interrupts().caught() as interrupts, tempfile.TemporaryDirectory(prefix="cardlane-") as name:
        scratch = Path(name)
        try:
            with interrupts.allowed():
                backend = BACKENDS[backend_name](project, os.environ, _print_notice)
                pool = CardPool(backend, project.ascend, os.environ, scratch, _print_notice)
                env = _make_environment(backend, Lane("exec", cards), project.root, scratch)
                need = Need(cards, ports=ports_set_in(env))
                _require_fit(pool, need)
                _require_program(command[0], env, container)
                lease = _wait_for_lease(pool, need, f"`{' '.join(command)}`", WaitTimer(wait, _print_notice))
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
            spec = CommandSpec(
                command=list(command),
                env=env,
                cwd=os.getcwd(),
                log=None,
                descriptors=list(lease.descriptors),
                inherited=inherited,
                group=_find_terminal_group(),
                cleanup_command=cleanup_command,
                scratch=name,
            )
            _announce(lease, backend)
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


def _print_notice(event: events.Event) -> None:
    if isinstance(event, events.Notice):
        tell(event.text)


def _make_environment(backend: Backend, lane: Lane, root: Path, scratch: Path) -> dict[str, str]:
    """Make the command's environment. A pytest in it has the harness and its plugin, as in a job."""
    folder = build_pythonpath_folder(scratch / "pythonpath", backend)
    entry_points = {"pytest11": ["cardlane.testing.plugin = cardlane.testing.plugin"]}
    write_dist_info(folder, "cardlane_harness", "0", entry_points)
    if backend.is_simulated:
        return dict(make_job_environment(lane, None, backend, root, folder).job_env)
    env = backend.environment(lane)
    import_folders = [str(folder)]
    if env.get("PYTHONPATH"):
        import_folders.append(env["PYTHONPATH"])
    return {**env, "PYTHONPATH": os.pathsep.join(import_folders)}


def _require_fit(pool: CardPool, need: Need) -> None:
    pool.refresh()
    reason = pool.why_it_cannot_fit(need, None)
    if reason:
        raise HostError(f"The command {reason}")


def _require_program(program: str, env: dict[str, str], container: Container | None) -> None:
    """Make sure that there is something to run, so that nobody waits for cards in vain."""
    if container:
        container.fetch_image()
    elif not shutil.which(program, path=env.get("PATH")):
        raise UsageError(f"There is no program {program!r} to run.", "Check its name, and PATH.")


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
