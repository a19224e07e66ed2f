import pytest

from cardlane.testing import wait_for_free_memory

FAKE_TORCH = """
import time

readings = iter({readings})
# The next reading is ready at once.
time.sleep = lambda seconds: None


class npu:
    def device_count():
        return 2

    def mem_get_info(index):
        return next(readings) * 2**20, 100 * 2**20
"""


@pytest.fixture
def set_free_megabytes(tmp_path, monkeypatch):
    """Give a function that installs a torch with two cards of 100 MB. Its readings alternate between the cards."""
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    (tmp_path / "torch_npu.py").touch()

    def write_torch(*readings):
        (tmp_path / "torch.py").write_text(FAKE_TORCH.format(readings=readings))

    return write_torch


def test_it_waits_for_every_card_and_says_which_is_short(set_free_megabytes):
    set_free_megabytes(90, 10, 90, 80)
    wait_for_free_memory(0.8)
    with pytest.raises(TimeoutError, match="npu:1 has 10 of 100 MB free"):
        wait_for_free_memory(0.8, timeout=0)


def test_a_failure_to_read_is_an_error(set_free_megabytes):
    set_free_megabytes()
    with pytest.raises(RuntimeError, match="can't be read"):
        wait_for_free_memory()


def test_a_percentage_is_refused():
    with pytest.raises(ValueError, match="fraction"):
        wait_for_free_memory(80)
