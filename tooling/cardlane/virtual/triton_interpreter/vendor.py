"""Make Triton look like triton-ascend to the code that uses it."""

import sys
from types import ModuleType, SimpleNamespace
from typing import Any

import triton
import triton.language as tl

from .. import devices
from ..placeholders import Placeholder
from . import extension, libdevice

# Kernels size their grids by these, and a grid's programs run one by one. So they are the fewest that work:
# vllm-ascend's `linear_persistent` divides by an eighth of the vector cores.
DEVICE_PROPERTIES = {"num_aicore": 4, "num_vectorcore": 8}

# What a launch may name beside the kernel's parameters. They tune the compiler and change no result.
LAUNCH_OPTIONS = frozenset(
    """
    add_auto_scheduling arch auto_blockify_size auto_tile_and_bind_subblock auto_vectorize_v2_max_fused_ops_num
    bisheng_options cluster_dims compile_mode debug disable_auto_inject_block_sync disable_fma
    disable_size_align_for_cast disable_tightly_coupled_buffer_reuse enable_auto_bind_sub_block
    enable_auto_vectorize_v2 enable_bishengir_simt_optimization enable_cce_vf_auto_sync enable_cce_vf_remove_membar
    enable_drop_unit_dims enable_flatten enable_fp_fusion enable_hivm_auto_cv_balance enable_mask_fallback_conversion
    enable_mixed_cv enable_nd2nz_on_vector enable_persistent enable_select_analysis enable_simt_reorder_instruction
    enable_sync_block_lock enable_ubuf_saving enable_vf_fusion enable_warp_specialization extern_libs force_simt_only
    force_simt_template hfusion_enable_multiple_consumer_fusion inject_barrier_all inject_block_all ir_override
    launch_cooperative_grid launch_pdl limit_auto_multi_buffer_of_local_buffer
    limit_auto_multi_buffer_only_for_local_buffer maxnreg mix_mode multibuffer num_buffers_warp_spec
    num_consumer_groups num_ctas num_stages num_warps optimize_dynamic_offset optimize_epilogue parallel_mode
    prevec_max_fused_ops_num reg_dec_producer reg_inc_consumer sanitize_overflow set_workspace_multibuffer
    shared_mem_dynamic_size simt_stack_limit sync_solver tile_mix_cube_loop tile_mix_vector_loop unit_flag
    use_bytecode vf_merge_level warp_size
    """.split()  # noqa: SIM905
)


def install() -> None:
    """Add the driver, the modules and the looser rules of triton-ascend."""
    _add_driver()
    cann = _add_module(tl.extra, "cann", {})
    _add_module(cann, "extension", extension.FUNCTIONS)
    _add_module(cann, "libdevice", libdevice.make_libdevice_functions())
    for name, method in extension.TENSOR_METHODS.items():
        setattr(tl.tensor, name, method)
    # triton-ascend allows block sizes that aren't powers of two.
    triton._utils.is_power_of_two = lambda size: True


def _add_driver() -> None:
    driver = SimpleNamespace(
        is_active=lambda: True,
        utils=SimpleNamespace(get_device_properties=lambda device: dict(DEVICE_PROPERTIES)),
        get_current_device=devices.current_device,
        get_current_target=lambda: SimpleNamespace(backend="npu", arch="virtual", warp_size=0),
        get_benchmarker=lambda: None,
    )
    triton.backends.backends.clear()
    triton.backends.backends["ascend"] = SimpleNamespace(driver=driver, compiler=None)
    triton.runtime.driver.set_active(driver)


def _add_module(parent: ModuleType, name: str, members: dict[str, Any]) -> ModuleType:
    module = Placeholder(f"{parent.__name__}.{name}")
    module.__path__ = []
    vars(module).update(members)
    sys.modules[module.__name__] = module
    setattr(parent, name, module)
    return module
