"""Sample projects and packages for the tests of `init` and `doctor`."""

import textwrap

from cardlane.adopt.init.inventory import Inventory
from cardlane.config import load_project

# The packages of a target Python on which `doctor` finds nothing wrong.
FITTING_VERSIONS = {
    "torch": "2.10.0",
    "torch-npu": "2.10.0.post4",
    "triton-ascend": "3.2.2",
    "vllm": "0.23.0+empty",
    "vllm-ascend": "0.23.0",
    "pytest": "8.4.0",
}
REQUIREMENTS = {
    "torch-npu": ["torch==2.10.0+cpu"],
    # The last two must be ignored: one belongs to an extra, and one is not valid.
    "vllm-ascend": ["torch==2.10.0", "torch-npu==2.10.0.post4", "triton-ascend==3.2.2", "vllm<0; extra == 'x'", "!"],
}


def write(file, text=""):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(textwrap.dedent(text), encoding="utf-8")


def make_inventory(root, *test_folders, files=()):
    """Write an empty `test_a.py` into each folder, write the other files, and return what `init` sees."""
    for folder in test_folders:
        write(root / folder / "test_a.py")
    for name, text in dict(files).items():
        write(root / name, text)
    return Inventory(load_project(root))
