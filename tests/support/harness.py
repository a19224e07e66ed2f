"""Set-up that the tests of `cardlane.testing` share."""

import os

from support.workspace import REPOSITORY

STEP = "support.workers:Engine.step"
RUN = "lazy.runner:run"


def use_lease(monkeypatch, cards):
    """Give this process a lease on these logic ids, and nothing else of a real job's environment."""
    for name in list(os.environ):
        if name.startswith(("CARDLANE_", "ASCEND_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("CARDLANE_CARDS", cards)


def add_lazy_package(monkeypatch, folder):
    """Write a package `lazy`, which nothing has imported. This process and its children can import it."""
    package = folder / "lazy"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "runner.py").write_text("def run(): pass")
    monkeypatch.syspath_prepend(folder)
    folders = [folder, REPOSITORY / "tests", REPOSITORY / "tooling"]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, folders)))
