"""Split a command that runs Python into its launcher, its program and the arguments, and read the launcher's size."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass

from cardlane.adopt.init.from_ci.variables import can_be_copied
from cardlane.checks.ci.expressions import BLANK
from cardlane.checks.ci.tracing.state import Call
from cardlane.checks.values import HOLE
from cardlane.config.placeholders import escape_placeholders
from cardlane.lanes.commands import PYTEST_PROGRAMS

PYTEST = "pytest"

_PYTHON = re.compile(r"python[0-9.]*")
_SMALL_NUMBER = re.compile(r"[1-9][0-9]{0,2}")
_HOST_COUNT_OPTIONS = ("--nnodes", "--num-machines", "--num-nodes")
_HOST_LIST_OPTIONS = ("--hostfile", "-hostfile", "--machinefile")
# These matter only among several hosts, so an unknown value can be left out.
_ADDRESS_OPTIONS = ("--master-addr", "--node-rank", "--machine-rank", "--main-process-ip", "--rdzv-id")


@dataclass(frozen=True)
class _Launcher:
    """The options of a launcher, each with `-` for `_`."""

    # The first of these that the command has gives the processes on this host.
    size_options: tuple[str, ...]
    # The spelling in which the option for the port is added.
    port_option: str | None = None


_TORCHRUN = _Launcher(("--nproc-per-node", "--nproc"), "--master_port")
_MPI = _Launcher(("-n", "-np", "--np"))
_LAUNCHERS = {
    "torchrun": _TORCHRUN,
    "torch.distributed.run": _TORCHRUN,
    "torch.distributed.launch": _TORCHRUN,
    "accelerate": _Launcher(("--num-processes",), "--main_process_port"),
    "accelerate.commands.launch": _Launcher(("--num-processes",), "--main_process_port"),
    "deepspeed": _Launcher(("--num-gpus", "--num-accelerators"), "--master_port"),
    "msrun": _Launcher(("--local-worker-num", "--worker-num"), "--master_port"),
    "mpirun": _MPI,
    "mpiexec": _MPI,
    "horovodrun": _MPI,
}


@dataclass(frozen=True)
class PythonCall:
    """A command that runs Python, by itself or under a launcher."""

    # The words before the program, without `-m`.
    prefix: tuple[str, ...]
    # The script as it is written, the name of a module, or `PYTEST`.
    program: str
    is_module: bool
    args: tuple[str, ...]

    @property
    def launcher(self) -> _Launcher | None:
        return next((_LAUNCHERS[word] for word in self.prefix if word in _LAUNCHERS), None)

    def count_processes(self) -> int | None:
        """Return how many processes the launcher starts, if it gives a number."""
        position = self._find_size_option()
        if position is not None:
            return _parse_number(_read_value(self.prefix, position))
        included = self._get_option("--include")
        if included and re.fullmatch(r"localhost:[0-9,]+", included):
            return len(included.split(","))
        return None

    def needs_several_hosts(self) -> bool:
        if any(self._get_option(option) for option in _HOST_LIST_OPTIONS):
            return True
        counts = [_parse_number(self._get_option(option)) or 1 for option in _HOST_COUNT_OPTIONS]
        all_workers = _parse_number(self._get_option("--worker-num")) or 0
        return max(counts) > 1 or all_workers > (self.count_processes() or all_workers)

    def spell_prefix(self) -> list[str]:
        """Return the prefix for a lane, with `{cards}` and `{port}`."""
        launcher = self.launcher
        words = list(self.prefix)
        if launcher is None:
            return words
        replacements = {"--rdzv-endpoint": "localhost:{port}"}
        if launcher.port_option:
            replacements[_normalize(launcher.port_option)] = "{port}"
        replacements |= dict.fromkeys(launcher.size_options, "{cards}")

        # From the end, so that the positions of the earlier words stay.
        for position in reversed(range(len(words))):
            option = _normalize(words[position])
            value = _read_value(words, position)
            if option in replacements:
                _replace_option(words, position, words[position].partition("=")[0], replacements[option])
            elif option == "--include" and self.count_processes():
                _replace_option(words, position, "--num_gpus", "{cards}")
            elif option in (*_ADDRESS_OPTIONS, *_HOST_COUNT_OPTIONS) and not can_be_copied(value):
                _replace_option(words, position, None, "")

        # With the launcher's default port, two jobs on one host would meet.
        picks_a_port = any("{port}" in word or _normalize(word) == "--standalone" for word in words)
        if launcher.port_option and not picks_a_port:
            words.append(f"{launcher.port_option}={{port}}")
        return words

    def _find_size_option(self) -> int | None:
        if self.launcher is None:
            return None
        options = [_normalize(word) for word in self.prefix]
        return next((options.index(option) for option in self.launcher.size_options if option in options), None)

    def _get_option(self, option: str) -> str:
        options = [_normalize(word) for word in self.prefix]
        if option not in options:
            return ""
        return _read_value(self.prefix, options.index(option))


def split_python_call(call: Call) -> PythonCall | None:
    """Return the parts of a command that runs Python. Return None for any other, and for `python -c`."""
    words = [call.program, *call.words[1:]]
    if call.program.endswith(".py"):
        words = ["python", *call.words]
    elif call.program not in (*_LAUNCHERS, *PYTEST_PROGRAMS) and not _PYTHON.fullmatch(call.program):
        return None

    prefix: list[str] = []
    for position, word in enumerate(words):
        rest = tuple(words[position + 1 :])
        name = posixpath.basename(word)
        is_module = prefix[-1:] in (["-m"], ["--module"])
        if is_module and word not in _LAUNCHERS:
            return PythonCall(tuple(prefix[:-1]), word, True, rest)
        if name in PYTEST_PROGRAMS:
            return PythonCall(tuple(prefix), PYTEST, False, rest)
        if word in ("-c", "-"):
            return None
        if _is_script(word, prefix):
            return PythonCall(tuple(prefix), word, False, rest)
        if _PYTHON.fullmatch(name):
            prefix.append("{python}")
        elif word != BLANK or prefix[-1].startswith("--"):
            prefix.append(escape_placeholders(word))
    return None


def _is_script(word: str, prefix: list[str]) -> bool:
    if word.startswith("-"):
        return False
    if word.endswith(".py"):
        return True
    # After Python and its flags, an unknown word is the script.
    is_after_python = prefix[:1] == ["{python}"] and all(earlier.startswith("-") for earlier in prefix[1:])
    return is_after_python and HOLE in word


def _normalize(word: str) -> str:
    """Return the name of an option, in one spelling."""
    return word.partition("=")[0].replace("_", "-")


def _read_value(words: Sequence[str], position: int) -> str:
    _, has_value, value = words[position].partition("=")
    if has_value:
        return value
    return "".join(words[position + 1 : position + 2])


def _replace_option(words: list[str], position: int, option: str | None, value: str) -> None:
    """Give the option at this position another name and value, or remove it."""
    is_one_word = "=" in words[position]
    end = position + 2
    new_words = [option or "", value]
    if is_one_word:
        end = position + 1
        new_words = [f"{option}={value}"]
    if option is None:
        new_words = []
    words[position:end] = new_words


def _parse_number(text: str) -> int | None:
    if _SMALL_NUMBER.fullmatch(text):
        return int(text)
    return None
