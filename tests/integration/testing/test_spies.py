"""Spies across processes. tests/unit/testing has those in the test's own process."""

import os
import subprocess
import sys
import textwrap

import pytest

from cardlane.testing import Spies, Spy, SpyError, run_ranks
from support import workers
from support.harness import RUN, STEP, add_lazy_package, use_lease

CALL_RUN = """
    import lazy.runner

    lazy.runner.run()
"""


@pytest.fixture(autouse=True)
def _environment(monkeypatch, tmp_path):
    use_lease(monkeypatch, "4,5")
    add_lazy_package(monkeypatch, tmp_path)


def run_python(code, **env):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    return subprocess.run(command, env=os.environ | env, capture_output=True, text=True, check=True)


def test_calls_are_counted_for_each_rank_with_its_children():
    with Spies(steps=STEP, real=Spy(STEP, when=workers.is_real)) as spies:
        seen_by_ranks = run_ranks(workers.step_here_and_in_a_child, 2, args=(spies,))
    expected = [{"steps": 3, "real": 2}, {"steps": 4, "real": 3}]
    assert seen_by_ranks == expected
    assert [spies.calls(0), spies.calls(1)] == expected


def test_a_process_outside_any_rank_counts_for_its_card():
    with Spies(runs=RUN) as spies:
        run_python(CALL_RUN, ASCEND_RT_VISIBLE_DEVICES="5")
        assert "lazy" not in sys.modules
    assert spies.calls(0)["runs"] == 0
    assert spies.calls(1)["runs"] == 1


def test_nested_spies_and_the_users_sitecustomize_all_run(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('mine')")
    with Spies(runs=RUN) as outer, Spies(runs=RUN) as inner:
        assert run_python(CALL_RUN).stdout == "mine\n"
    assert outer.calls() == {"runs": 1}
    assert inner.calls() == {"runs": 1}


def test_a_target_that_is_missing_in_a_child_fails_even_if_the_child_swallows_the_error():
    code = """
        try:
            import lazy.runner
        except Exception:
            pass
    """
    with pytest.raises(SpyError, match=r"lazy\.runner:gone has no target"), Spies(calls="lazy.runner:gone"):
        run_python(code)


def test_a_target_that_no_process_imports_is_an_error_and_not_a_zero():
    with pytest.raises(SpyError, match="No process imported"), Spies(calls=RUN):
        run_python("pass")
