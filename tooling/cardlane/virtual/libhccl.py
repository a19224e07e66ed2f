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

Meaning = TypeVar("Meaning")

_communicators: dict[int, dist.ProcessGroupGloo] = {}
_handles = itertools.count(1)


def HcclGetErrorString(code: int) -> bytes:
    return f"virtual HCCL result {code}".encode()


def HcclGetRootInfo(root_info: Any) -> int:
    """The ranks meet in a file, which needs no port."""
    path = os.fsencode(os.path.join(tempfile.gettempdir(), f"cardlane-hccl-{uuid.uuid4().hex}")) + b"\0"
    ctypes.memmove(root_info, path, len(path))
    return SUCCESS


def HcclCommInitRootInfo(size: int, root_info: Any, rank: int, communicator: Any) -> int:
    store = dist.FileStore(os.fsdecode(ctypes.string_at(root_info)), size)
    communicator._obj.value = handle = next(_handles)
    _communicators[handle] = dist.ProcessGroupGloo(store, rank, size, TIMEOUT)
    return SUCCESS


def HcclAllReduce(send: Any, receive: Any, count: int, dtype: int, op: int, communicator: Any, stream: Any) -> int:
    group, reduction = _communicators[communicator.value], _meaning(REDUCTIONS, op, "reduction")
    source, target = _buffer(send, count, dtype), _buffer(receive, count, dtype)
    capture.launch(lambda: group.allreduce([target.copy_(source)], reduction).wait())
    return SUCCESS


def HcclBroadcast(address: Any, count: int, dtype: int, root: int, communicator: Any, stream: Any) -> int:
    group, buffer = _communicators[communicator.value], _buffer(address, count, dtype)
    capture.launch(lambda: group.broadcast(buffer, root).wait())
    return SUCCESS


def HcclCommDestroy(communicator: Any) -> int:
    del _communicators[communicator.value]
    return SUCCESS


def install() -> None:
    load = ctypes.CDLL.__init__

    def load_or_stand_in(self: ctypes.CDLL, name: Any, *args: Any, **kwargs: Any) -> None:
        if os.path.basename(str(name)) != "libhccl.so":
            load(self, name, *args, **kwargs)
            return
        load(self, None)
        vars(self).update({symbol: value for symbol, value in globals().items() if symbol.startswith("Hccl")})

    ctypes.CDLL.__init__ = load_or_stand_in  # type: ignore[method-assign]


def _buffer(address: ctypes.c_void_p, count: int, code: int) -> torch.Tensor:
    dtype = _meaning(DTYPES, code, "data type")
    if count == 0:
        return torch.empty(0, dtype=dtype, device="cpu")
    assert address.value
    return torch.frombuffer((ctypes.c_char * (count * dtype.itemsize)).from_address(address.value), dtype=dtype)


def _meaning(table: Mapping[int, Meaning], code: int, what: str) -> Meaning:
    if code not in table:
        raise NotImplementedError(f"HCCL {what} {code} has no stand-in on the virtual device")
    return table[code]
