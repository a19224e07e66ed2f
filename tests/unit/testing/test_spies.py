"""Spies in the test's own process. tests/integration/testing has those that cross processes."""

import asyncio
import os

import pytest

from cardlane.testing import Spies, Spy, SpyError
from support import workers
from support.harness import STEP, add_lazy_package, use_lease
from support.workers import is_real


@pytest.fixture(autouse=True)
def _environment(monkeypatch, tmp_path):
    use_lease(monkeypatch, "4,5")
    add_lazy_package(monkeypatch, tmp_path)


def test_each_kind_of_method_works_as_before_and_is_put_back():
    names = ("static", "build", "stream", "inherited")
    targets = {name: f"support.workers:Engine.{name}" for name in names}
    attributes_before = dict(vars(workers.Engine))
    path_before = os.environ["PYTHONPATH"]

    with Spies(**targets) as spies:
        engine = workers.Engine()
        assert engine.static(1) == 1
        assert engine.build() is workers.Engine
        assert asyncio.run(engine.stream()) == "streamed"
        assert engine.inherited() == "inherited"
        # The spy is on the subclass, so this call doesn't count.
        workers.Base().inherited()

    assert spies.calls() == {"static": 1, "build": 1, "stream": 1, "inherited": 1}
    assert dict(vars(workers.Engine)) == attributes_before
    assert os.environ["PYTHONPATH"] == path_before


def test_a_call_through_an_imported_name_counts():
    with Spies(asked="support.workers:is_real") as spies:
        is_real(None)
    assert spies.calls()["asked"] == 1
    assert is_real is workers.is_real


def test_an_unknown_label_or_rank_is_an_error_and_not_a_zero():
    with Spies(asked="support.workers:is_real") as spies:
        pass
    with pytest.raises(SpyError, match="no spy 'askde'"):
        spies.calls()["askde"]
    with pytest.raises(SpyError, match="no rank 2"):
        spies.calls(2)


@pytest.mark.parametrize(
    ("spy", "message"),
    [
        ("lazy.gone:run", "there is no module lazy.gone"),
        ("nothing.here:run", "there is no module nothing.here"),
        ("support.workers:Engine.gone", "has no attribute 'gone'"),
        ("support.workers:Engine.size", "not a function or a method"),
        ("support.workers:Engine", "not a function or a method"),
        ("support.workers.Engine.step", "package.module:Class.method"),
        (Spy(STEP, when=lambda: True), "top level"),
    ],
)
def test_a_missing_target_fails_at_once(spy, message):
    with pytest.raises(SpyError, match=message):
        Spies(calls=spy).__enter__()
