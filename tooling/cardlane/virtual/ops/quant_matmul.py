"""Matrix products of quantised linear layers."""

from typing import Any

import torch
from torch import Tensor

from .quant_arithmetic import (
    BFLOAT16,
    DTYPES,
    FLOAT16,
    INT32,
    count_columns,
    dequantize_weight,
    multiply_quantized,
    unpack_int4,
    unpack_weight,
)
from .registry import fused, refuse


def _quant_matmul_shapes(x1: Tensor, x2: Tensor, output_dtype: int, **_: Any) -> Tensor:
    return x1.new_empty((*x1.shape[:-1], count_columns(x2)), dtype=DTYPES[output_dtype])


@fused(
    "npu::npu_quant_matmul(Tensor x1, Tensor x2, Tensor scale, *, Tensor? offset=None, Tensor? pertoken_scale=None, "
    "Tensor? bias=None, int? output_dtype=None, int? x1_dtype=None, int? x2_dtype=None, "
    "int? pertoken_scale_dtype=None, int? scale_dtype=None, int[]? group_sizes=None, Tensor? y_scale=None) -> Tensor",
    shapes=_quant_matmul_shapes,
    only={"output_dtype": [INT32, FLOAT16, BFLOAT16]},
)
def quant_matmul(
    x1: Tensor, x2: Tensor, scale: Tensor, pertoken_scale: Tensor | None, bias: Tensor | None, output_dtype: int
) -> Tensor:
    """Multiply two int8 or two int4 matrices. An int32 result is left unscaled."""
    if x1.dtype != x2.dtype or x1.dtype not in (torch.int8, torch.int32):
        raise refuse("npu_quant_matmul", f"x1 of {x1.dtype} and x2 of {x2.dtype}")
    if x2.dim() != 2 or scale.dim() != 1:
        raise refuse("npu_quant_matmul", f"x2 of {x2.dim()} dimensions and a scale of {scale.dim()}")
    if x1.dtype == torch.int32:
        x1 = unpack_int4(x1)
        x2 = unpack_weight(x2)
    if output_dtype != INT32:
        return multiply_quantized(x1, x2, scale, pertoken_scale, bias).to(DTYPES[output_dtype])
    if pertoken_scale is not None or (bias is not None and bias.is_floating_point()):
        raise RuntimeError("npu_quant_matmul takes no pertoken_scale and no float bias for an int32 result")
    return multiply_quantized(x1, x2, None, None, bias).to(torch.int32)


@fused(
    "npu::npu_weight_quant_batchmatmul(Tensor x, Tensor weight, Tensor antiquant_scale, Tensor? antiquant_offset=None, "
    "Tensor? quant_scale=None, Tensor? quant_offset=None, Tensor? bias=None, int antiquant_group_size=0, "
    "int inner_precise=0, int? weight_dtype=None) -> Tensor",
    shapes=lambda x, weight, **_: x.new_empty((*x.shape[:-1], count_columns(weight))),
)
def weight_quant_batchmatmul(
    x: Tensor,
    weight: Tensor,
    antiquant_scale: Tensor,
    antiquant_offset: Tensor | None,
    bias: Tensor | None,
    antiquant_group_size: int,
) -> Tensor:
    """Multiply floats by an int8 or int4 weight."""
    if weight.dtype not in (torch.int8, torch.int32):
        raise refuse("npu_weight_quant_batchmatmul", f"a weight of {weight.dtype}")
    rows_in_a_group = antiquant_group_size or x.shape[-1]
    if len(torch.atleast_2d(antiquant_scale)) * rows_in_a_group != x.shape[-1]:
        case = f"antiquant_group_size={antiquant_group_size} and a scale of the shape {list(antiquant_scale.shape)}"
        raise refuse("npu_weight_quant_batchmatmul", case)
    product = x.float() @ dequantize_weight(weight, antiquant_scale, antiquant_offset)
    if bias is not None:
        product += bias
    return product.to(x.dtype)
