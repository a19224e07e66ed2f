"""The parts of torch that a backend in Python doesn't get for nothing."""

import copy
import ctypes
import io
import operator
import os
import pickle
import subprocess
import sys
import time

import psutil
import pytest
import torch


def test_a_tensor_can_be_recorded_on_a_stream():
    tensor = torch.ones(2, device="npu")
    tensor.record_stream(torch.npu.Stream())
    assert tensor.tolist() == [1, 1]


def saved_and_loaded(value):
    file = io.BytesIO()
    torch.save(value, file)
    file.seek(0)
    return torch.load(file)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, saved_and_loaded, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_copy_has_the_values_and_memory_of_its_own(duplicate):
    original = torch.arange(6.0, device="npu")[2:]
    twin = duplicate(original)
    original += 1
    assert twin.device.type == "npu"
    assert twin.tolist() == [2, 3, 4, 5]


def test_a_deep_copy_keeps_views_together():
    base = torch.zeros(4, device="npu")
    whole, part = copy.deepcopy([base, base[2:]])
    whole += 1
    assert part.tolist() == [1, 1]
    assert base.tolist() == [0, 0, 0, 0]


def test_a_module_can_be_copied_deeply():
    layer = torch.nn.Linear(2, 2).npu()
    assert torch.equal(copy.deepcopy(layer).weight, layer.weight)


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64, torch.bfloat16, torch.float32])
@pytest.mark.parametrize("number", [3, 2.5])
@pytest.mark.parametrize(
    "operation",
    [operator.mod, operator.floordiv, operator.pow, operator.gt, torch.fmod, lambda a, b: b % a, torch.xlogy],
)
def test_a_number_as_an_operand_gives_the_hosts_result(operation, number, dtype):
    host = torch.tensor([1, 7, 40], dtype=dtype)
    torch.testing.assert_close(operation(host.npu(), number).cpu(), operation(host, number))


@pytest.mark.parametrize("operation", [operator.and_, operator.or_, operator.xor, operator.lshift, operator.rshift])
def test_bit_operations_take_a_number(operation):
    host = torch.tensor([1, 7, 40], dtype=torch.int32)
    torch.testing.assert_close(operation(host.npu(), 2).cpu(), operation(host, 2))


def test_a_seeded_generator_repeats_its_numbers():
    def draw(seed):
        generator = torch.Generator(device="npu").manual_seed(seed)
        assert isinstance(generator, torch.Generator)
        return torch.empty(4, device="npu").exponential_(generator=generator).tolist()

    assert draw(1) == draw(1)
    assert draw(1) != draw(2)


def test_a_kernel_can_be_registered_for_the_npu_key():
    library = torch.library.Library("cardlane_test", "DEF")
    library.define("double(Tensor x) -> Tensor")
    library.impl("double", lambda x: x * 2, "NPU")
    assert torch.ops.cardlane_test.double(torch.ones(1, device="npu")).tolist() == [2]


def test_matrix_products_sum_in_float32_and_refuse_mixed_dtypes():
    row = torch.ones(1, 1026, dtype=torch.bfloat16, device="npu")
    assert (row @ row.T).item() == 1024
    with pytest.raises(RuntimeError, match="one dtype"):
        row @ row.T.float()


@pytest.mark.parametrize(("chip", "versions"), [("a2", range(220, 226)), ("a3", range(250, 256))])
def test_the_device_poses_as_the_lanes_chip(chip, versions, monkeypatch):
    monkeypatch.setenv("CARDLANE_VIRTUAL_CHIP", chip)
    assert torch.npu.get_soc_version() in versions


def test_npu_smi_says_that_a_device_is_there_and_nothing_more():
    assert "virtual" in subprocess.run(["npu-smi", "info"], capture_output=True, text=True, check=True).stdout
    assert subprocess.run(["npu-smi", "info", "-m"], capture_output=True).returncode == 1


def test_sleeping_memory_is_free_and_loses_its_contents_unless_they_are_saved():
    from acl.rt import memcpy
    from torch_npu.npu import memory

    handles = {}
    memory.init_module(lambda handle: handles.update({handle[2]: handle}), handles.pop)
    pool = memory.MemPool(memory.NPUPluggableAllocator(None, "allocate", "free")._allocator)
    with memory.use_mem_pool(pool):
        weights = torch.full((2560,), 3.0, device="npu")
    [handle] = handles.values()
    backup = ctypes.create_string_buffer(10240)
    memcpy(ctypes.addressof(backup), 10240, weights.data_ptr(), 10240, 2)
    awake = torch.npu.memory_allocated()

    memory.python_unmap_and_release(*handle)
    assert torch.npu.memory_allocated() == awake - 10240
    memory.python_create_and_map(*handle)
    assert weights.sum().item() == 0
    memcpy(weights.data_ptr(), 10240, ctypes.addressof(backup), 10240, 1)
    assert weights.sum().item() == 7680

    del weights
    assert not handles


class TestCompiler:
    def test_a_registered_pattern_replaces_its_ops(self):
        import npugraph_ex

        def search(x):
            return torch.sinh(x) * x

        def replace(x):
            return x + 100

        npugraph_ex.register_replacement(search, replace, [torch.ones(2, device="npu")])
        compiled = torch.compile(lambda x: (torch.sinh(x) * x).neg(), backend="npugraph_ex", fullgraph=True)
        assert compiled(torch.ones(2, device="npu")).tolist() == [-101, -101]

    def test_an_option_that_is_not_implemented_is_refused_by_name(self):
        compiled = torch.compile(lambda x: x + 1, backend="npugraph_ex", options={"static_kernel_compile": True})
        with pytest.raises(Exception, match="static_kernel_compile=True has no stand-in"):
            compiled(torch.ones(2, device="npu"))


def test_a_waiting_rank_sleeps_longer_and_longer_up_to_a_limit(monkeypatch):
    pauses = []
    monkeypatch.setattr(time, "sleep", pauses.append)
    monkeypatch.setattr(time, "thread_time", lambda: 1e9)
    for _ in range(500):
        os.sched_yield()
    assert pauses == sorted(pauses)
    assert 0 < pauses[0] < 0.001 < pauses[-1] <= 0.005


def test_a_large_block_of_zeros_counts_as_device_memory_and_takes_no_host_memory():
    resident = psutil.Process().memory_info().rss
    allocated = torch.npu.memory_allocated()
    cache = torch.zeros(512, 1 << 19, dtype=torch.bfloat16, device="npu")
    cache[3, :2] = 1
    assert cache[3, :3].tolist() == [1, 1, 0]
    assert torch.npu.memory_allocated() - allocated >= 512 << 20
    assert psutil.Process().memory_info().rss - resident < 64 << 20


def test_a_capture_tells_equal_numbers_of_two_types_apart():
    counts = torch.ones(2, dtype=torch.int32, device="npu")
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        results = [counts * 2, counts * 2.0, counts * 2]
    graph.replay()
    assert [result.dtype for result in results] == [torch.int32, torch.float32, torch.int32]
    assert len({result.data_ptr() for result in results}) == 3


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_a_parameters_data_can_move_to_the_host_and_back(mode):
    with mode():
        weight = torch.nn.Parameter(torch.ones(2, device="npu"), requires_grad=False)
        weight.data = weight.data.cpu() + 1
        assert weight.device.type == "cpu"
        weight.data = weight.data.npu()
        assert (weight + 1).device.type == "npu"
        assert weight.tolist() == [2, 2]


def test_torch_npu_can_be_imported_before_torch():
    code = "import torch_npu, torch; print(torch.ones(1).npu().device)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "npu:0\n"
