"""Runs of lanes with `cards = "auto"`, and of tests that skip for want of cards."""

import json
import re

import pytest

FILE = "tests/test_a.py"
SPLIT = """
    import os, pytest

    def count():
        return len(os.environ["ASCEND_RT_VISIBLE_DEVICES"].split(","))

    def note(name):
        with open("ran", "a") as file:
            print(name, count(), file=file)

    def test_plain(): note("plain")

    @pytest.mark.parametrize("ranks", [1, 2, 4])
    def test_ranks(ranks):
        if count() < ranks:
            pytest.skip()
        note(f"ranks{ranks}")

    if os.getenv("NEVER"):
        @pytest.mark.cards(3)
        def test_absent(): note("absent")

    globals()["test_" + "made"] = lambda: note("made")
"""
CONFTEST = """
    import pytest
    from sizes import device_count

    def pytest_configure(config):
        config.addinivalue_line("markers", "npus")
        config.addinivalue_line("markers", "gpu")

    def pytest_collection_modifyitems(items):
        skip = pytest.mark.skip(reason="later")
        for item in items:
            if item.get_closest_marker("gpu"):
                item.add_marker(pytest.mark.skip(reason="runs on cuda"))
            if "hook" in item.name:
                needed = 2
                if device_count() < needed:
                    item.add_marker(skip)
"""
SIZES = """
    import json, types
    def device_count(): return 1
    def enough(n): return device_count() >= n
    # The plan can't compute this.
    TWO = json.JSONDecoder().decode("2")
    cuda = types.SimpleNamespace(device_count=lambda: 0)
"""
# A test's name says whether it is short of cards.
SKIPS = """
    import unittest, pytest
    from sizes import TWO, cuda, device_count, enough

    HAS_MODEL = False
    several = pytest.mark.skipif(device_count() < TWO, reason="")

    @several
    def test_short_alias(): ...
    def test_short_hook(): ...
    def test_short_body():
        have = device_count()
        if have < TWO:
            pytest.skip("no")
    def test_short_helper():
        if not enough(TWO):
            pytest.skip("needs two Ascend NPUs")
    @pytest.fixture
    def pair():
        if device_count() >= TWO:
            return
        pytest.skip()
    def test_short_fixture(pair): ...
    @pytest.mark.skipif(HAS_MODEL or device_count() < TWO, reason="a multi-card test")
    def test_short_either(): ...
    @pytest.mark.skipif(not enough(TWO), reason="unsupported host")
    def test_short_helper_with_any_reason(): ...
    @pytest.mark.xfail(device_count() < TWO, reason="no", run=False)
    def test_short_xfail_not_run(): ...
    @pytest.mark.xfail(device_count() < TWO, reason="no")
    def test_short_xfail_run(): assert 0
    def test_short_xfail_call():
        if device_count() < TWO:
            pytest.xfail("not here")
    @pytest.mark.npus(TWO + 6)
    def test_short_marker(): ...
    class Cases(unittest.TestCase):
        @unittest.skipUnless(device_count() >= TWO, "no")
        def test_short_decorator(self): ...
        def test_short_method(self):
            if device_count() < TWO:
                self.skipTest("no")
    class Whole(unittest.TestCase):
        @classmethod
        def setUpClass(cls):
            if device_count() < TWO:
                raise unittest.SkipTest("no")
        def test_short_first(self): ...
        def test_short_second(self): ...

    @pytest.mark.skip(reason="needs 8 cards")
    def test_other_always(): ...
    @pytest.mark.skipif(cuda.device_count() < TWO, reason="needs 2 GPUs")
    def test_other_cuda(): ...
    @pytest.mark.gpu
    @pytest.mark.npus(TWO + 6)
    def test_other_device(): ...
    @pytest.mark.skipif(not HAS_MODEL or device_count() < TWO - 1, reason="needs the model and an NPU")
    def test_other_model(): ...
    @pytest.mark.skipif(TWO or device_count() < TWO, reason="only for 910B3 cards")
    def test_other_chip(): ...
    @pytest.mark.skipif(device_count() > TWO - 2, reason="needs 2 cards or none")
    def test_other_too_many(): ...
    @pytest.mark.xfail(not HAS_MODEL, reason="needs 2 NPUs", run=False)
    def test_other_xfail(): ...
    def test_other_nested():
        if device_count() < TWO:
            if not HAS_MODEL:
                pytest.skip("no small model")
"""
MODULE_SKIP = """
    import pytest
    from sizes import TWO, device_count
    if device_count() < TWO:
        pytest.skip("no", allow_module_level=True)
"""


def write_skips(space, **lane):
    space.write("pyproject.toml", '[tool.cardlane]\ncards-markers = ["npus"]\n')
    space.lane(**lane)
    space.write("tests/conftest.py", CONFTEST)
    space.write("tests/sizes.py", SIZES)
    space.write(FILE, SKIPS)


@pytest.mark.parametrize("command", [{}, {"command": ["{python}", "-m", "pytest", "{file}"]}], ids=["plain", "command"])
def test_each_test_runs_once_with_its_own_cards(space, command):
    space.lane(cards="auto", **command)
    space.write(FILE, SPLIT)
    space.run().expect(0, "5 passed")
    assert sorted(space.read("ran").splitlines()) == ["made 1", "plain 1", "ranks1 1", "ranks2 2", "ranks4 4"]


def test_the_plan_lists_the_tests_of_each_part(quick):
    quick.lane(cards="auto")
    quick.write(FILE, SPLIT)
    jobs = json.loads(quick.cardlane("plan", "--cards=4", "--json").expect(0).stdout)["jobs"]
    tests = {len(job["cards"]): job["tests"] for job in jobs if job["target"] == FILE}
    assert tests[1] == [f"{FILE}::test_plain", f"{FILE}::test_ranks[1]"]
    assert tests[4] == [f"{FILE}::test_ranks[4]"]


def test_a_named_test_runs_in_its_own_part(quick):
    quick.lane(cards="auto")
    quick.write(FILE, SPLIT)
    quick.run("--", f"{FILE}::test_ranks").expect(0, "3 passed")
    assert sorted(quick.read("ran").splitlines()) == ["ranks1 1", "ranks2 2", "ranks4 4"]


def test_in_an_auto_lane_a_skip_for_want_of_cards_is_an_error(quick):
    write_skips(quick, cards="auto")
    quick.write("tests/test_module.py", MODULE_SKIP)
    quick.run().expect(1, "@pytest.mark.cards(2)", "@pytest.mark.cards(8)")
    expected = dict.fromkeys(re.findall(r"test_other_\w+", SKIPS), "skipped")
    expected |= dict.fromkeys(re.findall(r"test_short_\w+", SKIPS), "error")
    outcomes = quick.outcomes()
    assert {name: outcomes.pop(name) for name in expected} == expected
    assert list(outcomes.values()) == ["error"]


def test_in_another_lane_it_draws_one_warning(quick):
    write_skips(quick, cards=1)
    quick.run().expect(0)
    (warning,) = [event["text"] for event in quick.events("notice") if "too few cards" in event["text"]]
    assert "15 tests" in warning
    assert f"{FILE}::test_short_alias" in warning
    assert "`cards = 8`" in warning
