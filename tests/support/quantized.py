"""Inputs for the tests of the virtual device's quantized ops. It needs torch."""

import torch
import torch_npu


def int8s(*shape, limit=128):
    return torch.randint(-limit, limit, shape, dtype=torch.int8)


def pack(values):
    return torch_npu.npu_convert_weight_to_int4pack(values.int().npu())
