"""The suites on the `ascend` backend, with stand-ins for npu-smi and for each library that they import."""

import sys
from pathlib import Path

import pytest

from support.tables import chips, info_table

# Just enough of torch and vLLM for the `hccl` suite's ranks. The communicator is as strict as HCCL on a 310P.
TORCH = """
    from unittest.mock import MagicMock

    npu = MagicMock()
    float32 = float16 = bfloat16 = int32 = None

    class tensor(list):
        def __init__(self, values, dtype=None):
            super().__init__(values)

        def to(self, device):
            return tensor(self)

        def tolist(self):
            return list(self)
"""
PYHCCL = """
    import os
    import torch
    from cardlane.suites.test_hccl import make_values

    class PyHcclCommunicator:
        disabled = False

        def __init__(self, group, device):
            print("start method:", os.environ["VLLM_WORKER_MULTIPROC_METHOD"])

        def all_reduce(self, values):
            return torch.tensor(map(sum, zip(make_values(0), make_values(1))))

        def broadcast(self, buffer, root):
            assert not os.environ.get("IS_310P"), "HcclBroadcast is not supported"
            buffer[:] = make_values(root)
"""
ANYTHING = "from unittest.mock import MagicMock\ndef __getattr__(name): return MagicMock()"


@pytest.fixture
def run_suites(space):
    space.write("libraries/torch.py", TORCH)
    space.write("libraries/vllm_ascend/distributed/device_communicators/pyhccl.py", PYHCCL)
    for module in ("vllm/distributed/parallel_state", "transformers", "tokenizers"):
        space.write(f"libraries/{module}.py", ANYTHING)

    def run(*suites, **env):
        space.lane(paths=[], suites=suites)
        return space.run("--python", sys.executable, PYTHONPATH=str(space.root / "libraries"), **env)

    return run


def read_logs(space):
    return "".join(map(Path.read_text, (space.root / "out/logs").glob("*.log")))


def test_on_a2_the_broadcast_runs_and_workers_would_be_spawned(space, run_suites):
    space.host()
    run_suites("hccl").expect(0, "2 passed")
    assert "start method: spawn" in read_logs(space)


def test_on_310p_only_all_reduce_runs_and_a_users_start_method_stays(space, run_suites):
    space.host(info_table("310p", chips(range(2))))
    run_suites("hccl", "aclgraph", IS_310P="1", VLLM_WORKER_MULTIPROC_METHOD="fork").expect(0, "1 passed", "5 skipped")
    cases = space.cases()
    assert cases.pop("test_all_reduce_gives_every_rank_the_sum")[0] == "passed"
    assert "no HcclBroadcast on 310P" in cases.pop("test_broadcast_from_each_root_reaches_every_rank")[1]
    assert all("expert parallelism on 310P" in reason for _, reason in cases.values())
    assert "start method: fork" in read_logs(space)
