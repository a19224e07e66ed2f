"""What all suites share. They don't use the project's conftest files."""

import os
from collections.abc import Iterator
from pathlib import Path

import pytest


def pytest_configure(config: pytest.Config) -> None:
    # pytest would show each test by its path from the project to a temporary folder.
    config.cwd_relative_nodeid = lambda nodeid: nodeid  # type: ignore[method-assign]
    # vLLM forks its workers unless CUDA or XPU has started, and a fork can't use an NPU that its parent has touched.
    os.environ.setdefault("VLLM_WORKER_MULTIPROC_METHOD", "spawn")


@pytest.fixture(scope="module")
def work_folder(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    """Change into a scratch folder, so that the files that vllm-ascend and CANN write stay out of the project."""
    folder = tmp_path_factory.mktemp("work")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        yield folder
