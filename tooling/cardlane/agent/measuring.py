"""Start coverage.py in a process of a job, so that the data is saved however the process ends, short of SIGKILL."""

import contextlib
import inspect
import os
import signal
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import coverage

from cardlane.agent.coverage_notes import CONFIG_VARIABLE, GAP, SAVED, Notes
from cardlane.agent.save_before_kill import answer_requests, stop_self

COVERAGE_FILE = "coverage"
# The longest time that a process may take to save its coverage after SIGTERM.
SAVE_SECONDS = 5
SOURCE_OPTIONS = ("run:source", "run:source_pkgs", "run:source_dirs", "run:include")
# A project's own value for one of these may not work with `sys.monitoring`.
TRACER_OPTIONS = ("run:core", "run:dynamic_context", "run:plugins", "run:timid")


class Measurement(coverage.Coverage):
    """A measurement that says in the notes when its data is safe."""

    notes: Notes
    _is_saving = False
    # What a signal has asked for during a save.
    _after_save: Callable[[], None] | None = None

    def save(self) -> None:
        self._is_saving = True
        try:
            super().save()
            self.notes.add(SAVED)
        finally:
            self._is_saving = False
            action = self._after_save
            self._after_save = None
            if action:
                action()

    def outside_save(self, action: Callable[[], None]) -> None:
        """Do something now, or after the save that a signal has cut into. A save within a save is never committed."""
        if self._is_saving:
            self._after_save = action
        else:
            action()

    def save_and_stop(self) -> None:
        """Get ready to be killed. This is a signal's handler, so it may have cut into a save."""
        self._after_save = stop_self
        if not self._is_saving:
            self.save()


def start_measuring(job_folder: str, root: str, own_folder: str) -> None:
    """Measure this process under the project's settings. `own_folder` is the folder of our `sitecustomize`."""
    notes = Notes(job_folder, root, own_folder)
    # coverage finds the project's settings, and counts their paths, from the current folder.
    previous_folder = os.getcwd()
    os.chdir(root)
    try:
        measurement = Measurement(
            data_file=os.path.join(job_folder, COVERAGE_FILE),
            data_suffix=True,
            auto_data=True,
            config_file=os.environ.get(CONFIG_VARIABLE) or True,
        )
        measurement.notes = notes
        _adjust_settings(measurement, root)
        with _without_stack_inspection():
            _start_with_limit_on_saving(measurement)
    finally:
        os.chdir(previous_folder)
    _note_other_measurements(notes)
    answer_requests(measurement.save_and_stop)
    notes.watch(measurement.save)


def _adjust_settings(measurement: coverage.Coverage, root: str) -> None:
    # Ranks and servers are ended by a signal, and multiprocessing's forks leave through `os._exit`.
    measurement.set_option("run:patch", ["_exit"])
    measurement.set_option("run:sigterm", True)
    measurement.set_option("run:disable_warnings", ["no-data-collected", "module-not-imported", "no-sysmon"])

    # Every process is measured already. With this entry, a child would start a second measurement, which stops ours.
    concurrency: Any = measurement.get_option("run:concurrency")
    measurement.set_option("run:concurrency", [name for name in concurrency if name != "multiprocessing"])

    if not any(measurement.get_option(option) for option in SOURCE_OPTIONS):
        measurement.set_option("run:include", [os.path.join(root, "*")])
    # It costs far less than a trace function. Where this Python can't use it, coverage takes its default.
    if not any(measurement.get_option(option) for option in TRACER_OPTIONS):
        measurement.set_option("run:core", "sysmon")


@contextlib.contextmanager
def _without_stack_inspection() -> Iterator[None]:
    """Keep coverage from noting its own stack for debugging. Among a warm process's modules, that takes 0.4 s."""
    inspect_stack = inspect.stack
    inspect.stack = lambda context=1: []
    try:
        yield
    finally:
        inspect.stack = inspect_stack


def _start_with_limit_on_saving(measurement: Measurement) -> None:
    """Start coverage, and keep SIGTERM deadly. coverage's handler can deadlock, and a `Pool` would wait for ever."""
    was_deadly = signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    measurement.start()
    save_and_exit = signal.getsignal(signal.SIGTERM)
    if not was_deadly or not callable(save_and_exit):
        return

    def save_or_die(number: int, frame: FrameType | None) -> None:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(SAVE_SECONDS)
        measurement.outside_save(lambda: save_and_exit(number, frame))

    signal.signal(signal.SIGTERM, save_or_die)


def _note_other_measurements(notes: Notes) -> None:
    """Note a second measurement, such as that of `coverage run`. coverage pauses ours while it lasts."""
    plain_start = coverage.Coverage.start

    def note_and_start(self: coverage.Coverage) -> None:
        notes.add(GAP, "it measured coverage itself")
        plain_start(self)

    coverage.Coverage.start = note_and_start  # type: ignore[method-assign]
