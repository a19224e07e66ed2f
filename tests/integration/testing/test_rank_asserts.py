"""An `assert` in a rank shows its values. The ranks import this module, which the running pytest has rewritten."""

import pytest

from cardlane.testing import RankError, run_ranks
from cardlane.testing.rank_asserts import pack_comparison
from support.harness import use_lease


@pytest.fixture(autouse=True)
def _lease(monkeypatch):
    use_lease(monkeypatch, "0,1")
    monkeypatch.setattr("cardlane.testing.rank_group.BLAME_SECONDS", 0)


def compare_lists(rank):
    values = [1, 20 + 5]
    assert values == [1, 2]


def call_the_helper(rank):
    import rank_helper

    rank_helper.check(6 * 7)


def test_the_error_has_pytests_account_and_one_traceback():
    with pytest.raises(RankError) as caught:
        run_ranks(compare_lists, 2)
    message = str(caught.value)
    assert message.splitlines()[0].endswith("failed: AssertionError: assert [1, 25] == [1, 2]")
    assert message.count("At index 1 diff: 25 != 2") == 1
    assert message.count("Traceback") == 1
    assert message.count('File "') == 1


def test_a_helper_is_rewritten_if_pytest_would_rewrite_it(tmp_path, monkeypatch):
    (tmp_path / "rank_helper.py").write_text("def check(value):\n    assert value < 3\n")
    monkeypatch.syspath_prepend(tmp_path)
    pytest.register_assert_rewrite("rank_helper")
    with pytest.raises(RankError, match="assert 42 < 3"):
        run_ranks(call_the_helper, 1)
    assert not (tmp_path / "__pycache__").exists()


def test_only_plain_data_is_sent_to_the_tests_process():
    assert pack_comparison("==", {"a": [1.0, None]}, pytest.approx([2.0]))
    assert pack_comparison("==", [RankError()], []) is None
