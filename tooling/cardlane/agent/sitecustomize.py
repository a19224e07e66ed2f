"""What every Python process of a job does as it starts.

It guards the lease, lets the runner ask for its stack, records the tiny models that it uses and the shared memory that
it makes, connects pdb to the terminal, and starts coverage. The job's supervisor imports the guard and the records, for
processes without this file.

The runner puts this file on the job's `PYTHONPATH` as `sitecustomize`, so it has to load in whichever Python a test
starts. That is why it imports each module only where it needs it, and cardlane only for a debugger or for coverage.
"""

from __future__ import annotations

import os
import sys

# As `typing.TYPE_CHECKING`, which takes too long to import.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from types import TracebackType

VISIBLE_DEVICES = "ASCEND_RT_VISIBLE_DEVICES"
# For each audit event that starts a program: the index of the environment among the event's arguments.
ENVIRONMENT_INDEX_BY_EVENT = {"subprocess.Popen": 3, "os.exec": 2, "os.posix_spawn": 2}
# Other programs, such as git, are often given an empty environment, and open no card.
PROGRAMS_THAT_USE_CARDS = ("python", "vllm", "torchrun")
QUOTED_CHARACTERS = 200
# The runner sends the signal SIGRTMIN plus this number to ask for a stack.
STACK_SIGNAL_OFFSET = 9

# The files in the job's folder, which the runner reads.
OUTSIDE_LEASE_FILE = "outside-lease"
SUBSTITUTIONS_FILE = "substitutions"
STACKS_FILE = "stacks"
MAIN_PROGRAMS_FILE = "main-programs"

# It names the list of the command's shared memory. `cardlane.processes.segments` describes that list.
SEGMENT_LIST_VARIABLE = "CARDLANE_SEGMENT_LIST"
FILE_SEGMENT = "file"

# For a lane's `command`, the runner sets the first with `--pdb`. With `--trace`, the second names the job's file.
POST_MORTEM_VARIABLE = "CARDLANE_POST_MORTEM"
TRACED_SCRIPT_VARIABLE = "CARDLANE_TRACED_SCRIPT"


class OutsideLeaseError(RuntimeError):
    """A test tried to use a card that is not in its lease."""


class LeaseGuard:
    """Keeps a process from making other jobs' cards visible, to itself or to a child."""

    def __init__(self, job_folder: str, foreign_ids: str, *, has_first_ids: bool) -> None:
        self._job_folder = job_folder
        self._foreign_ids = set(foreign_ids.split(","))
        # Such a job has the host's first cards, which are those that it gets where every card is visible.
        self._has_first_ids = has_first_ids

    @classmethod
    def for_job(cls, env: Mapping[str, str]) -> LeaseGuard | None:
        """Return the guard for a job with these variables, or None if the host has no card outside its lease."""
        job_folder = env.get("CARDLANE_JOB")
        foreign_ids = env.get("CARDLANE_FOREIGN_CARDS")
        if not job_folder or not foreign_ids:
            return None
        return cls(job_folder, foreign_ids, has_first_ids=bool(env.get("CARDLANE_FIRST_IDS")))

    def check_inherited_value(self) -> None:
        """Exit if this process was started outside the lease. This is how a shell's change of the variable is seen."""
        value = os.environ.get(VISIBLE_DEVICES)
        try:
            if value is None:
                self._refuse_missing_variable("started a process without")
            else:
                self._check_value(value)
        except OutsideLeaseError as error:
            print(f"cardlane: {error}", file=sys.stderr, flush=True)
            os._exit(1)

    def watch(self) -> None:
        """Check each later change of the variable, and the environment of each child."""
        # A test may put a mock in the place of `os.environ`. Children get the real one.
        own_env = os.environ

        # A plain function, because it is called for every `id()` and `open()` as well.
        def hook(event: str, arguments: tuple[object, ...]) -> None:
            if event == "os.putenv":
                if _as_text(arguments[0]) == VISIBLE_DEVICES:
                    self._check_value(_as_text(arguments[1]))
            elif event == "os.unsetenv":
                if _as_text(arguments[0]) == VISIBLE_DEVICES and not _is_clearing_environment():
                    self._refuse_missing_variable("removed")
            elif event in ENVIRONMENT_INDEX_BY_EVENT:
                env = arguments[ENVIRONMENT_INDEX_BY_EVENT[event]]
                # A child may inherit an environment that was cleared, and then has no guard of its own.
                if env is None:
                    env = own_env
                self.check_child(_as_text(arguments[0]), env)

        sys.addaudithook(hook)

    def check_child(self, program: str, env: object) -> None:
        """Refuse a program that would see other jobs' cards with this environment."""
        if not hasattr(env, "items"):
            return
        # The name may be there twice, as text and as bytes.
        values = [_as_text(value) for name, value in env.items() if _as_text(name) == VISIBLE_DEVICES]
        if values:
            self._check_value(",".join(values))
        elif os.path.basename(program).startswith(PROGRAMS_THAT_USE_CARDS):
            self._refuse_missing_variable("started a process without")

    def _check_value(self, value: str) -> None:
        for item in value.replace(",", " ").split():
            # `int` removes leading zeros.
            if item.isdecimal() and str(int(item)) in self._foreign_ids:
                self._refuse(f"set {VISIBLE_DEVICES}={value[:QUOTED_CHARACTERS]}, which is outside its lease")

    def _refuse_missing_variable(self, action: str) -> None:
        if not self._has_first_ids:
            self._refuse(f"{action} {VISIBLE_DEVICES}, which would make every card visible")

    def _refuse(self, action: str) -> None:
        """Tell the runner what the test did, and raise. The runner learns of it even if the test catches the error."""
        path = os.path.join(self._job_folder, OUTSIDE_LEASE_FILE)
        with open(path, "a", encoding="utf-8", errors="replace") as file:
            file.write(f"{action}\n")
        raise OutsideLeaseError(f"The test {action}.")


def _is_clearing_environment() -> bool:
    """Say whether the caller is `os.environ.clear`.

    `mock.patch.dict` and similar tools restore the environment by clearing it and filling it again.
    """
    import traceback

    clear_code = type(os.environ).clear.__code__
    stack = traceback.walk_stack(sys._getframe())
    return any(frame.f_code is clear_code for frame, _line in stack)


def _as_text(value: object) -> str:
    if isinstance(value, bytes):
        return os.fsdecode(value)
    return str(value)


def _record_tiny_models(job_folder: str, models_folder: str) -> None:
    """Tell the runner of each tiny model whose config is opened, in the form of `cardlane.virtual.substitutions`."""
    import json

    # The hub's cache keeps the model ORG/NAME in a folder `models--ORG--NAME`.
    cache_prefix = os.path.join(os.path.realpath(models_folder), "hf", "models--")

    def hook(event: str, arguments: tuple[object, ...]) -> None:
        if event != "open" or not _as_text(arguments[0]).endswith("config.json"):
            return
        path = os.path.realpath(_as_text(arguments[0]))
        if not path.startswith(cache_prefix):
            return
        folder_name = path[len(cache_prefix) :].partition(os.sep)[0]
        substitution = {"kind": "tiny-model", "name": folder_name.replace("--", "/")}
        with open(os.path.join(job_folder, SUBSTITUTIONS_FILE), "a", encoding="utf-8") as file:
            file.write(json.dumps(substitution) + "\n")

    sys.addaudithook(hook)


def record_segment(segment_list: str, kind: str, number: int, name: str) -> None:
    """Add a segment to the list. A list that can't be written costs only the clean-up."""
    try:
        descriptor = os.open(segment_list, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        try:
            os.write(descriptor, os.fsencode(f"{kind} {number} {name}\0"))
        finally:
            os.close(descriptor)
    except OSError:
        return


def _record_shared_memory(segment_list: str) -> None:
    """List each segment that `SharedMemory` makes. No audit event tells of that, so its C function is wrapped."""
    try:
        import _posixshmem  # type: ignore[import-not-found]
    except ImportError:
        return
    shm_open = _posixshmem.shm_open

    def open_and_record(path: str, flags: int, mode: int = 0o777) -> int:
        descriptor: int = shm_open(path, flags, mode)
        # Without O_EXCL, the segment may have been there already.
        if flags & os.O_CREAT and flags & os.O_EXCL:
            record_segment(segment_list, FILE_SEGMENT, os.fstat(descriptor).st_ino, path)
        return descriptor

    _posixshmem.shm_open = open_and_record


def _dump_stack_on_signal(job_folder: str) -> None:
    """Let the runner ask for this process's stack. faulthandler answers even while C code has the GIL."""
    import faulthandler
    import signal

    # The stack goes to a file of its own, because stderr may be a parent's pipe.
    descriptor = os.open(os.path.join(job_folder, STACKS_FILE), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
    faulthandler.register(signal.SIGRTMIN + STACK_SIGNAL_OFFSET, descriptor, all_threads=True)


def _record_main_program(job_folder: str) -> None:
    """Tell the runner which file this process ran. A shell script may hand Python a file that only defines tests."""
    import atexit

    first_folder = os.getcwd()

    # Only at the end, because with `-m` Python names the file after this module has run.
    def record() -> None:
        try:
            with open(os.path.join(job_folder, MAIN_PROGRAMS_FILE), "ab") as file:
                file.write(os.fsencode(os.path.join(first_folder, sys.argv[0])) + b"\0")
        except (OSError, IndexError):
            return

    atexit.register(record)


def _connect_first_debugger(job_folder: str) -> None:
    """Connect pdb to the runner's terminal as soon as the process makes a debugger. Most processes never do."""
    is_connected = False

    def hook(event: str, arguments: tuple[object, ...]) -> None:
        nonlocal is_connected
        if event == "pdb.Pdb" and not is_connected:
            is_connected = True
            from cardlane.agent.debugger import connect_pdb_to_runner

            connect_pdb_to_runner(job_folder)

    sys.addaudithook(hook)


def _debug_failed_script() -> None:
    """Start pdb if an exception ends the user's script. A launcher such as torchrun only repeats a rank's failure."""
    plain_hook = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, stack: TracebackType | None) -> None:
        if _is_installed_program(sys.argv[0]):
            plain_hook(kind, error, stack)
            return
        from cardlane.agent.debugger import debug_uncaught_exception

        debug_uncaught_exception(kind, error, stack)

    sys.excepthook = hook


def _is_installed_program(path: str) -> bool:
    folder = os.path.dirname(os.path.abspath(path))
    if folder == os.path.dirname(sys.executable):
        return True
    return not {"site-packages", "dist-packages"}.isdisjoint(folder.split(os.sep))


def _trace_script(script: str) -> None:
    """Start pdb at the first line of this script, if the process runs it as its main program."""

    def hook(event: str, arguments: tuple[object, ...]) -> None:
        if event == "exec" and os.path.realpath(getattr(arguments[0], "co_filename", "")) == script:
            from cardlane.agent.debugger import stop_at_next_main_program

            stop_at_next_main_program()

    sys.addaudithook(hook)


def _run_shadowed_sitecustomize(own_folder: str) -> None:
    """Run the `sitecustomize` that Python would have imported without this one."""
    import importlib.machinery
    import importlib.util

    later_folders = sys.path[sys.path.index(own_folder) + 1 :]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", later_folders)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


def _set_up_process(own_folder: str) -> None:
    # The command of `cardlane exec` has this list too, though it is no job.
    segment_list = os.environ.get(SEGMENT_LIST_VARIABLE)
    if segment_list:
        _record_shared_memory(segment_list)

    job_folder = os.environ.get("CARDLANE_JOB", "")
    # A run inside a job leaves two copies of this file on the path. Only the one beside the job's folder acts.
    if os.path.dirname(job_folder) != os.path.dirname(own_folder):
        return
    if not os.access(job_folder, os.W_OK):
        return

    _dump_stack_on_signal(job_folder)

    # Beneath a lane's command, but not beneath a test. `cardlane.agent.command_session` explains both variables.
    if os.environ.get("CARDLANE_JOB_SPEC") and not os.environ.get("CARDLANE_PARENT_SESSION"):
        _record_main_program(job_folder)

    _connect_first_debugger(job_folder)
    if os.environ.get(POST_MORTEM_VARIABLE):
        _debug_failed_script()
    traced_script = os.environ.get(TRACED_SCRIPT_VARIABLE)
    if traced_script:
        _trace_script(traced_script)

    guard = LeaseGuard.for_job(os.environ)
    if guard:
        guard.check_inherited_value()
        guard.watch()

    models_folder = os.environ.get("CARDLANE_TINY_MODELS")
    if models_folder:
        _record_tiny_models(job_folder, models_folder)

    coverage_root = os.environ.get("CARDLANE_COVERAGE_ROOT")
    if coverage_root:
        from cardlane.agent.measuring import start_measuring

        start_measuring(job_folder, coverage_root, own_folder)


if __name__ == "sitecustomize":
    try:
        _set_up_process(os.path.dirname(__file__))
    finally:
        _run_shadowed_sitecustomize(os.path.dirname(__file__))
