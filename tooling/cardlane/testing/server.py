"""A `vllm serve` for the length of a `with` block."""

import collections
import contextlib
import http.client
import json
import math
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from cardlane.testing.lease import require_cards
from cardlane.testing.ports import free_port
from cardlane.testing.process_tree import ProcessTree, describe_exit

if TYPE_CHECKING:
    import openai

HOST = "127.0.0.1"
KEPT_LINES = 5000
QUOTED_LINES = 200
LONGEST_LINE = 1 << 14
POLL_SECONDS = 0.2
POLITE_SECONDS = 20

# The sizes whose product is the number of cards. Of the spellings of one size, the first one given wins.
_PARALLEL_FLAGS = {
    "tp": ("--tensor-parallel-size", "-tp"),
    "pp": ("--pipeline-parallel-size", "-pp"),
    "dp": ("--data-parallel-size-local", "-dpl", "--data-parallel-size", "-dp"),
    "pcp": ("--prefill-context-parallel-size", "-pcp"),
}


class ServerError(AssertionError):
    """The server died or didn't become ready."""


class Server:
    def __init__(self, process: "subprocess.Popen[str]", port: int) -> None:
        self.port, self.url = port, f"http://{HOST}:{port}"
        self._process = process
        self._lines: collections.deque[str] = collections.deque(maxlen=KEPT_LINES)
        self._reader = threading.Thread(target=self._relay_output, daemon=True)
        self._reader.start()

    @property
    def log(self) -> str:
        """The latest lines of the server's output."""
        return "".join(self._lines.copy())

    def client(self, **options: Any) -> "openai.OpenAI":
        """An `openai` client that doesn't retry, and that no proxy setting leads away from loopback."""
        import openai

        defaults = {"api_key": "none", "max_retries": 0, "http_client": openai.DefaultHttpxClient(trust_env=False)}
        settings: dict[str, Any] = {"base_url": f"{self.url}/v1", **defaults, **options}
        return openai.OpenAI(**settings)

    def _relay_output(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            while line := output.readline(LONGEST_LINE):
                self._lines.append(line)
                # If this thread died, the pipe would fill up and the server would hang.
                with contextlib.suppress(OSError, ValueError):
                    sys.stdout.write(line)

    def _wait_until_ready(self, timeout: float) -> None:
        __tracebackhide__ = True
        deadline = time.monotonic() + timeout
        while not self._is_healthy():
            self._check_alive("before it was ready")
            if time.monotonic() > deadline:
                raise self._error(f"was not ready after {timeout:g} s")
            time.sleep(POLL_SECONDS)

    def _is_healthy(self) -> bool:
        try:
            # vLLM binds its port long before it answers, so this may have to time out.
            with contextlib.closing(http.client.HTTPConnection(HOST, self.port, timeout=2)) as connection:
                connection.request("GET", "/health")
                return connection.getresponse().status == http.HTTPStatus.OK
        except (OSError, http.client.HTTPException):
            return False

    def _check_alive(self, when: str) -> None:
        __tracebackhide__ = True
        if (returncode := self._process.poll()) is not None:
            self._reader.join(1)
            raise self._error(f"{describe_exit(returncode)} {when}")

    def _error(self, what: str) -> ServerError:
        return ServerError(f"`vllm serve` {what}. Its log ends:\n" + "".join(list(self._lines.copy())[-QUOTED_LINES:]))


@contextlib.contextmanager
def vllm_server(
    model: str | os.PathLike[str],
    args: Sequence[object] = (),
    *,
    settings: Mapping[str, Any] | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float = 1200,
) -> Iterator[Server]:
    """Serve `model` on a free loopback port. `settings` are `LLM`'s keyword arguments, and become flags."""
    __tracebackhide__ = True
    words = [*_as_flags(settings or {}), *(shlex.split(args) if isinstance(args, str) else map(str, args))]
    _check_flags(words)
    port, family = free_port(), ProcessTree()
    process = subprocess.Popen(
        [_vllm_command(), "serve", os.fspath(model), *words, f"--host={HOST}", f"--port={port}"],
        env={**os.environ, **(env or {}), **family.mark},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        start_new_session=True,
    )
    family.leaders.add(process.pid)
    try:
        server = Server(process, port)
        server._wait_until_ready(timeout)
        try:
            yield server
        except Exception:
            # A client sees its connection drop a moment before the kernel tells us why.
            time.sleep(POLL_SECONDS)
            server._check_alive("during the test")
            raise
        server._check_alive("during the test")
    finally:
        # The server alone at first: it shuts its engines down in order, and takes their death for a crash.
        family.members()
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(POLITE_SECONDS)
        family.end(polite_seconds=1)
        process.poll()


def _vllm_command() -> str:
    """This Python's own comes first, so that the server runs the same vLLM as the test."""
    if program := shutil.which("vllm", path=sysconfig.get_path("scripts")) or shutil.which("vllm"):
        return program
    raise ServerError(f"There is no `vllm` command beside {sys.executable} or on PATH.")


def _as_flags(settings: Mapping[str, Any]) -> Iterator[str]:
    for name, value in settings.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            yield f"--{flag}" if value else f"--no-{flag}"
        elif isinstance(value, list | tuple):
            yield from (f"--{flag}", *map(str, value))
        elif value is not None:
            yield f"--{flag}={json.dumps(value) if isinstance(value, dict) else value}"


def _check_flags(words: Sequence[str]) -> None:
    __tracebackhide__ = True
    given = {}
    for word, following in zip(words, [*words[1:], ""], strict=False):
        flag, equals, value = word.partition("=")
        given[flag.replace("_", "-")] = value if equals else following
    if given.keys() & {"--host", "--port"}:
        raise ValueError("vllm_server chooses the host and the port. Read them from the server's `url` and `port`.")
    sizes = {
        name: next((given[flag] for flag in flags if flag in given), "1") for name, flags in _PARALLEL_FLAGS.items()
    }
    factors = {name: int(size) for name, size in sizes.items() if size.isdecimal() and size != "1"}
    arithmetic = " x ".join(f"{name} {size}" for name, size in factors.items())
    require_cards(math.prod(factors.values()), f"A server with {arithmetic}" if factors else "A server")
