"""The experts' own work: matrix products on groups of rows, and SwiGLU between two quantised products."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from .moe_routing import COUNTS, RUNNING_TOTALS
from .quant_arithmetic import (
    BFLOAT16,
    DTYPES,
    FLOAT16,
    FLOAT32,
    INT32,
    allocate_quantized_rows,
    count_columns,
    dequantize_weight,
    multiply_by_int4,
    multiply_quantized,
    quantize_rows,
)
from .registry import fused, refuse

Tensors = Sequence[Tensor]

# The values of swiglu_mode.
PLAIN = 0
CLIPPED = 1

SWIGLU_QUANT_ARGUMENTS = (
    "Tensor x_scale, Tensor group_list, *, Tensor? bias=None, Tensor? offset=None, float swiglu_limit=0.0)"
    " -> (Tensor output, Tensor output_scale, Tensor output_offset)"
)


class Experts:
    """One matrix for each expert, with what belongs to it. An argument lists a tensor for each, or one stack of all."""

    def __init__(
        self,
        weight: Tensors,
        scale: Tensors | None = None,
        bias: Tensors | None = None,
        antiquant_scale: Tensors | None = None,
        antiquant_offset: Tensors | None = None,
    ) -> None:
        self.is_stacked = weight[0].dim() == 3
        self.weight = weight
        self.scale = scale
        self.bias = bias
        self.antiquant_scale = antiquant_scale
        self.antiquant_offset = antiquant_offset

    def __len__(self) -> int:
        if self.is_stacked:
            return len(self.weight[0])
        return len(self.weight)

    def multiply(self, x: Tensor, token_scales: Tensor | None, counts: Sequence[int], dtype: torch.dtype) -> Tensor:
        """Multiply each expert's rows by its matrix. Rows after the last expert's become zeros."""
        if len(counts) != len(self):
            raise RuntimeError(f"group_list has {len(counts)} groups, but there are weights for {len(self)}")
        output = x.new_zeros((len(x), count_columns(self.weight[0])), dtype=dtype)
        for expert, rows in slice_groups(counts, len(x)):
            if token_scales is None:
                output[rows] = self._multiply_one(expert, x[rows], None)
            else:
                output[rows] = self._multiply_one(expert, x[rows], token_scales[rows])
        return output

    def _multiply_one(self, expert: int, x: Tensor, token_scales: Tensor | None) -> Tensor:
        weight = self._select(self.weight, expert)
        assert weight is not None
        scale = self._select(self.scale, expert)
        bias = self._select(self.bias, expert)
        if x.dtype == torch.int8 and weight.dtype == torch.int8:
            return multiply_quantized(x, weight, scale, token_scales, bias)
        if x.dtype == torch.int8 and weight.dtype == torch.int32:
            if scale is None or bias is None or token_scales is None:
                raise RuntimeError("A product of int8 and int4 needs a scale, a bias and a scale for each token")
            return multiply_by_int4(x, weight, scale, bias) * token_scales.unsqueeze(-1)
        if not x.is_floating_point() or scale is not None or token_scales is not None:
            raise refuse("A grouped matrix product", f"scales or integers in x of {x.dtype} by {weight.dtype}")
        antiquant_scale = self._select(self.antiquant_scale, expert)
        if antiquant_scale is not None:
            weight = dequantize_weight(weight, antiquant_scale, self._select(self.antiquant_offset, expert))
        elif weight.dtype != x.dtype:
            raise RuntimeError(f"A grouped matrix product got x of {x.dtype}, but a weight of {weight.dtype}")
        # For 16-bit floats, a CPU either has no fast kernel or builds a new one for each number of rows.
        product = x.float() @ weight.float()
        if bias is not None:
            product += bias
        return product

    def _select(self, tensors: Tensors | None, expert: int) -> Tensor | None:
        if not tensors:
            return None
        if self.is_stacked:
            return tensors[0][expert]
        return tensors[expert]


def read_counts(group_list: Tensor, group_list_type: int) -> list[int]:
    """Return each expert's number of rows."""
    numbers: list[int] = group_list.tolist()
    if group_list_type == COUNTS:
        return numbers
    return [end - start for start, end in zip([0, *numbers], numbers, strict=False)]


def slice_groups(counts: Sequence[int], row_count: int) -> Iterator[tuple[int, slice]]:
    """Yield each expert that has rows, with those rows."""
    if min(counts) < 0 or sum(counts) > row_count:
        raise RuntimeError(f"Groups of the sizes {list(counts)} don't fit {row_count} rows")
    start = 0
    for expert, count in enumerate(counts):
        if count:
            yield expert, slice(start, start + count)
        start += count


def apply_swiglu(x: Tensor, limit: float, alpha: float = 1.0, bias: float = 0.0) -> Tensor:
    """Gate the right half of each row by its left half. A limit of 0 clips nothing."""
    gate, up = x.chunk(2, -1)
    if limit > 0:
        gate = gate.clamp(max=limit)
        up = up.clamp(-limit, limit)
    if alpha == 1 and bias == 0:
        return torch.nn.functional.silu(gate) * up
    return gate * torch.sigmoid(alpha * gate) * (up + bias)


def _choose_dtype(x: Tensor, output_dtype: int | None) -> torch.dtype:
    if output_dtype is not None:
        return DTYPES[output_dtype]
    if not x.is_floating_point():
        raise refuse("npu_grouped_matmul", f"output_dtype=None for x of {x.dtype}")
    return x.dtype


def _grouped_matmul_shapes(x: Tensors, weight: Tensors, output_dtype: int | None, **_: Any) -> list[Tensor]:
    return [x[0].new_empty((x[0].shape[0], count_columns(weight[0])), dtype=_choose_dtype(x[0], output_dtype))]


@fused(
    "npu::npu_grouped_matmul(Tensor[] x, Tensor[] weight, *, Tensor[]? bias=None, Tensor[]? scale=None, "
    "Tensor[]? offset=None, Tensor[]? antiquant_scale=None, Tensor[]? antiquant_offset=None, "
    "Tensor[]? per_token_scale=None, Tensor? group_list=None, Tensor[]? activation_input=None, "
    "Tensor[]? activation_quant_scale=None, Tensor[]? activation_quant_offset=None, int? split_item=0, "
    "int? group_type=None, int? group_list_type=0, int? act_type=0, int[]? tuning_config=None, int? output_dtype=None, "
    "int? x_dtype=None, int? weight_dtype=None, int? scale_dtype=None, int? per_token_scale_dtype=None) -> Tensor[]",
    shapes=_grouped_matmul_shapes,
    only={
        "split_item": [2, 3],  # One output tensor.
        "group_type": [0],  # Groups of rows.
        "group_list_type": [RUNNING_TOTALS, COUNTS],
        "output_dtype": [None, INT32, FLOAT16, FLOAT32, BFLOAT16],
    },
)
def grouped_matmul(
    x: Tensors,
    weight: Tensors,
    bias: Tensors | None,
    scale: Tensors | None,
    antiquant_scale: Tensors | None,
    antiquant_offset: Tensors | None,
    per_token_scale: Tensors | None,
    group_list: Tensor | None,
    group_list_type: int,
    output_dtype: int | None,
) -> list[Tensor]:
    """Multiply each group of rows by its expert's matrix: in floats, or as W8A8, W4A8, W8A16 or W4A16."""
    if len(x) != 1 or group_list is None:
        raise refuse("npu_grouped_matmul", "several tensors in x, or no group_list,")
    if antiquant_scale and not x[0].is_floating_point():
        raise refuse("npu_grouped_matmul", f"antiquant_scale for x of {x[0].dtype}")
    if output_dtype == INT32 and (scale or per_token_scale):
        raise refuse("npu_grouped_matmul", "scales for an int32 result")
    token_scales = None
    if per_token_scale:
        token_scales = per_token_scale[0]
    experts = Experts(weight, scale, bias, antiquant_scale, antiquant_offset)
    counts = read_counts(group_list, group_list_type)
    return [experts.multiply(x[0], token_scales, counts, _choose_dtype(x[0], output_dtype))]


def _swiglu_quant_v2_shapes(x: Tensor, weight: Tensors, **_: Any) -> tuple[Tensor, ...]:
    return allocate_quantized_rows(x.new_empty((x.shape[0], count_columns(weight[0]) // 2)))


@fused(
    "_C_ascend::grouped_matmul_swiglu_quant_v2(Tensor x, Tensor[] weight, Tensor[] weight_scale, Tensor x_scale, "
    "Tensor group_list, Tensor? smooth_scale=None, Tensor[]? weight_assist_matrix=None, Tensor? bias=None, "
    "int? dequant_mode=0, int? dequant_dtype=0, int? quant_mode=0, int? quant_dtype=0, bool transpose_weight=False, "
    "int group_list_type=0, int[2] tuning_config=[], float swiglu_limit=0.0) -> (Tensor output, Tensor output_scale)",
    shapes=_swiglu_quant_v2_shapes,
    only={"group_list_type": [RUNNING_TOTALS, COUNTS]},
)
def grouped_matmul_swiglu_quant_v2(
    x: Tensor,
    weight: Tensors,
    weight_scale: Tensors,
    x_scale: Tensor,
    group_list: Tensor,
    weight_assist_matrix: Tensors | None,
    group_list_type: int,
    swiglu_limit: float,
) -> tuple[Tensor, ...]:
    """Do the experts' first product as W8A8 or W4A8, apply SwiGLU, and quantise each row again."""
    if weight_assist_matrix and weight[0].dtype != torch.int32:
        raise refuse("grouped_matmul_swiglu_quant", f"a bias for a weight of {weight[0].dtype}")
    experts = Experts(weight, weight_scale, weight_assist_matrix)
    product = experts.multiply(x, x_scale, read_counts(group_list, group_list_type), torch.float32)
    return quantize_rows(apply_swiglu(product, swiglu_limit))


def _swiglu_quant_list_shapes(x: Tensor, weight: Tensors, **_: Any) -> tuple[Tensor, ...]:
    quantized, scales = _swiglu_quant_v2_shapes(x, weight)
    return quantized, scales, torch.empty_like(scales)


@fused(
    "_C_ascend::grouped_matmul_swiglu_quant_weight_nz_tensor_list(Tensor x, Tensor[] weight, Tensor[] weight_scale, "
    + SWIGLU_QUANT_ARGUMENTS,
    shapes=_swiglu_quant_list_shapes,
)
def grouped_matmul_swiglu_quant_list(
    x: Tensor,
    weight: Tensors,
    weight_scale: Tensors,
    x_scale: Tensor,
    group_list: Tensor,
    bias: Tensor | None,
    swiglu_limit: float,
) -> tuple[Tensor, ...]:
    """Do what `grouped_matmul_swiglu_quant_v2` does, and add the rows' zero points, which are all 0."""
    if bias is None:
        biases = None
    elif weight[0].dim() == 3:
        biases = [bias]
    else:
        biases = list(bias)
    quantized, scales = grouped_matmul_swiglu_quant_v2(
        x, weight, weight_scale, x_scale, group_list, biases, RUNNING_TOTALS, swiglu_limit
    )
    return quantized, scales, torch.zeros_like(scales)


def _swiglu_quant_shapes(x: Tensor, weight: Tensor, **_: Any) -> tuple[Tensor, ...]:
    return _swiglu_quant_list_shapes(x, [weight])


@fused(
    f"_C_ascend::grouped_matmul_swiglu_quant(Tensor x, Tensor weight, Tensor weight_scale, {SWIGLU_QUANT_ARGUMENTS}",
    shapes=_swiglu_quant_shapes,
)
@fused(
    "_C_ascend::grouped_matmul_swiglu_quant_weight_nz(Tensor x, Tensor weight, Tensor weight_scale, "
    + SWIGLU_QUANT_ARGUMENTS,
    shapes=_swiglu_quant_shapes,
)
def grouped_matmul_swiglu_quant(
    x: Tensor,
    weight: Tensor,
    weight_scale: Tensor,
    x_scale: Tensor,
    group_list: Tensor,
    bias: Tensor | None,
    swiglu_limit: float,
) -> tuple[Tensor, ...]:
    """Do what `grouped_matmul_swiglu_quant_list` does, for one stack of all experts' weights."""
    return grouped_matmul_swiglu_quant_list(x, [weight], [weight_scale], x_scale, group_list, bias, swiglu_limit)


@fused(
    "_C_ascend::npu_dequant_swiglu_quant(Tensor x, *, Tensor? weight_scale=None, Tensor? activation_scale=None, "
    "Tensor? bias=None, Tensor? quant_scale=None, Tensor? quant_offset=None, Tensor? group_index=None, "
    "bool activate_left=True, int quant_mode=0, int swiglu_mode=0, float clamp_limit=0.0, float glu_alpha=1.0, "
    "float glu_bias=0.0) -> (Tensor y, Tensor scale)",
    shapes=lambda x, **_: allocate_quantized_rows(x[..., : x.shape[-1] // 2]),
    only={"quant_mode": [1], "swiglu_mode": [PLAIN, CLIPPED]},
)
def dequant_swiglu_quant(
    x: Tensor,
    weight_scale: Tensor | None,
    activation_scale: Tensor | None,
    group_index: Tensor | None,
    swiglu_mode: int,
    clamp_limit: float,
    glu_alpha: float,
    glu_bias: float,
) -> tuple[Tensor, Tensor]:
    """Scale an int32 product, apply SwiGLU, and quantise each row again. `group_index` counts each expert's rows."""
    if x.dtype != torch.int32 or weight_scale is None:
        raise refuse("npu_dequant_swiglu_quant", f"x of {x.dtype}, or no weight_scale,")
    if group_index is None:
        values = x * weight_scale.float().reshape(x.shape[-1])
    else:
        values = x.new_zeros(x.shape, dtype=torch.float32)
        scales = weight_scale.float().reshape(len(group_index), x.shape[-1])
        for expert, rows in slice_groups(group_index.tolist(), len(x)):
            values[rows] = x[rows] * scales[expert]
    if activation_scale is not None:
        values *= activation_scale.reshape(*x.shape[:-1], 1)
    if swiglu_mode == PLAIN:
        return quantize_rows(apply_swiglu(values, limit=0))
    return quantize_rows(apply_swiglu(values, clamp_limit, glu_alpha, glu_bias))
