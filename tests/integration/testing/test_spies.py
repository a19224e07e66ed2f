import asyncio
import os
import subprocess
import sys

import pytest

from cardlane.testing import Spies, Spy, SpyError, run_ranks
from support import workers
from support.workers import is_real
from support.workspace import REPOSITORY

STEP = "support.workers:Engine.step"


@pytest.fixture(autouse=True)
def _importable(monkeypatch, tmp_path):
    (tmp_path / "lazy").mkdir()
    (tmp_path / "lazy/__init__.py").touch()
    (tmp_path / "lazy/runner.py").write_text("def run(): pass")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv(
        "PYTHONPATH", os.pathsep.join(map(str, (tmp_path, REPOSITORY / "tests", REPOSITORY / "tooling")))
    )
    monkeypatch.setenv("CARDLANE_CARDS", "4,5")


def python(code, **env):
    return subprocess.run(
        [sys.executable, "-c", code], env=os.environ | env, capture_output=True, text=True, check=False
    )


def test_calls_are_counted_for_each_rank_with_its_children():
    with Spies(steps=STEP, real=Spy(STEP, when=workers.is_real)) as spies:
        own_view = run_ranks(workers.step_here_and_in_a_child, 2, args=(spies,))
    assert own_view == [spies.calls(0), spies.calls(1)] == [{"steps": 3, "real": 2}, {"steps": 4, "real": 3}]


def test_a_process_outside_any_rank_counts_for_its_card():
    with Spies(runs="lazy.runner:run") as spies:
        python("import lazy.runner; lazy.runner.run()", ASCEND_RT_VISIBLE_DEVICES="5")
        assert "lazy" not in sys.modules
    assert [spies.calls(rank)["runs"] for rank in range(2)] == [0, 1]


def test_each_kind_of_method_works_as_before_and_is_put_back():
    names, before, path = (
        ("static", "build", "stream", "inherited"),
        dict(vars(workers.Engine)),
        os.environ["PYTHONPATH"],
    )
    with Spies(**{name: f"support.workers:Engine.{name}" for name in names}) as spies:
        engine = workers.Engine()
        results = (engine.static(1), engine.build(), asyncio.run(engine.stream()), engine.inherited())
        workers.Base().inherited()
    assert results == (1, workers.Engine, "streamed", "inherited")
    assert spies.calls() == dict.fromkeys(names, 1)
    assert (dict(vars(workers.Engine)), os.environ["PYTHONPATH"]) == (before, path)


def test_no_zero_is_false():
    with Spies(asked="support.workers:is_real") as spies:
        is_real(None)
    assert spies.calls()["asked"] == 1
    assert is_real is workers.is_real
    with pytest.raises(SpyError, match="no spy 'askde'"):
        spies.calls()["askde"]
    with pytest.raises(SpyError, match="no rank 2"):
        spies.calls(2)


def test_nested_spies_and_the_users_sitecustomize_all_run(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('mine')")
    with Spies(runs="lazy.runner:run") as outer, Spies(runs="lazy.runner:run") as inner:
        assert python("import lazy.runner; lazy.runner.run()").stdout == "mine\n"
    assert outer.calls() == inner.calls() == {"runs": 1}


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


def test_one_that_is_missing_in_a_child_fails_even_if_the_child_swallows_the_error():
    with pytest.raises(SpyError, match=r"lazy\.runner:gone has no target"), Spies(calls="lazy.runner:gone"):
        python("try: import lazy.runner\nexcept Exception: pass")


def test_one_that_nothing_loads_is_no_zero():
    with pytest.raises(SpyError, match="No process imported"), Spies(calls="lazy.runner:run"):
        python("pass")
