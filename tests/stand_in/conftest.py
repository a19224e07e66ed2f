"""What several test files of the virtual device share."""

import pytest


@pytest.fixture
def seeded():
    import torch

    torch.manual_seed(0)


@pytest.fixture
def run_and_replay():
    """Give a function that returns a call's results on the host, once a graph is seen to give the same ones."""
    import torch

    def run(call):
        graph = torch.npu.NPUGraph()
        with torch.npu.graph(graph):
            replayed = call()
        graph.replay()
        eager = call()
        if isinstance(eager, torch.Tensor):
            torch.testing.assert_close(replayed.cpu(), eager.cpu(), rtol=0, atol=0)
            return eager.cpu()
        results = [tensor.cpu() for tensor in eager]
        torch.testing.assert_close([tensor.cpu() for tensor in replayed], results, rtol=0, atol=0)
        return results

    return run


@pytest.fixture(scope="session")
def extension():
    """Register our ops for vllm-ascend's extension under their own schemas, because no release declares them all."""
    import torch
    from torch_npu.ops.extension import list_own_schemas, register_declared

    register_declared(list_own_schemas(), "_C_ascend")
    return torch.ops._C_ascend
