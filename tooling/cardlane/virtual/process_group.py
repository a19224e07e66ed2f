"""torch.distributed's `hccl` backend, over gloo between the real processes."""

import datetime
import functools
from typing import Any

import torch
import torch.distributed as dist

from . import capture
from .execution import require_one_device
from .storage import CPU, as_host, map_leaves

COLLECTIVES = (
    "_allgather_base_",
    "_reduce_scatter_base_",
    "allgather_",
    "allgather_into_tensor_coalesced_",
    "allreduce_",
    "allreduce_coalesced_",
    "alltoall_",
    "alltoall_base_",
    "barrier",
    "broadcast_",
    "gather_",
    "reduce_",
    "reduce_scatter_",
    "scatter_",
)
# These return before their peer has answered, or two ranks that both send first would deadlock.
POINT_TO_POINT = ("send", "recv_")

_c10d = torch.library.Library("c10d", "IMPL")
# C++ holds only the gloo half of a backend, so its Python half would be collected.
_backends: dict[str, "ProcessGroupHCCL"] = {}


class ProcessGroupHCCL(dist.ProcessGroupGloo):  # type: ignore[misc]
    class Options:
        hccl_config = None

    def __init__(self, store: dist.Store, rank: int, size: int, timeout: datetime.timedelta) -> None:
        super().__init__(store, rank, size, timeout)
        # The user's group takes `npu` tensors only, as a real one does. This twin takes their host views.
        self.host_group = dist.ProcessGroup(store, rank, size)
        self.host_group._register_backend(CPU, dist.ProcessGroup.BackendType.GLOO, self)
        self.comm_name = f"virtual-group-{len(_backends)}"
        _backends[self.comm_name] = self

    def get_hccl_comm_name(self, rank: int, init_comm: bool = True) -> str:
        """Return the name by which ops that communicate find this group."""
        return self.comm_name

    def exchange_rows(self, rows: torch.Tensor, send_counts: list[int], receive_counts: list[int]) -> torch.Tensor:
        """Send each rank its run of a host tensor's rows, and return those that the ranks sent here, in their order."""
        received = rows.new_empty((sum(receive_counts), *rows.shape[1:]))
        self.host_group.alltoall_base(received, rows.contiguous(), receive_counts, send_counts).wait()
        return received


def find_group(comm_name: str) -> ProcessGroupHCCL:
    """Return the group that `get_hccl_comm_name` gave this name."""
    if comm_name not in _backends:
        raise RuntimeError(f"No HCCL group of this process has the name {comm_name!r}")
    return _backends[comm_name]


def install() -> None:
    dist.is_hccl_available = lambda: True
    dist.Backend.register_backend("hccl", ProcessGroupHCCL, devices=["npu"])
    for name in (*COLLECTIVES, *POINT_TO_POINT):
        op = getattr(torch.ops.c10d, name).default
        _c10d.impl(name, functools.partial(_communicate, op), "PrivateUse1", allow_override=True)


def _communicate(op: Any, *args: Any, **kwargs: Any) -> Any:
    require_one_device(op, args)
    at = next(at for at, argument in enumerate(op._schema.arguments) if argument.name == "process_group")
    host_args = map_leaves(lambda value: as_host(value) if isinstance(value, torch.Tensor) else value, list(args))
    host_args[at] = dist.ProcessGroup.unbox(args[at])._get_backend(torch.device("npu")).host_group.boxed()

    def start() -> Any:
        result = op(*host_args, **kwargs)
        return result[-1] if isinstance(result, tuple) else result

    if op._opname in POINT_TO_POINT and not capture.is_capturing():
        return start()
    capture.launch(lambda: dist.Work.unbox(start()).wait())
    done = torch.futures.Future()
    done.set_result(args[0])
    work = torch._C._distributed_c10d._create_work_from_future(done).boxed()
    return (args[0], work) if len(op._schema.returns) == 2 else work
