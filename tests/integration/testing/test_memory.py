import pytest

from cardlane.testing import wait_for_free_memory

TORCH = """
import types
readings = iter({readings})
npu = types.SimpleNamespace(device_count=lambda: 2, mem_get_info=lambda index: (next(readings) << 20, 100 << 20))
"""


@pytest.fixture
def free_megabytes(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    (tmp_path / "torch_npu.py").touch()
    return lambda *readings: (tmp_path / "torch.py").write_text(TORCH.format(readings=readings))


def test_it_waits_for_every_card_and_says_which_is_short(free_megabytes):
    free_megabytes(90, 10, 90, 80)
    wait_for_free_memory(0.8)
    with pytest.raises(TimeoutError, match="npu:1 has 10 of 100 MB free"):
        wait_for_free_memory(0.8, timeout=0)


def test_a_failure_to_read_is_no_success(free_megabytes):
    free_megabytes()
    with pytest.raises(RuntimeError, match="can't be read"):
        wait_for_free_memory()
    with pytest.raises(ValueError, match="fraction"):
        wait_for_free_memory(80)
