"""The runner's side of a supervisor: start it, follow the command's log, and get its answer."""

import codecs
import contextlib
import dataclasses
import json
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import psutil

from cardlane.environments import module_command
from cardlane.events import Emit, JobOutput
from cardlane.runner.interrupts import Interrupts
from cardlane.runner.prctl import adopt_orphans
from cardlane.runner.process_tree import end_descendants
from cardlane.runner.supervisor import POLL_SECONDS, Answer, Order

CHUNK_BYTES = 1 << 16
TAIL_BYTES = 1 << 13
TAIL_LINES = 40


def run_supervised(order: Order, emit: Emit, interrupts: Interrupts, on_poll: Callable[[], None]) -> Answer:
    """Returns once no process of the command is left. A signal to the runner stops the command."""
    adopt_orphans()
    strangers = psutil.Process().children()
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    Path(order.log).write_bytes(b"")
    with (
        open(order.log, "rb") as log,
        subprocess.Popen(
            module_command(sys.executable, "cardlane.runner.supervisor"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=order.descriptors,
            start_new_session=True,
        ) as supervisor,
    ):
        assert supervisor.stdin
        assert supervisor.stdout
        supervisor.stdin.write(json.dumps(dataclasses.asdict(order)).encode() + b"\n")
        supervisor.stdin.flush()
        while True:
            if (returncode := supervisor.poll()) not in (None, 0):
                end_descendants(spared=strangers)
            if interrupts.received:
                supervisor.stdin.close()
            if chunk := log.read(CHUNK_BYTES):
                emit(JobOutput(decoder.decode(chunk)))
            if len(chunk) == CHUNK_BYTES:
                continue
            # Only once the log has been read to its end, so that a test's result follows its output.
            on_poll()
            if returncode is not None:
                break
            with contextlib.suppress(subprocess.TimeoutExpired):
                supervisor.wait(POLL_SECONDS)
        if supervisor.returncode == 0:
            return Answer(**json.load(supervisor.stdout))
    return Answer("lost", error=f"lost its supervisor, which {exit_in_words(supervisor.returncode)}")


def answer_in_words(answer: Answer, order: Order) -> str:
    """Completes a sentence that begins with the command's name."""
    if answer.how == "timed-out":
        return f"timed out after {order.timeout:g} s"
    if answer.how == "stopped":
        return "was stopped by a signal"
    return answer.error if answer.returncode is None else exit_in_words(answer.returncode)


def exit_in_words(returncode: int) -> str:
    if returncode >= 0:
        return f"exited with status {returncode}"
    names = {member.value: member.name for member in signal.Signals}
    return f"was killed by {names.get(-returncode, f'signal {-returncode}')}"


def log_tail(path: str) -> str:
    with open(path, "rb") as log:
        log.seek(max(0, Path(path).stat().st_size - TAIL_BYTES))
        return "\n".join(log.read(TAIL_BYTES).decode(errors="replace").strip().splitlines()[-TAIL_LINES:])
