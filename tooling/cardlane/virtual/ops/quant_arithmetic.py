"""The number formats and matrix products that the quantising ops share. This module registers no op."""

import torch
from torch import Tensor

# An op gets a dtype argument as torch's number for that dtype.
INT8 = 1
INT32 = 3
FLOAT16 = 5
FLOAT32 = 6
QINT8 = 12
BFLOAT16 = 15
QUINT4X2 = 16
DTYPES = {
    INT8: torch.int8,
    INT32: torch.int32,
    FLOAT16: torch.float16,
    FLOAT32: torch.float32,
    BFLOAT16: torch.bfloat16,
}

INT4_IN_A_WORD = 8
# A sum of this many products of two int8 values is at most 2**24, which float32 still holds exactly.
EXACT_TERMS = 1024


def round_to_int8(values: Tensor) -> Tensor:
    """Round half to even and saturate. This overwrites `values`."""
    return values.round_().clamp_(-128, 127).to(torch.int8)


def round_to_int4(values: Tensor) -> Tensor:
    """Round half to even, saturate and pack. This overwrites `values`."""
    return pack_int4(values.round_().clamp_(-8, 7))


def pack_int4(values: Tensor) -> Tensor:
    """Pack each eight values of the last dimension into one int32, the first in the lowest bits."""
    if values.shape[-1] % INT4_IN_A_WORD:
        raise RuntimeError(f"To be packed as int4, the last dimension must be a multiple of 8, not {values.shape[-1]}")
    narrow = values.to(torch.int8)
    pairs = (narrow[..., 0::2] & 0xF) | (narrow[..., 1::2] << 4)
    return pairs.contiguous().view(torch.int32)


def unpack_int4(words: Tensor) -> Tensor:
    """Return as int8 the eight values in each int32 of the last dimension."""
    pairs = words.contiguous().view(torch.int8)
    return torch.stack([(pairs << 4) >> 4, pairs >> 4], -1).flatten(-2)


def is_packed_by_column(weight: Tensor) -> bool:
    """Tell whether an int4 matrix was packed and then transposed, so that its words run down the columns."""
    return bool(weight.dtype == torch.int32 and weight.stride(-2) == 1 and weight.stride(-1) != 1)


def unpack_weight(weight: Tensor) -> Tensor:
    """Return an int4 matrix as int8, and any other matrix as it is."""
    if weight.dtype != torch.int32:
        return weight
    if is_packed_by_column(weight):
        return unpack_int4(weight.mT).mT
    return unpack_int4(weight)


def count_columns(weight: Tensor) -> int:
    """Count a matrix's columns as they are once it is unpacked."""
    if weight.dtype == torch.int32 and not is_packed_by_column(weight):
        return int(weight.shape[-1]) * INT4_IN_A_WORD
    return int(weight.shape[-1])


def decode_scale(scale: Tensor) -> Tensor:
    """Return a scale as float32. A 64-bit scale has the bits of a float32 in its lower half."""
    if scale.dtype in (torch.int64, torch.uint64):
        return scale.view(torch.int64).to(torch.int32).view(torch.float32)
    return scale.float()


def quantize_rows(values: Tensor, *, int4: bool = False) -> tuple[Tensor, Tensor]:
    """Quantise each row so that its largest magnitude becomes the largest integer, and return the scales too."""
    wide = values.float()
    peaks = wide.abs().amax(-1)
    if int4:
        scales = peaks / 7
        round_and_store = round_to_int4
    else:
        scales = peaks / 127
        round_and_store = round_to_int8
    # A row of zeros has the scale 0, and must stay zeros.
    return round_and_store((wide / scales.unsqueeze(-1)).nan_to_num_()), scales


def allocate_quantized_rows(values: Tensor, *, int4: bool = False) -> tuple[Tensor, Tensor]:
    """Return empty tensors like the results of `quantize_rows`."""
    scales = values.new_empty(values.shape[:-1], dtype=torch.float32)
    if int4:
        return values.new_empty((*values.shape[:-1], values.shape[-1] // INT4_IN_A_WORD), dtype=torch.int32), scales
    return values.new_empty(values.shape, dtype=torch.int8), scales


def multiply_integers(x: Tensor, weight: Tensor) -> Tensor:
    """Multiply matrices of int8 values exactly. The result is a float, since a CPU multiplies those much faster."""
    terms = x.shape[-1]
    if terms != weight.shape[-2]:
        raise RuntimeError(f"Matrices of the shapes {list(x.shape)} and {list(weight.shape)} can't be multiplied")
    product = x[..., :EXACT_TERMS].float() @ weight[..., :EXACT_TERMS, :].float()
    for start in range(EXACT_TERMS, terms, EXACT_TERMS):
        part = slice(start, start + EXACT_TERMS)
        product = product.double() + x[..., part].float() @ weight[..., part, :].float()
    return product


def multiply_quantized(
    x: Tensor, weight: Tensor, scale: Tensor | None, token_scales: Tensor | None, bias: Tensor | None = None
) -> Tensor:
    """Multiply integer matrices, and scale each column and row. An int32 bias is added first, and any other last."""
    product = multiply_integers(x, weight)
    if bias is not None and bias.dtype == torch.int32:
        product = product.double() + bias
    if scale is not None:
        product = product.float() * decode_scale(scale)
    if token_scales is not None:
        product *= token_scales.unsqueeze(-1)
    if bias is not None and bias.dtype != torch.int32:
        product += bias
    return product


def multiply_by_int4(x: Tensor, weight: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    """Multiply int8 rows by an int4 matrix that has a scale for each column, or for each group of rows in a column.

    A card splits each value of `x` into two signed int4, which takes 8 from it. The caller's bias must put that back.
    """
    matrix = unpack_weight(weight)
    scales = decode_scale(scale).reshape(-1, 1, matrix.shape[1])
    scaled = (matrix.unflatten(0, (len(scales), -1)) * scales).flatten(0, 1)
    return (x.float() - 8) @ scaled + bias


def dequantize_weight(weight: Tensor, scale: Tensor, offset: Tensor | None) -> Tensor:
    """Return (weight + offset) * scale, with one scale for the matrix, for each column, or for each group of rows."""
    matrix = unpack_weight(weight).float()
    group_count = 1
    if scale.dim() == 2:
        group_count = len(scale)
    groups = matrix.unflatten(0, (group_count, -1))
    if offset is not None:
        groups = groups + offset.reshape(group_count, 1, -1)
    return (groups * scale.reshape(group_count, 1, -1)).flatten(0, 1)
