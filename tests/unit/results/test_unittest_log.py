import io
import unittest

import pytest

from cardlane.results.unittest_log import explain_idle_unittest, has_unittest_failure


class Cases(unittest.TestCase):
    def passes(self):
        assert self.id().endswith("passes")

    def fails(self):
        raise AssertionError

    def skips(self):
        self.skipTest("needs 16 cards")


def run(*names):
    output = io.StringIO()
    unittest.TextTestRunner(output).run(unittest.TestSuite(map(Cases, names)))
    return output.getvalue()


@pytest.mark.parametrize(
    ("runs", "reason"),
    [
        ([], None),
        ([["passes", "skips"]], None),
        ([["skips"], ["passes"]], None),
        ([["skips", "skips"], ["skips"]], "unittest skipped every test"),
        ([[]], "unittest found no test"),
    ],
)
def test_what_unittest_really_prints(runs, reason):
    assert explain_idle_unittest("".join(run(*names) for names in runs)) == reason


def test_a_failure_is_seen_whatever_follows():
    assert has_unittest_failure(run("fails") + run("passes"))
    assert not has_unittest_failure(run("passes") + "FAILED (on purpose)")
