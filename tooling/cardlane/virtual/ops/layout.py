"""How a card lays out a tensor's values."""

from torch import Tensor

from .registry import refuse

ND_FORMAT = 2
FRACTAL_NZ_FORMAT = 29


def npu_format_cast(input: Tensor, acl_format: int, **dtypes: object) -> Tensor:
    """Return the tensor itself, because a format changes no value. The real one is a Python wrapper too."""
    if acl_format not in (ND_FORMAT, FRACTAL_NZ_FORMAT):
        raise refuse("npu_format_cast", f"acl_format={acl_format!r}")
    for name, value in dtypes.items():
        if value is not None:
            raise refuse("npu_format_cast", f"{name}={value!r}")
    return input
