"""Ask another Python a question, in a process of its own."""

import contextlib
import json
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cardlane.errors import HostError
from cardlane.text import plain

TIMEOUT_SECONDS = 180
MOST_CAUSES = 3
LONGEST_CAUSE = 300
# A library may print before the answer and after it, as CANN does. So the answer's line has a mark.
ANSWER_MARK = "cardlane-answer:"
# One write, so that another thread's output can't get between the answer and the end of its line.
_PRINT_ANSWER = f"""
import json, sys
sys.stdout.write("\\n{ANSWER_MARK}" + json.dumps(answer) + "\\n")
sys.stdout.flush()
"""


class ProbeError(HostError):
    """A Python gave no answer. `reason` says why in one line, and `stderr` is all that the Python printed there."""

    def __init__(self, python: Path | str, reason: str, stderr: str = "") -> None:
        super().__init__(f"cardlane could not query {python}: {reason}")
        self.reason = reason
        self.stderr = stderr


def ask_python(
    python: Path | str,
    code: str,
    arguments: Sequence[str] = (),
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | str | None = None,
    isolated: bool = False,
    timeout: float = TIMEOUT_SECONDS,
) -> Any:
    """Run `code`, and return the value that it leaves in its variable `answer`. The value travels as JSON.

    The code can import from `cwd`, unless it is `isolated`, which is Python's `-I`.
    """
    command = [str(python)]
    if isolated:
        command.append("-I")
    command += ["-c", code + _PRINT_ANSWER, *arguments]
    try:
        process = subprocess.run(
            command,
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise ProbeError(python, f"no answer in {timeout:g} s") from None
    except OSError as error:
        raise ProbeError(python, str(error)) from None

    if process.returncode != 0:
        raise ProbeError(python, _describe_failure(process), process.stderr)
    for line in reversed(process.stdout.splitlines()):
        if line.startswith(ANSWER_MARK):
            # A long answer takes several writes, and other output may have damaged it.
            with contextlib.suppress(ValueError):
                return json.loads(line.removeprefix(ANSWER_MARK))
    raise ProbeError(python, _describe_failure(process), process.stderr)


def _describe_failure(process: subprocess.CompletedProcess[str]) -> str:
    """Quote the errors of a traceback. torch wraps the real cause in an error of its own, so one isn't enough."""
    causes = []
    for line in plain(process.stderr).splitlines():
        name = line.partition(":")[0]
        if "Error" in name and not line.startswith(" "):
            causes.append(line[:LONGEST_CAUSE])
    if causes:
        return "; ".join(causes[:MOST_CAUSES])
    return f"it ended with {process.returncode}"
