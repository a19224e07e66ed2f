"""Matrix products."""

from torch import Tensor

from .registry import fused


@fused("atb::_npu_matmul_add_fp32(Tensor x, Tensor weight, Tensor(a!) C) -> ()")
def matmul_add_fp32(x: Tensor, weight: Tensor, C: Tensor) -> None:
    C.add_(x.T.float() @ weight.float())
