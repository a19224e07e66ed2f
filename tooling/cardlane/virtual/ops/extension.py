"""The ops of vllm-ascend's own compiled extension."""

from typing import Any

import torch
from torch import Tensor

from .. import capture
from . import moe
from .elementwise import add_rms_norm
from .registry import fused, no_results


@fused(
    "_C_ascend::npu_add_rms_norm_bias(Tensor x1, Tensor x2, Tensor gamma, Tensor? beta=None, float epsilon=1e-6)"
    " -> (Tensor y, Tensor rstd, Tensor x)"
)
def add_rms_norm_bias(x1: Tensor, x2: Tensor, gamma: Tensor, beta: Tensor | None, epsilon: float) -> tuple[Tensor, ...]:
    normed, inverse, total = add_rms_norm(x1, x2, gamma, epsilon)
    return normed if beta is None else normed + beta, inverse, total


@fused(
    "_C_ascend::moe_gating_top_k(Tensor x, int k, int k_group, int group_count, int group_select_mode, int renorm, "
    "int norm_type, bool out_flag, float routed_scaling_factor, float eps, Tensor? bias_opt=None)"
    " -> (Tensor y, Tensor expert_idx, Tensor out)",
    only=moe.GATING_VALUES,
    like=moe.gating_top_k,
)
def gating_top_k(**arguments: Any) -> tuple[Tensor, ...]:
    return moe.gating_top_k(**arguments)


@fused(
    f"_C_ascend::npu_moe_init_routing_custom({moe.ROUTING_ARGUMENTS.format(quant_mode=0)})"
    " -> (Tensor, Tensor, Tensor, Tensor)",
    only=moe.ROUTING_VALUES,
    like=moe.init_routing,
)
def init_routing(**arguments: Any) -> tuple[Tensor, ...]:
    return moe.init_routing(**arguments)


@fused("_C_ascend::device_print_tensor(Tensor tensor) -> ()", shapes=no_results)
def device_print_tensor(tensor: Tensor) -> None:
    print(tensor, flush=True)


_library = torch.library.Library("_C_ascend", "FRAGMENT")
# Release 0.23.0 needs it to exist, and never calls it. With no kernel, a call is an error that names it.
_library.define(
    "get_masked_input_and_mask(Tensor input, int org_vocab_start_index, int org_vocab_end_index, "
    "int num_org_vocab_padding, int added_vocab_start_index, int added_vocab_end_index)"
    " -> (Tensor masked_input, Tensor mask)"
)
# It takes no tensor, so no device's kernel would be chosen for it.
_library.define("device_print(str msg) -> ()")
_library.impl("device_print", lambda msg: capture.launch(lambda: print(msg, flush=True)), "CompositeExplicitAutograd")
