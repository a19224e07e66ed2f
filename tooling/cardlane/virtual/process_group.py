"""torch.distributed's `hccl` backend, between the real processes: over gloo, and over `mesh` where that is quicker."""

import datetime
import functools
from typing import Any

import torch
import torch.distributed as dist

from . import capture
from .execution import require_one_device
from .mesh import Mesh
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
# On the mesh every rank gets every tensor of a sum, which is the quicker way only for small ones.
SMALL_SUM_BYTES = 2**18

_c10d = torch.library.Library("c10d", "IMPL")
# C++ keeps only the gloo half of a backend, so its Python half would be collected.
_backends: dict[str, "ProcessGroupHCCL"] = {}


class ProcessGroupHCCL(dist.ProcessGroupGloo):  # type: ignore[misc]
    class Options:
        hccl_config = None

    def __init__(self, store: dist.Store, rank: int, size: int, timeout: datetime.timedelta) -> None:
        super().__init__(store, rank, size, timeout)
        # The user's group takes `npu` tensors only, as a real one does. This second group takes their host views.
        self.host_group = dist.ProcessGroup(store, rank, size)
        self.host_group._register_backend(CPU, dist.ProcessGroup.BackendType.GLOO, self)
        self.timeout_seconds = timeout.total_seconds()
        self.comm_name = f"virtual-group-{len(_backends)}"
        _backends[self.comm_name] = self

    def get_hccl_comm_name(self, rank: int, init_comm: bool = True) -> str:
        """Return the name by which ops that communicate find this group."""
        return self.comm_name

    @functools.cached_property
    def mesh(self) -> Mesh:
        """Connect at the first use, because most groups never have one."""
        return Mesh(self.host_group, self.timeout_seconds)

    def exchange_rows(self, rows: torch.Tensor, send_counts: list[int], receive_counts: list[int]) -> torch.Tensor:
        """Send each rank its run of a host tensor's rows, and return those that the ranks sent here, in their order."""
        received = rows.new_empty((sum(receive_counts), *rows.shape[1:]))
        self.mesh.exchange(rows.split_with_sizes(send_counts), received.split_with_sizes(receive_counts))
        return received

    def gather_into(self, output: torch.Tensor, own: torch.Tensor) -> None:
        """Fill a contiguous host tensor with the tensors of all ranks, in their order."""
        if output.dtype != own.dtype or output.numel() != self.size() * own.numel():
            raise RuntimeError(
                f"{self.size()} tensors of {own.numel()} {own.dtype} don't fill one of {output.numel()} {output.dtype}"
            )
        self.mesh.exchange([own] * self.size(), output.view(self.size(), *own.shape).unbind())

    def gather_into_list(self, outputs: list[torch.Tensor], own: torch.Tensor) -> None:
        """Fill a host tensor for each rank with that rank's. Their sizes may differ, which gloo doesn't allow."""
        if len(outputs) != self.size() or any(output.dtype != own.dtype for output in outputs):
            raise RuntimeError(f"all_gather needs a list of {self.size()} tensors of {own.dtype}")
        received = [output.new_empty(output.shape) for output in outputs]
        self.mesh.exchange([own] * self.size(), received)
        for output, tensor in zip(outputs, received, strict=True):
            output.copy_(tensor)

    def sum_in_place(self, own: torch.Tensor) -> None:
        """Replace a host tensor by the sum over all ranks. Each adds in the same order, so all get the same bits."""
        gathered = own.new_empty((self.size(), *own.shape))
        self.gather_into(gathered, own)
        own.copy_(gathered.sum(0))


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
        group_position = [argument.name for argument in op._schema.arguments].index("process_group")
        _c10d.impl(name, functools.partial(_communicate, op, group_position), "PrivateUse1", allow_override=True)


def _communicate(op: Any, group_position: int, *args: Any, **kwargs: Any) -> Any:
    """Run one of c10d's ops on `npu` tensors, or record it during a capture."""
    require_one_device(op, args)
    host_args = map_leaves(_as_host_argument, list(args))
    group = dist.ProcessGroup.unbox(args[group_position])._get_backend(torch.device("npu"))

    def start_on_gloo() -> Any:
        """Start the op, and return its work object."""
        host_args[group_position] = group.host_group.boxed()
        result = op(*host_args, **kwargs)
        if isinstance(result, tuple):
            return result[-1]
        return result

    if op._opname in POINT_TO_POINT and not capture.is_capturing():
        return start_on_gloo()
    if op._opname == "allreduce_" and _is_small_sum(host_args[0], host_args[2]):
        capture.launch(lambda: group.sum_in_place(host_args[0][0]))
    elif op._opname == "_allgather_base_" and host_args[0].is_contiguous():
        capture.launch(lambda: group.gather_into(host_args[0], host_args[1]))
    elif op._opname == "allgather_" and _differ_in_shape(host_args[0][0]):
        capture.launch(lambda: group.gather_into_list(host_args[0][0], host_args[1][0]))
    else:
        capture.launch(lambda: dist.Work.unbox(start_on_gloo()).wait())
    return _make_finished_result(op, args[0])


def _as_host_argument(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return as_host(value)
    return value


def _make_finished_result(op: Any, outputs: Any) -> Any:
    """Return what the op's schema asks for: a work object that is finished already, and for some ops the outputs."""
    future = torch.futures.Future()
    future.set_result(outputs)
    work = torch._C._distributed_c10d._create_work_from_future(future).boxed()
    if len(op._schema.returns) == 2:
        return outputs, work
    return work


def _differ_in_shape(tensors: list[torch.Tensor]) -> bool:
    shapes = {tensor.shape for tensor in tensors}
    return len(shapes) > 1


def _is_small_sum(tensors: list[torch.Tensor], reduction: Any) -> bool:
    is_sum: bool = reduction.op() == int(dist.ReduceOp.SUM)
    return is_sum and len(tensors) == 1 and tensors[0].nbytes <= SMALL_SUM_BYTES
