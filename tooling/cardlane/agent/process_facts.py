"""Facts about a job's pytest process that the runner can't see from outside."""

import importlib.metadata
import inspect
import sys
import threading

PACKAGES = ("vllm-ascend", "vllm", "torch", "torch-npu")


def find_outermost_modules(root: str) -> dict[str, str]:
    """Return the files of the imported modules under `root` that are at the top, or in a namespace package."""
    # No attribute is asked for, since a lazy module would import.
    files = {name: inspect.getattr_static(module, "__file__", None) for name, module in list(sys.modules.items())}
    outermost = {}
    for name, file in files.items():
        parent = name.rpartition(".")[0]
        if isinstance(file, str) and file.startswith(f"{root}/") and not files.get(parent):
            outermost[name] = file
    return outermost


def find_versions() -> dict[str, str]:
    """Return the version of each imported package, or else of the installed one, which ranks and servers import."""
    versions = {}
    for package in PACKAGES:
        module = sys.modules.get(package.replace("-", "_"))
        version = getattr(module, "__version__", None)
        if isinstance(version, str):
            versions[package] = version
            continue
        installed = next(iter(importlib.metadata.distributions(name=package)), None)
        if installed:
            versions[package] = installed.version
    return versions


def list_awaited_at_exit() -> list[str]:
    """Name the threads and the child processes that Python waits for before it exits."""
    names = []
    for thread in threading.enumerate():
        if not thread.daemon and thread is not threading.main_thread():
            names.append(f"thread {thread.name}")
    if "multiprocessing" in sys.modules:
        for child in sys.modules["multiprocessing"].active_children():
            names.append(f"process {child.name}")
    return names
