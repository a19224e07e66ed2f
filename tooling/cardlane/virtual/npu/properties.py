"""What the device says of itself. It poses as a small card that this process has to itself."""

import types
from typing import Any

import torch

from .. import devices
from ..chips import current_chip
from ..usage import usage

MEMORY_BYTES = 2 << 30


class device:
    def __init__(self, wanted: Any) -> None:
        self.wanted = wanted

    def __enter__(self) -> None:
        self.before = devices.current_device()
        # torch passes -1 for "leave it".
        if not isinstance(self.wanted, int) or self.wanted >= 0:
            devices.set_device(self.wanted)

    def __exit__(self, *error: object) -> None:
        devices.set_device(self.before)


def is_available() -> bool:
    return devices.device_count() > 0


def is_initialized() -> bool:
    return True


def is_bf16_supported(including_emulation: bool = False) -> bool:
    return True


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.float16, torch.bfloat16]


def get_soc_version() -> int:
    return current_chip().soc_version


def get_device_name(device: Any = None) -> str:
    return str(get_device_properties(device).name)


def get_device_properties(device: Any = None) -> types.SimpleNamespace:
    return types.SimpleNamespace(
        name=current_chip().name,
        total_memory=MEMORY_BYTES,
        uuid=f"virtual-{devices.index_of(device)}",
        cube_core_num=20,
        vector_core_num=40,
        multi_processor_count=40,
    )


def mem_get_info(device: Any = None) -> tuple[int, int]:
    total = get_device_properties(device).total_memory
    return max(0, total - usage.current), total


def memory_allocated(device: Any = None) -> int:
    return usage.current


def max_memory_allocated(device: Any = None) -> int:
    return usage.peak


# There is no caching allocator, so nothing is reserved beyond what is allocated.
memory_reserved = memory_allocated
max_memory_reserved = max_memory_allocated


def reset_peak_memory_stats(device: Any = None) -> None:
    usage.peak = usage.current


def memory_stats(device: Any = None) -> dict[str, int]:
    return {
        "allocated_bytes.all.current": usage.current,
        "allocated_bytes.all.peak": usage.peak,
        "reserved_bytes.all.current": usage.current,
        "reserved_bytes.all.peak": usage.peak,
    }


# Random ops run their CPU kernels, so the host's generator is the device's too.
def manual_seed(seed: int) -> None:
    torch.default_generator.manual_seed(seed)


manual_seed_all = manual_seed


def get_rng_state(device: Any = None) -> torch.Tensor:
    return torch.get_rng_state()


def set_rng_state(state: torch.Tensor, device: Any = None) -> None:
    torch.set_rng_state(state)
