"""npu-smi leaves a card out of one answer, and has it again in the next."""

import pytest

from support.tables import chips, info_table
from support.workspace import WITNESS

# It gives the file `short` once, and otherwise what the host usually says.
NPU_SMI = """\
    #!/bin/sh
    [ "$*" = info ] || exit 1
    [ -f "{root}/short" ] && cat "{root}/short" && exec rm "{root}/short"
    cat "$(dirname "$0")/info"
"""
THREE_OF_FOUR = info_table("a2", chips([0, 1, 3]))


@pytest.fixture(autouse=True)
def _two_lanes(quick):
    quick.program("npu-smi", NPU_SMI.format(root=quick.root))
    quick.write("small/test_a.py", WITNESS)
    quick.write("large/test_b.py", WITNESS)
    quick.lane("small", cards=1, paths=["small"])
    quick.lane("large", cards=4, paths=["large"])


def test_at_the_start_no_lane_is_left_out(quick):
    quick.write("short", THREE_OF_FOUR)
    assert "Leaving out" not in quick.run().expect(0, "2 passed").text
    assert "0,1,2,3" in quick.leased_ids()


def test_between_jobs_none_is_blocked(quick):
    quick.write("later", THREE_OF_FOUR)
    for name in ("b", "c"):
        quick.write(f"large/test_{name}.py", "def test_it(): import shutil; shutil.copy('later', 'short')")
    quick.run("large").expect(0, "2 passed")
