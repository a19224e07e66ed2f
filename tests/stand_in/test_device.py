"""The virtual device as torch sees it. These run on its target Python: `nox -s e2e-stand-in -- --backend virtual`."""

import gc
import importlib.metadata

import pytest
import torch
import torch_npu
import triton
import triton.language as tl


@pytest.fixture(autouse=True)
def _on_first_device():
    yield
    torch.npu.set_device(0)


def captured(work):
    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        result = work()
    return graph, result


class TestTensors:
    def test_ops_give_the_hosts_values_and_stay_on_the_device(self):
        host = torch.arange(12.0).view(3, 4)
        result = (host.npu() @ host.npu().T).softmax(-1)[1:, ::2]
        assert result.device == torch.device("npu:0")
        assert torch.equal(result.cpu(), (host @ host.T).softmax(-1)[1:, ::2])

    def test_a_copy_to_the_device_is_a_copy(self):
        host = torch.zeros(3)
        on_device = host.npu()
        host += 1
        assert on_device.tolist() == [0, 0, 0]

    def test_a_view_shares_its_bases_memory_and_keeps_it_alive(self):
        base = torch.zeros(2, 2, device="npu")
        row = base[1]
        base += 3
        del base
        gc.collect()
        torch.ones(2, 2, device="npu")
        assert row.tolist() == [3, 3]

    def test_an_out_tensor_is_resized(self):
        out = torch.empty(0, device="npu")
        torch.cat([torch.ones(2, device="npu"), torch.zeros(1, device="npu")], out=out)
        assert out.tolist() == [1, 1, 0]

    def test_growing_keeps_the_values(self):
        assert torch.arange(3, device="npu").resize_(1000)[:3].tolist() == [0, 1, 2]

    @pytest.mark.parametrize(
        "mix",
        [
            lambda host, device: host + device,
            lambda host, device: torch.cat([device, host]),
            lambda host, device: device.add_(host),
            lambda host, device: host[device.long()],
            lambda host, device: torch_npu.npu_rms_norm(device, host),
        ],
    )
    def test_mixing_host_and_device_fails(self, mix):
        with pytest.raises(RuntimeError, match="same device"):
            mix(torch.zeros(2), torch.zeros(2, device="npu"))

    def test_host_scalars_and_indices_may_join_in(self):
        values = torch.arange(4, device="npu") * torch.tensor(2)
        assert values[torch.tensor([3, 1])].tolist() == [6, 2]

    def test_numpy_needs_a_copy_to_the_host(self):
        with pytest.raises(TypeError, match="npu"):
            torch.zeros(1, device="npu").numpy()

    def test_memory_is_counted_until_the_last_view_goes(self):
        before = torch.npu.memory_allocated()
        view = torch.zeros(1 << 20, dtype=torch.uint8, device="npu")[:1]
        assert torch.npu.memory_allocated() == before + (1 << 20)
        del view
        assert torch.npu.memory_allocated() == before


class TestDevices:
    def test_torch_counts_the_lease(self):
        assert torch.npu.device_count() == 2
        torch.npu.set_device(1)
        assert (torch.ones(1, device="npu") + 1).device == torch.device("npu:1")

    @pytest.mark.parametrize(
        "use",
        [
            lambda: torch.npu.set_device(2),
            lambda: torch.npu.set_device("npu:2"),
            lambda: torch.zeros(1, device="npu:2"),
            lambda: torch.zeros(1).to("npu:2"),
            lambda: torch.arange(3, device="npu:2"),
            lambda: torch.npu.mem_get_info(2),
        ],
    )
    def test_an_index_outside_the_lease_fails(self, use):
        with pytest.raises(RuntimeError, match="107001"):
            use()

    @pytest.mark.parametrize(("listed", "count"), [("1,0", 0), ("1,1", 0), ("", 0), ("1,3,99", 2), ("1, 2,3", 1)])
    def test_a_bad_list_of_ids_is_read_as_cann_reads_it(self, monkeypatch, listed, count):
        with monkeypatch.context() as patch:
            patch.setenv("ASCEND_RT_VISIBLE_DEVICES", listed)
            assert torch.npu.device_count() == count

    def test_a_stream_is_current_inside_its_block(self):
        side = torch.npu.Stream()
        with torch.npu.stream(side):
            assert torch.npu.current_stream() is side
        assert torch.npu.current_stream() is torch.npu.default_stream()


class TestGraphs:
    def test_a_capture_runs_nothing(self):
        counter = torch.zeros(1, device="npu")
        graph, _ = captured(lambda: counter.add_(1))
        assert counter.item() == 0
        graph.replay()
        graph.replay()
        assert counter.item() == 2

    def test_a_replay_reads_and_writes_the_captured_addresses(self):
        source = torch.zeros(4, device="npu")
        graph, result = captured(lambda: torch_npu.npu_swiglu((source * 2).flip(0)).sort().values)
        address = result.data_ptr()
        source.copy_(torch.tensor([1.0, 2, 3, 4]))
        source = torch.full((4,), 9.0, device="npu")
        graph.replay()
        assert result.data_ptr() == address
        torch.testing.assert_close(
            result.cpu(), torch.nn.functional.silu(torch.tensor([6.0, 8])) * torch.tensor([2, 4])
        )

    @pytest.mark.parametrize(
        "read",
        [
            lambda x: x[0].item(),
            lambda x: x.tolist(),
            lambda x: x.cpu(),
            lambda x: bool(x.any()),
            lambda x: x.nonzero(),
            lambda x: x[x > 0],
            lambda x: x.unique(),
            lambda x: torch.equal(x, x),
            lambda x: torch.npu.synchronize(),
            lambda x: torch.npu.current_stream().synchronize(),
        ],
    )
    def test_reading_a_value_during_capture_fails(self, read):
        values = torch.ones(2, device="npu")
        with pytest.raises(RuntimeError, match="107027"):
            captured(lambda: read(values))
        assert not torch.npu.is_current_stream_capturing()

    def test_a_graph_that_was_not_captured_cannot_be_replayed(self):
        with pytest.raises(RuntimeError, match="not been captured"):
            torch.npu.NPUGraph().replay()

    def test_a_replay_waits_at_an_external_event_for_its_tasks_update(self):
        stream = torch.npu.current_stream()
        event = torch.npu.ExternalEvent()
        value = torch.zeros(1, device="npu")

        def work():
            event.wait(stream)
            event.reset(stream)
            torch.npu.graph_task_group_begin(stream)
            value.fill_(1)
            return torch.npu.graph_task_group_end(stream), value * 10

        graph, (task, result) = captured(work)
        for number in (2, 3):
            before = result.item()
            graph.replay()
            torch.npu.graph_task_update_begin(stream, task)
            value.fill_(number)
            torch.npu.graph_task_update_end(stream)
            assert result.item() == before
            event.record(stream)
            assert result.item() == 10 * number
        graph.replay()
        with pytest.raises(RuntimeError, match="never recorded"):
            graph.replay()


@triton.jit
def _doubled(values):
    return values * 2


@triton.jit
def _double_first(pointer, count, block: tl.constexpr):
    at = tl.arange(0, block)
    tl.store(pointer + at, _doubled(tl.load(pointer + at, mask=at < count)), mask=at < count)


class TestTriton:
    def test_a_kernel_runs_with_a_block_that_is_no_power_of_two(self):
        values = torch.ones(4, device="npu")
        for _ in range(2):
            _double_first[(1,)](values, 2, 3)
        assert values.tolist() == [4, 4, 1, 1]

    def test_a_kernel_is_captured_like_any_op(self):
        values = torch.ones(2, device="npu")
        graph, _ = captured(lambda: _double_first[(1,)](values, 2, 2))
        assert values.tolist() == [1, 1]
        graph.replay()
        assert values.tolist() == [2, 2]


def test_a_convolution_gives_what_it_gives_on_the_host():
    image = torch.randn(2, 3, 8, 8)
    kernel = torch.randn(4, 3, 2, 2)
    result = torch.nn.functional.conv2d(image.npu(), kernel.npu(), stride=2)
    assert result.device.type == "npu"
    torch.testing.assert_close(result.cpu(), torch.nn.functional.conv2d(image, kernel, stride=2))


def test_many_zeros_take_no_host_memory_until_they_are_written():
    def count_resident_pages():
        with open("/proc/self/statm") as statm:
            return int(statm.read().split()[1])

    before = count_resident_pages()
    allocated = torch.npu.memory_allocated()
    cache = torch.zeros(2**10, 2**18, dtype=torch.int8, device="npu")
    cache[5, 1] = 7
    assert cache[5, :3].tolist() == [0, 7, 0]
    assert torch.npu.memory_allocated() - allocated >= 2**28
    assert count_resident_pages() - before < 2**14


def test_the_stand_in_has_the_version_of_its_metadata():
    assert torch_npu.__version__ == importlib.metadata.version("torch-npu")
