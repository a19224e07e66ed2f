"""Ops that print from the device, so that they also print when a graph is replayed."""

import torch
from torch import Tensor

from .. import capture
from .registry import fused, no_results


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
