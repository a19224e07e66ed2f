"""The functions of `libhccl.so` that vllm-ascend calls through ctypes, over gloo."""

import ctypes
import datetime
import itertools
import os
import tempfile
import uuid
from collections.abc import Mapping
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from . import capture

SUCCESS = 0
TIMEOUT = datetime.timedelta(seconds=600)
# The values of HCCL's enums for data types and reductions.
DTYPES = {
    0: torch.int8,
    2: torch.int32,
    3: torch.float16,
    4: torch.float32,
    5: torch.int64,
    7: torch.uint8,
    10: torch.float64,
    11: torch.bfloat16,
}
REDUCTIONS = {0: dist.ReduceOp.SUM, 1: dist.ReduceOp.PRODUCT, 2: dist.ReduceOp.MAX, 3: dist.ReduceOp.MIN}

Value = TypeVar("Value")

_communicators: dict[int, dist.ProcessGroupGloo] = {}
_handles = itertools.count(1)


def HcclGetErrorString(code: int) -> bytes:
    return f"virtual HCCL result {code}".encode()


def HcclGetRootInfo(root_info: Any) -> int:
    """Write the path of a new file into `root_info`. The ranks meet in that file, which needs no port."""
    path = os.path.join(tempfile.gettempdir(), f"cardlane-hccl-{uuid.uuid4().hex}")
    c_string = os.fsencode(path) + b"\0"
    ctypes.memmove(root_info, c_string, len(c_string))
    return SUCCESS


def HcclCommInitRootInfo(size: int, root_info: Any, rank: int, communicator: Any) -> int:
    path = os.fsdecode(ctypes.string_at(root_info))
    store = dist.FileStore(path, size)
    handle = next(_handles)
    # The caller passes `ctypes.byref` of the place for the handle.
    communicator._obj.value = handle
    _communicators[handle] = dist.ProcessGroupGloo(store, rank, size, TIMEOUT)
    return SUCCESS


def HcclAllReduce(send: Any, receive: Any, count: int, dtype: int, op: int, communicator: Any, stream: Any) -> int:
    group = _communicators[communicator.value]
    reduction = _look_up(REDUCTIONS, op, "reduction")
    source = _view_as_tensor(send, count, dtype)
    target = _view_as_tensor(receive, count, dtype)
    capture.launch(lambda: group.allreduce([target.copy_(source)], reduction).wait())
    return SUCCESS


def HcclBroadcast(address: Any, count: int, dtype: int, root: int, communicator: Any, stream: Any) -> int:
    group = _communicators[communicator.value]
    buffer = _view_as_tensor(address, count, dtype)
    capture.launch(lambda: group.broadcast(buffer, root).wait())
    return SUCCESS


def HcclCommDestroy(communicator: Any) -> int:
    del _communicators[communicator.value]
    return SUCCESS


def install() -> None:
    """Make `ctypes.CDLL` give this module's functions where `libhccl.so` is asked for."""
    load = ctypes.CDLL.__init__

    def load_or_stand_in(self: ctypes.CDLL, name: Any, *args: Any, **kwargs: Any) -> None:
        if os.path.basename(str(name)) != "libhccl.so":
            load(self, name, *args, **kwargs)
            return
        load(self, None)
        functions = {symbol: value for symbol, value in globals().items() if symbol.startswith("Hccl")}
        vars(self).update(functions)

    ctypes.CDLL.__init__ = load_or_stand_in  # type: ignore[method-assign]


def _view_as_tensor(address: ctypes.c_void_p, count: int, code: int) -> torch.Tensor:
    dtype = _look_up(DTYPES, code, "data type")
    if count == 0:
        return torch.empty(0, dtype=dtype, device="cpu")
    assert address.value
    array_type = ctypes.c_char * (count * dtype.itemsize)
    return torch.frombuffer(array_type.from_address(address.value), dtype=dtype)


def _look_up(table: Mapping[int, Value], code: int, enum_name: str) -> Value:
    if code not in table:
        raise NotImplementedError(f"HCCL {enum_name} {code} has no stand-in on the virtual device")
    return table[code]
