import sys
import types

import pytest


@pytest.fixture(autouse=True)
def _empty_main_module(monkeypatch):
    """Keep each rank from importing pytest, which a spawned process does to restore its parent's `__main__`."""
    monkeypatch.setitem(sys.modules, "__main__", types.ModuleType("__main__"))
