"""Run a lane's `prepare` command, which has no lease and no time limit."""

import os
import shlex
import socket
from pathlib import Path

from cardlane import events
from cardlane.config import Lane
from cardlane.processes.supervisor import POLL_SECONDS, CommandResult, CommandSpec
from cardlane.processes.supervisor_client import describe_result
from cardlane.runner import log_reader
from cardlane.runner.context import RunContext
from cardlane.runner.job_environment import JobEnvironment, name_program

LOG_FOLDER = "logs/prepare"


def run_prepare(lane: Lane, environment: JobEnvironment, context: RunContext) -> bool:
    """Run the lane's `prepare` command, and tell whether it succeeded. If not, show the end of its output."""
    run = context.run
    run.interrupts.check()
    run.emit(events.Notice(f"Preparing lane {lane.name}: {shlex.join(lane.prepare)}"))
    command = [name_program(lane.prepare[0], environment), *lane.prepare[1:]]
    log = _make_empty_log(lane, context)
    spec = CommandSpec(command, dict(environment.env), str(run.request.project.root), str(log))
    outcome = _run_to_end(spec, log, context)
    if outcome.returncode == 0:
        return True

    tail = log_reader.read_tail(log, 0, log_reader.size_of(log))
    if tail:
        name = os.path.relpath(log, run.folder.path)
        run.emit(events.Notice(f"The end of {name} in the run's folder:\n{tail}"))
    run.emit(events.LaneBlocked(lane.name, f"Its prepare command {describe_result(outcome, spec)}."))
    return False


def _make_empty_log(lane: Lane, context: RunContext) -> Path:
    name = lane.name
    if context.run.request.ray:
        # Each host runs the command, and all logs come back to one folder.
        name += f"@{socket.gethostname()}"
    log = context.run.folder.path / LOG_FOLDER / f"{name}.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    log.write_bytes(b"")
    return log


def _run_to_end(spec: CommandSpec, log: Path, context: RunContext) -> CommandResult:
    run = context.run
    output = log_reader.LiveOutput(log, None, run.emit, is_shown=run.request.shows_output)
    process = context.supervisors.start(spec)
    outcome = process.answer()
    while outcome is None:
        if run.interrupts.received:
            process.stop()
        output.relay()
        context.supervisors.wait(POLL_SECONDS)
        outcome = process.answer()
    output.relay()
    run.interrupts.check()
    return outcome
