"""Any command under a lease, with the user's own terminal."""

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
from cardlane.processes.supervisor_client import SupervisedProcess, Supervisors
from cardlane.pythons.dist_info import write_dist_info
from cardlane.runner.container import Container
from cardlane.runner.job_environment import build_pythonpath_folder, make_job_environment, own_folders
from cardlane.scheduling.needs import Need, format_ids


def execute(
    project: Project, command: Sequence[str], cards: int, backend_name: str, wait: float, container: Container | None
) -> int:
    """The command's own status."""
    inherited = _inherited_descriptors()
    with Interrupts().caught() as interrupts, tempfile.TemporaryDirectory(prefix="cardlane-") as name:
        try:
            with interrupts.allowed():
                backend = BACKENDS[backend_name](project, os.environ, _show)
                pool = CardPool(backend, project.ascend, os.environ, scratch := Path(name), _show)
                env = _environment(backend, Lane("exec", cards), project.root, scratch)
                need = Need(cards, ports=ports_set_in(env))
                pool.survey()
                if reason := pool.why_it_cannot_fit(need, None):
                    raise HostError(f"The command {reason}")
                if container:
                    container.fetch_image()
                elif not shutil.which(command[0], path=env.get("PATH")):
                    raise UsageError(f"There is no program {command[0]!r} to run.", "Check its name, and PATH.")
                lease = _wait_for_lease(pool, need, f"`{' '.join(command)}`", WaitTimer(wait, _show))
        except Interrupted:
            return Status.SIGNAL_BASE + (interrupts.received or 0)
        with lease.release:
            leased = pool.leases.variables(lease, env, scratch)
            order = CommandSpec(
                command=container.command(command, lease, pool.host, leased) if container else list(command),
                env=env if container else {**env, **own_folders(env, scratch), **leased},
                cwd=os.getcwd(),
                log=None,
                descriptors=list(lease.descriptors),
                inherited=inherited,
                group=os.getpgrp() if _has_terminal() else None,
                cleanup_command=container.removal if container else [],
                scratch=name,
            )
            tell(f"Holding {'virtual ' * backend.is_simulated}card{'s' * (cards > 1)} {format_ids(lease.cards)}.")
            supervisors = Supervisors()
            return _status(_see_through(supervisors.start(order), supervisors, interrupts), interrupts)


def _inherited_descriptors() -> list[int]:
    """Such as that of a shell's `<(...)`. Python's own are not inheritable."""
    inherited = []
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            inherited += [descriptor] * (descriptor > 2 and os.get_inheritable(descriptor))
    return inherited


def _show(event: events.Event) -> None:
    if isinstance(event, events.Notice):
        tell(event.text)


def _environment(backend: Backend, lane: Lane, root: Path, scratch: Path) -> dict[str, str]:
    """A pytest in it has the harness and its plugin, as in a job."""
    bridge = build_pythonpath_folder(scratch / "bridge", backend)
    write_dist_info(
        bridge, "cardlane_harness", "0", {"pytest11": ["cardlane.testing.plugin = cardlane.testing.plugin"]}
    )
    if backend.is_simulated:
        return dict(make_job_environment(lane, None, backend, root, bridge).job_env)
    env = backend.environment(lane)
    return env | {"PYTHONPATH": os.pathsep.join(filter(None, (str(bridge), env.get("PYTHONPATH"))))}


def _wait_for_lease(pool: CardPool, need: Need, purpose: str, wait_timer: WaitTimer) -> Lease:
    try:
        while True:
            pool.survey()
            if lease := pool.leases.try_lease(need, purpose):
                return lease
            pool.leases.queue_for(need, purpose)
            time.sleep(
                wait_timer.next_delay(
                    f"the command ({pool.why_it_cannot_fit(need, None) or pool.leases.obstacles(need)})"
                )
            )
    finally:
        pool.leases.leave_queue()


def _has_terminal() -> bool:
    with contextlib.suppress(OSError), open("/dev/tty"):
        return True
    return False


def _see_through(supervised: SupervisedProcess, supervisors: Supervisors, interrupts: Interrupts) -> CommandResult:
    # Ctrl-C on a shared terminal reaches the command by itself, and is the command's to answer, as a debugger does.
    # Only such a signal has no sender.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    while (answer := supervised.answer()) is None:
        if (sent := signal.sigtimedwait([signal.SIGINT], 0)) and sent.si_pid:
            interrupts.received = interrupts.received or signal.SIGINT
        if interrupts.received:
            supervised.stop(interrupts.received)
        supervisors.wait(POLL_SECONDS)
    return answer


def _status(answer: CommandResult, interrupts: Interrupts) -> int:
    if answer.leftovers:
        tell(f"The command left processes behind, now ended: {', '.join(answer.leftovers)}.")
    if answer.how == "lost":
        raise HostError(f"The command {answer.error}.")
    if answer.returncode is None:
        return Status.SIGNAL_BASE + (interrupts.received or signal.SIGTERM)
    return answer.returncode if answer.returncode >= 0 else Status.SIGNAL_BASE - answer.returncode
