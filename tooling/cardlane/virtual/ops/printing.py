"""Ops that print from the device, so that they also print when a graph is replayed."""

from torch import Tensor

from .registry import fused, no_results


@fused("_C_ascend::device_print(str msg) -> ()", shapes=no_results)
def print_message(msg: str) -> None:
    """Print a line of text."""
    print(msg, flush=True)


@fused("_C_ascend::device_print_tensor(Tensor tensor) -> ()", shapes=no_results)
def print_tensor(tensor: Tensor) -> None:
    """Print a tensor's values."""
    print(tensor, flush=True)
