"""Run a `vllm serve` for the length of a `with` block."""

import collections
import contextlib
import http.client
import os
import shutil
import subprocess
import sys
import sysconfig
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from cardlane.testing.ports import free_port
from cardlane.testing.process_tree import ProcessTree, describe_exit
from cardlane.testing.server_flags import build_arguments, check_arguments

if TYPE_CHECKING:
    import openai

HOST = "127.0.0.1"
KEPT_LINES = 5000
QUOTED_LINES = 200
LONGEST_LINE = 2**14

POLL_SECONDS = 0.2
HEALTH_CHECK_SECONDS = 2
# A client sees its connection drop a moment before the kernel tells us that the server has died.
BLAME_SECONDS = 0.2
# How long to wait for the last output of a dead server. Its engines may keep the pipe open.
LAST_OUTPUT_SECONDS = 1
# The time between SIGTERM and SIGKILL: for the server, and then for the processes that it leaves.
SERVER_GRACE_SECONDS = 20
ENGINE_GRACE_SECONDS = 1


class ServerError(AssertionError):
    """The server died or didn't become ready."""


class Server:
    """A running `vllm serve`."""

    def __init__(self, process: "subprocess.Popen[str]", port: int) -> None:
        self.port = port
        self.url = f"http://{HOST}:{port}"
        self._process = process
        self._lines: collections.deque[str] = collections.deque(maxlen=KEPT_LINES)
        self._reader = threading.Thread(target=self._relay_output, daemon=True)
        self._reader.start()

    @property
    def log(self) -> str:
        """Return the latest lines of the server's output."""
        return "".join(self._lines.copy())

    def client(self, **options: Any) -> "openai.OpenAI":
        """Return an `openai` client for this server. By default it doesn't retry, and ignores proxy settings."""
        import openai

        settings: dict[str, Any] = {
            "base_url": f"{self.url}/v1",
            "api_key": "none",
            "max_retries": 0,
            "http_client": openai.DefaultHttpxClient(trust_env=False),
        }
        settings.update(options)
        return openai.OpenAI(**settings)

    def _relay_output(self) -> None:
        """Copy the server's output to the log and to the test's output, until the pipe closes."""
        assert self._process.stdout
        with self._process.stdout as output:
            while True:
                line = output.readline(LONGEST_LINE)
                if not line:
                    return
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
                raise self._make_error(f"was not ready after {timeout:g} s")
            time.sleep(POLL_SECONDS)

    def _is_healthy(self) -> bool:
        # vLLM binds its port long before it answers, so the request may have to time out.
        connection = http.client.HTTPConnection(HOST, self.port, timeout=HEALTH_CHECK_SECONDS)
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == http.HTTPStatus.OK
        except (OSError, http.client.HTTPException):
            return False
        finally:
            connection.close()

    def _check_alive(self, when: str) -> None:
        __tracebackhide__ = True
        returncode = self._process.poll()
        if returncode is not None:
            self._reader.join(LAST_OUTPUT_SECONDS)
            raise self._make_error(f"{describe_exit(returncode)} {when}")

    def _make_error(self, problem: str) -> ServerError:
        # A copy, because the reader's thread may add a line meanwhile.
        lines = list(self._lines.copy())
        log_end = "".join(lines[-QUOTED_LINES:])
        return ServerError(f"`vllm serve` {problem}. The last lines of its log are:\n{log_end}")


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
    arguments = build_arguments(settings or {}, args)
    check_arguments(arguments)
    port = free_port()
    process_tree = ProcessTree()
    process = subprocess.Popen(
        [_find_vllm_command(), "serve", os.fspath(model), *arguments, f"--host={HOST}", f"--port={port}"],
        env={**os.environ, **(env or {}), **process_tree.env},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        start_new_session=True,
    )
    process_tree.add_child(process.pid)
    try:
        server = Server(process, port)
        server._wait_until_ready(timeout)
        try:
            yield server
        except Exception:
            # If the server has died, that is the real cause of the test's exception.
            time.sleep(BLAME_SECONDS)
            server._check_alive("during the test")
            raise
        server._check_alive("during the test")
    finally:
        _stop_server(process, process_tree)


def _stop_server(process: "subprocess.Popen[str]", process_tree: ProcessTree) -> None:
    # Remember the engines while their parent is still alive.
    process_tree.scan()
    # Signal only the server at first: it shuts its engines down in order, and takes their death for a crash.
    process.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(SERVER_GRACE_SECONDS)
    process_tree.terminate(ENGINE_GRACE_SECONDS)
    # Reap the server, if it had to be killed.
    process.poll()


def _find_vllm_command() -> str:
    """Return the path of `vllm`. This Python's own comes first, so that the server runs the same vLLM as the test."""
    program = shutil.which("vllm", path=sysconfig.get_path("scripts"))
    if program is None:
        program = shutil.which("vllm")
    if program is None:
        raise ServerError(f"There is no `vllm` command beside {sys.executable} or on PATH.")
    return program
