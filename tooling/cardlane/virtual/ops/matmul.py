"""Matrix products."""

from collections.abc import Sequence

from torch import Tensor

from .registry import fused, no_results


@fused("atb::_npu_matmul_add_fp32(Tensor x, Tensor weight, Tensor(a!) C) -> ()")
def matmul_add_fp32(x: Tensor, weight: Tensor, C: Tensor) -> None:
    """Add the product of the transposed `x` and `weight` to `C`."""
    C.add_(x.T.float() @ weight.float())


@fused(
    "npu::npu_transpose_batchmatmul(Tensor input, Tensor weight, *, Tensor? bias=None, Tensor? scale=None, "
    "int[]? perm_x1=None, int[]? perm_x2=None, int[]? perm_y=None, int? batch_split_factor=1) -> Tensor",
    only={
        "perm_x1": [None, [0, 1, 2], [1, 0, 2]],
        "perm_x2": [None, [0, 1, 2], [0, 2, 1]],
        "perm_y": [None, [1, 0, 2]],
    },
)
def transpose_batchmatmul(
    input: Tensor, weight: Tensor, perm_x1: Sequence[int] | None, perm_x2: Sequence[int] | None
) -> Tensor:
    """Multiply batches of matrices, and return the products as [row, batch, column]."""
    left = input.permute(perm_x1 or (0, 1, 2)).float()
    right = weight.permute(perm_x2 or (0, 1, 2)).float()
    return (left @ right).transpose(0, 1).to(input.dtype).contiguous()


@fused(
    "_C_ascend::batch_matmul_transpose(Tensor tensor_a, Tensor tensor_b, Tensor tensor_c, str? format_mode=None, "
    "str? quant_mode=None) -> ()",
    shapes=no_results,
    only={"format_mode": [None, "ND"]},
)
def batch_matmul_transpose(tensor_a: Tensor, tensor_b: Tensor, tensor_c: Tensor) -> None:
    """Multiply each head's rows of `tensor_a` by that head's matrix, into `tensor_c`."""
    tensor_c.copy_(transpose_batchmatmul(tensor_a, tensor_b, (1, 0, 2), None).view_as(tensor_c))
