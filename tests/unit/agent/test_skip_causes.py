"""Whether a skip is for want of cards, by its condition and by its reason."""

import runpy

import pytest

from cardlane.agent.skip_causes import Shortage, find_shortage
from cardlane.agent.skip_origins import Place


@pytest.mark.parametrize(
    ("reason", "shortage"),
    [
        ("needs at least 4 visible Ascend NPUs, found 2 devices", Shortage(4)),
        ("an 8-card test", Shortage(8)),
        ("requires more than two devices", Shortage(3)),
        ("需要4张卡", Shortage(4)),
        ("not enough NPUs", Shortage(None)),
        ("needs exactly one card", None),
        ("needs 2 cards and the model", None),
        ("needs 4 CUDA devices", None),
        ("only for Ascend910B3 cards", None),
        ("only for 310P devices", None),
        ("only for 950 devices", None),
        ("the model is missing", None),
    ],
)
def test_the_reason_decides(tmp_path, reason, shortage):
    file = tmp_path / "test_a.py"
    file.write_text("if not has_model() or device_count() < wanted():\n    skip()\n")
    assert find_shortage([Place(str(file), 2, {}, {})], reason, 2, None) == shortage


HELPERS = """
N = int("4")
def device_count(): return 2
def has_model(): return False
def enough(n=8): return device_count() >= n
def too_few(wanted):
    found = device_count()
    return found < wanted
def can_run(n): return has_model() and enough(n)
def is_below(found, wanted): return found < wanted
HAS_FOUR = enough(N)
def skipif(*args): pass
class mark: xfail = skipif
"""


@pytest.mark.parametrize(
    ("line", "shortage"),
    [
        ("skipif(not enough(N))", Shortage(4)),
        ("skipif(not enough(n=N + 1))", Shortage(5)),
        ("skipif(not enough())", Shortage(8)),
        ("skipif(too_few(N))", Shortage(4)),
        ("skipif(not HAS_FOUR)", Shortage(4)),
        ("mark.xfail(device_count() < N)", Shortage(4)),
        ("skipif(enough(1))", None),
        ("skipif(not can_run(N))", None),
        ("skipif(not is_below(device_count(), 2))", None),
    ],
)
def test_a_condition_that_only_compares_the_count_needs_no_reason(tmp_path, line, shortage):
    file = tmp_path / "test_a.py"
    file.write_text(HELPERS + line)
    place = Place(str(file), HELPERS.count("\n") + 1, {}, runpy.run_path(str(file)))
    assert find_shortage([place], "unsupported host", 2, None) == shortage
