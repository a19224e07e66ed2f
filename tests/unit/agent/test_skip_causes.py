"""What the reason of a skip says, where its condition depends on the number of cards and can't be computed."""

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
