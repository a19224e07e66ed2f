"""What every Python process of a job does as it starts.

It sets up a guard on the lease, a way to ask for its stack, a note of the tiny models that it uses, and coverage.

The runner puts this file on the job's `PYTHONPATH` as `sitecustomize`. So it imports nothing of cardlane's, and little
else, and it has to load in whichever Python a test starts.
"""

from __future__ import annotations

import os
import sys

VISIBLE_DEVICES = "ASCEND_RT_VISIBLE_DEVICES"
# Where the environment is among the arguments of each audit event that starts a program.
ENVIRONMENT_AT = {"subprocess.Popen": 3, "os.exec": 2, "os.posix_spawn": 2}
# Other programs, such as git, are often given an empty environment, and open no card.
CARD_USERS = ("python", "vllm", "torchrun")


class OutsideLeaseError(RuntimeError):
    """A test named a card that it doesn't hold."""


class Guard:
    def __init__(self, folder: str, foreign_ids: str) -> None:
        self.folder, self.foreign = folder, set(foreign_ids.split(","))
        self.has_first_ids = bool(os.environ.get("CARDLANE_FIRST_IDS"))

    def check_start(self) -> None:
        """This is how a shell's write is seen, if the shell then starts a Python."""
        value = os.environ.get(VISIBLE_DEVICES)
        try:
            if value is None:
                self._refuse_every_card("started a process without")
            self.check(value or "")
        except OutsideLeaseError as error:
            print(f"cardlane: {error}", file=sys.stderr, flush=True)
            os._exit(1)

    def watch(self) -> None:
        # A plain function, because it is called for every `id()` and `open()` as well.
        def hook(event: str, arguments: tuple[object, ...]) -> None:
            if event == "os.putenv":
                if _text(arguments[0]) == VISIBLE_DEVICES:
                    self.check(_text(arguments[1]))
            elif event == "os.unsetenv":
                if _text(arguments[0]) == VISIBLE_DEVICES and not _is_clearing():
                    self._refuse_every_card("went on without")
            elif event in ENVIRONMENT_AT:
                self._check_child(os.path.basename(_text(arguments[0])), arguments[ENVIRONMENT_AT[event]])

        sys.addaudithook(hook)

    def _check_child(self, program: str, env: object) -> None:
        if hasattr(env, "items"):
            values = [_text(value) for name, value in env.items() if _text(name) == VISIBLE_DEVICES]
            self.check(",".join(values))
            if not values and program.startswith(CARD_USERS):
                self._refuse_every_card("started a process without")

    def _refuse_every_card(self, how: str) -> None:
        if not self.has_first_ids:
            self._refuse(f"{how} {VISIBLE_DEVICES}, which would show it every card")

    def check(self, value: str) -> None:
        if any(str(int(item)) in self.foreign for item in value.replace(",", " ").split() if item.isdecimal()):
            self._refuse(f"set {VISIBLE_DEVICES}={value[:200]}, which is outside its lease")

    def _refuse(self, what: str) -> None:
        with open(os.path.join(self.folder, "outside-lease"), "a", encoding="utf-8", errors="replace") as file:
            file.write(f"{what}\n")
        raise OutsideLeaseError(f"The test {what}.")


def _is_clearing() -> bool:
    """`mock.patch.dict` and its like put the environment back by clearing it and filling it again."""
    import traceback

    return any(frame.f_code is type(os.environ).clear.__code__ for frame, _ in traceback.walk_stack(sys._getframe()))


def _text(value: object) -> str:
    return os.fsdecode(value) if isinstance(value, bytes) else str(value)


def _note_tiny_models(folder: str, models: str) -> None:
    """Tell the runner of each tiny model whose config is opened, in the form of `cardlane.virtual.substitutions`."""
    import json

    cache = os.path.join(os.path.realpath(models), "hf", "models--")

    def hook(event: str, arguments: tuple[object, ...]) -> None:
        if event != "open" or not _text(arguments[0]).endswith("config.json"):
            return
        path = os.path.realpath(_text(arguments[0]))
        if path.startswith(cache):
            name = path[len(cache) :].partition(os.sep)[0].replace("--", "/")
            with open(os.path.join(folder, "substitutions"), "a", encoding="utf-8") as file:
                file.write(json.dumps({"kind": "tiny-model", "name": name}) + "\n")

    sys.addaudithook(hook)


def _offer_stack(folder: str) -> None:
    """faulthandler answers even while C code holds the GIL. A file of its own, since stderr may be a parent's pipe."""
    import faulthandler
    import signal

    descriptor = os.open(os.path.join(folder, "stacks"), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
    faulthandler.register(signal.SIGRTMIN + 9, descriptor, all_threads=True)


def _measure(data_file: str, root: str) -> None:
    import coverage

    # coverage finds the project's settings, and counts their paths, from the current folder.
    here = os.getcwd()
    os.chdir(root)
    try:
        measure = coverage.Coverage(data_file=data_file, data_suffix=True, auto_data=True)
        # Ranks and servers are ended by a signal, and multiprocessing's forks leave through `os._exit`.
        measure.set_option("run:patch", ["_exit"])
        measure.set_option("run:sigterm", True)
        measure.set_option("run:disable_warnings", ["no-data-collected", "module-not-imported"])
        if not any(measure.get_option(f"run:{name}") for name in ("source", "source_pkgs", "source_dirs", "include")):
            measure.set_option("run:include", [os.path.join(root, "*")])
        measure.start()
    finally:
        os.chdir(here)


def _run_shadowed_sitecustomize(folder: str) -> None:
    import importlib.machinery
    import importlib.util

    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", sys.path[sys.path.index(folder) + 1 :])
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


def _deploy(bridge: str, folder: str) -> None:
    # A run inside a job leaves two copies on the path. The one beside the job's folder is in charge.
    if os.path.dirname(folder) == os.path.dirname(bridge) and os.access(folder, os.W_OK):
        _offer_stack(folder)
        if os.environ.get("CARDLANE_FOREIGN_CARDS"):
            guard = Guard(folder, os.environ["CARDLANE_FOREIGN_CARDS"])
            guard.check_start()
            guard.watch()
        if os.environ.get("CARDLANE_TINY_MODELS"):
            _note_tiny_models(folder, os.environ["CARDLANE_TINY_MODELS"])
        if os.environ.get("CARDLANE_COVERAGE_ROOT"):
            _measure(os.path.join(folder, "coverage"), os.environ["CARDLANE_COVERAGE_ROOT"])


if __name__ == "sitecustomize":
    try:
        _deploy(os.path.dirname(__file__), os.environ.get("CARDLANE_JOB", ""))
    finally:
        _run_shadowed_sitecustomize(os.path.dirname(__file__))
