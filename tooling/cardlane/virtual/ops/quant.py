"""Ops that turn floats into int8 or int4, alone or after a norm."""

from typing import Any

import torch
from torch import Tensor

from .norm import rms_norm
from .quant_arithmetic import (
    INT8,
    INT32,
    QINT8,
    QUINT4X2,
    allocate_quantized_rows,
    pack_int4,
    quantize_rows,
    round_to_int4,
    round_to_int8,
)
from .registry import fused, refuse


def _quantize_shapes(input: Tensor, dtype: int, **_: Any) -> Tensor:
    return allocate_quantized_rows(input, int4=dtype == QUINT4X2)[0]


@fused(
    "npu::npu_quantize(Tensor input, Tensor scales, Tensor? zero_points, int dtype, int axis=1, bool div_mode=True)"
    " -> Tensor",
    shapes=_quantize_shapes,
    only={"dtype": [INT8, QINT8, QUINT4X2]},
)
def quantize(
    input: Tensor, scales: Tensor, zero_points: Tensor | None, dtype: int, axis: int, div_mode: bool
) -> Tensor:
    """Quantise with given scales and zero points, which run along one axis."""
    # Without div_mode, the vendor reads every axis above -2 as the last one.
    is_last_axis = axis in (-1, input.dim() - 1) or (not div_mode and axis > -2)
    if not is_last_axis:
        raise refuse("npu_quantize", f"axis={axis}, which is not the last one,")
    scaled = _apply_scales(input, scales, zero_points, div_mode)
    if dtype == QUINT4X2:
        return round_to_int4(scaled)
    return round_to_int8(scaled)


def _dynamic_quant_shapes(input: Tensor, dst_type: int | None, **_: Any) -> tuple[Tensor, Tensor]:
    return allocate_quantized_rows(input, int4=dst_type == QUINT4X2)


@fused(
    "npu::npu_dynamic_quant(Tensor input, *, Tensor? smooth_scales=None, Tensor? group_index=None, int? dst_type=None, "
    'str quant_mode="pertoken", float dst_type_max=0.0) -> (Tensor, Tensor)',
    shapes=_dynamic_quant_shapes,
    only={"dst_type": [None, INT8, QUINT4X2]},
)
def dynamic_quant(input: Tensor, smooth_scales: Tensor | None, dst_type: int | None) -> tuple[Tensor, Tensor]:
    """Quantise each token with a scale of its own."""
    if smooth_scales is not None:
        input = input.float() * smooth_scales
    return quantize_rows(input, int4=dst_type == QUINT4X2)


@fused(
    "npu::npu_convert_weight_to_int4pack(Tensor weight, int inner_k_tiles=0) -> Tensor",
    without_effect=["inner_k_tiles"],  # The vendor reserves it.
)
def convert_weight_to_int4pack(weight: Tensor) -> Tensor:
    """Pack a matrix that has one int4 value in each int32."""
    if weight.dtype != torch.int32:
        raise refuse("npu_convert_weight_to_int4pack", f"a weight of {weight.dtype}")
    return pack_int4(weight)


@fused(
    "npu::npu_kronecker_quant(Tensor x, Tensor kronecker_p1, Tensor kronecker_p2, float? clip_ratio=None, "
    "int? dst_dtype=None, float? dst_type_max=None) -> (Tensor out, Tensor quant_scale)",
    only={"dst_dtype": [None, INT32]},
)
def kronecker_quant(
    x: Tensor, kronecker_p1: Tensor, kronecker_p2: Tensor, clip_ratio: float | None
) -> tuple[Tensor, Tensor]:
    """Multiply each token's matrix from both sides, and quantise it to int4 with one scale."""
    if clip_ratio is None:
        clip_ratio = 1.0
    if not 0 < clip_ratio <= 1:
        raise RuntimeError(f"npu_kronecker_quant needs a clip_ratio above 0 and at most 1, not {clip_ratio}")
    transformed = kronecker_p1.float() @ (x.float() @ kronecker_p2.float())
    scales = transformed.abs().amax((1, 2)) * clip_ratio / 7
    return round_to_int4((transformed / scales[:, None, None]).nan_to_num_()), scales


def _add_rms_norm_quant_shapes(x1: Tensor, **_: Any) -> tuple[Tensor, ...]:
    return x1.new_empty(x1.shape, dtype=torch.int8), x1.new_empty(x1.shape, dtype=torch.int8), x1.new_empty(x1.shape)


@fused(
    "npu::npu_add_rms_norm_quant(Tensor x1, Tensor x2, Tensor gamma, Tensor scales1, Tensor? zero_points1, "
    "Tensor? beta=None, Tensor? scales2=None, Tensor? zero_points2=None, *, int axis=-1, float epsilon=1e-06, "
    "bool div_mode=True, int? dst_type=None) -> (Tensor, Tensor, Tensor)",
    shapes=_add_rms_norm_quant_shapes,
    only={"dst_type": [None, INT8]},
)
def add_rms_norm_quant(
    x1: Tensor,
    x2: Tensor,
    gamma: Tensor,
    scales1: Tensor,
    zero_points1: Tensor | None,
    beta: Tensor | None,
    epsilon: float,
    div_mode: bool,
) -> tuple[Tensor, ...]:
    """Return the quantised norm of a sum, a second result that means nothing without `scales2`, and the sum."""
    total = x1 + x2
    normed = _normalize(total, gamma, beta, epsilon)
    quantized = round_to_int8(_apply_scales(normed, scales1, zero_points1, div_mode))
    return quantized, torch.zeros_like(quantized), total


def _add_rms_norm_dynamic_quant_shapes(x1: Tensor, **_: Any) -> tuple[Tensor, ...]:
    quantized, scales = allocate_quantized_rows(x1)
    return quantized, quantized.new_empty(0), x1.new_empty(x1.shape), scales, scales.new_empty(0)


@fused(
    "npu::npu_add_rms_norm_dynamic_quant(Tensor x1, Tensor x2, Tensor gamma, *, Tensor? smooth_scale1=None, "
    "Tensor? smooth_scale2=None, Tensor? beta=None, float epsilon=1e-6, bool[2]? output_mask=None, int? y_dtype=None)"
    " -> (Tensor, Tensor, Tensor, Tensor, Tensor)",
    shapes=_add_rms_norm_dynamic_quant_shapes,
    only={"output_mask": [None, [True, False]], "y_dtype": [None, INT8]},
)
def add_rms_norm_dynamic_quant(
    x1: Tensor, x2: Tensor, gamma: Tensor, smooth_scale1: Tensor | None, beta: Tensor | None, epsilon: float
) -> tuple[Tensor, ...]:
    """Quantise each token of the norm of a sum. The second quantised result and its scales are empty."""
    total = x1 + x2
    quantized, scales = rms_norm_dynamic_quant(total, gamma, smooth_scale1, beta, epsilon)
    return quantized, quantized.new_empty(0), total, scales, scales.new_empty(0)


@fused(
    "_C_ascend::npu_rms_norm_dynamic_quant(Tensor x, Tensor gamma, Tensor? smooth_scale=None, Tensor? beta=None, "
    "float epsilon=1e-6) -> (Tensor y_out, Tensor scale_out)",
    shapes=lambda x, **_: allocate_quantized_rows(x),
)
def rms_norm_dynamic_quant(
    x: Tensor, gamma: Tensor, smooth_scale: Tensor | None, beta: Tensor | None, epsilon: float
) -> tuple[Tensor, Tensor]:
    """Quantise each token of a norm."""
    return dynamic_quant(_normalize(x, gamma, beta, epsilon), smooth_scale, INT8)


def _normalize(x: Tensor, gamma: Tensor, beta: Tensor | None, epsilon: float) -> Tensor:
    """Apply RMSNorm. The result has the dtype of `x`, so that fusing it with a quantising op changes no token."""
    normed, _ = rms_norm(x, gamma, epsilon)
    if beta is None:
        return normed
    return normed + beta


def _apply_scales(values: Tensor, scales: Tensor, zero_points: Tensor | None, div_mode: bool) -> Tensor:
    if div_mode:
        scaled = values.float() / scales
    else:
        scaled = values.float() * scales
    if zero_points is not None:
        scaled += zero_points
    return scaled
