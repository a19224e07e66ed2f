"""`too-many-cards`, for each way in which a test can give its size."""

import pytest

from support.checking import assert_marked, checked, found

RULE = "too-many-cards"
TIMES = "\N{MULTIPLICATION SIGN}"
HELPERS = """
    import subprocess
    from vllm import LLM

    class VllmRunner:
        def __init__(self, model, tensor_parallel_size=1, **more):
            self.model = LLM(model, tensor_parallel_size=tensor_parallel_size, **more)
        def __enter__(self):
            return self
        def __exit__(self, *_):
            del self.model

    class DPVllmRunner(VllmRunner):
        def __init__(self, model, data_parallel_size=2, **more):
            super().__init__(model, data_parallel_size=data_parallel_size, **more)

    class RemoteServer:
        def __init__(self, model, args):
            self.process = subprocess.Popen(["vllm", "serve", model, *args])
        def __enter__(self):
            return self
        def __exit__(self, *_):
            self.process.terminate()
"""


@pytest.fixture(autouse=True)
def _two_cards(repo):
    repo.lane("2cards")
    repo.write("tests/helpers.py", HELPERS)


def test_keywords_defaults_and_dicts(repo):
    sample = f"""
        import functools
        from vllm import LLM, AsyncLLM, AsyncEngineArgs
        from tests.helpers import DPVllmRunner, VllmRunner

        SIZE = 4
        def test_product():
            LLM("m", tensor_parallel_size=2, data_parallel_size=2)  # <- tp 2 {TIMES} dp 2 = 4, lane 2cards has 2
        def test_pipeline_and_prefill():
            LLM("m", pipeline_parallel_size=2, prefill_context_parallel_size=2)  # <- pp 2 {TIMES} pcp 2 = 4
        def test_constant():
            VllmRunner("m", SIZE)  # <- tp 4
        def test_default_of_a_helper():
            with DPVllmRunner("m", tensor_parallel_size=2):  # <- dp 2 = 4
                pass
        def test_dict():
            options = dict(tensor_parallel_size=2)  # <- = 6
            options.update({{"pipeline_parallel_size": 3}})
            VllmRunner("m", **options)
        def test_a_plugins_fixture(vllm_runner):
            vllm_runner("m", tensor_parallel_size=4)  # <- tp 4
        def test_partial():
            functools.partial(VllmRunner, "m")(tensor_parallel_size=3)  # <- = 3
        def test_engine_args():
            AsyncLLM.from_engine_args(AsyncEngineArgs(tensor_parallel_size=4))  # <- tp 4
        def test_sizes_that_share_cards_tp8():
            draft = {{"draft_tensor_parallel_size": 2}}
            LLM("m", tensor_parallel_size=2, decode_context_parallel_size=2, speculative_config=draft)
        def test_one_engine_after_another():
            for _ in range(3):
                with VllmRunner("m", 2):
                    pass
    """
    assert_marked(repo, RULE, {"tests/test_a.py": sample})


def test_parameters_and_fixtures(repo):
    conftest = """
        import pytest
        from vllm import LLM

        @pytest.fixture
        def engine(request):
            yield LLM("m", tensor_parallel_size=request.param)
    """
    sample = """
        import pytest
        from vllm import LLM

        PAIRS = [(2, 1), (1, 2)]
        @pytest.mark.parametrize("tp, dp", PAIRS)
        def test_rows_stay_whole(tp, dp):
            LLM("m", tensor_parallel_size=tp, data_parallel_size=dp)

        @pytest.mark.parametrize("tp", [1, 2])  # <- = 4
        @pytest.mark.parametrize("dp", [pytest.param(2, id="two"), 1])
        def test_axes_multiply(tp, dp):
            LLM("m", tensor_parallel_size=tp, data_parallel_size=dp)

        @pytest.mark.parametrize("engine", [1, 4], indirect=True)  # <- tp 4
        def test_indirect(engine):
            pass

        @pytest.fixture(params=[2, 8])
        def size(request):
            return request.param
        def test_fixture(size):
            LLM("m", tensor_parallel_size=size)  # <- tp 8

        @pytest.mark.parametrize("seed", range(50))
        @pytest.mark.parametrize("tp", [1, 2, 3])  # <- tp 3
        def test_many_cases(seed, tp):
            LLM("m", tensor_parallel_size=tp)

        @pytest.mark.parametrize("tp", [1, 4])
        def test_case_that_skips(tp):
            if tp > 2:
                pytest.skip("too large")
            LLM("m", tensor_parallel_size=tp)

        class TestSetUp:
            size = 4
            def setup_method(self):
                self.engine = LLM("m", tensor_parallel_size=self.size)  # <- TestSetUp::test_it
            def test_it(self):
                pass
    """
    assert_marked(repo, RULE, {"tests/conftest.py": conftest, "tests/test_a.py": sample})


def test_command_lines_and_servers(repo):
    sample = """
        import subprocess, sys
        from .arguments import arguments
        from .helpers import RemoteServer

        def test_dashes():
            RemoteServer("m", ["--tensor-parallel-size", str(4)])  # <- tp 4
        def test_underscores_and_equals():
            RemoteServer("m", ["--tensor_parallel_size=2", "-dp", "2"])  # <- = 4
        def test_local_size_wins():
            RemoteServer("m", ["--data-parallel-size", "8", "--data-parallel-size-local", "2"])
        def test_several_hosts():
            RemoteServer("m", ["--tensor-parallel-size", "8", "--nnodes", "4"])
        def test_built_elsewhere():
            RemoteServer("m", arguments(3))  # <- tp 3
        def test_a_shells_line():
            subprocess.run(["bash", "-c", "torchrun --nproc-per-node 4 work.py"])  # <- processes 4
        def test_script():
            subprocess.run([sys.executable, "example.py", "--dp-size", "2", "--tp-size", "2"])  # <- = 4
        def test_at_once():
            with RemoteServer("m", arguments(2)):
                RemoteServer("m", [])  # <- tp 2 + 1 at once = 3
        def test_in_turn():
            with RemoteServer("m", arguments(2)):
                pass
            with RemoteServer("m", arguments(2)):
                pass
        def test_sharing_cards():
            half = [*arguments(2), "--gpu-memory-utilization", "0.4"]
            with RemoteServer("m", half), RemoteServer("m", half):
                pass
    """
    arguments = """
        def arguments(size):
            return ["--tensor-parallel-size", f"{size}"]
    """
    assert_marked(repo, RULE, {"tests/arguments.py": arguments, "tests/test_a.py": sample})


def test_ranks_and_device_indexes(repo):
    sample = """
        import multiprocessing, torch
        import torch.multiprocessing as mp
        from cardlane.testing import run_ranks

        def worker(rank):
            torch.distributed.init_process_group("hccl")
        def on_the_host(rank):
            torch.distributed.init_process_group("gloo")
        def distributed_run(function, world_size):
            started = [multiprocessing.Process(target=function, args=(rank,)) for rank in range(world_size)]
            for process in started:
                process.start()
            for process in started:
                process.join()

        def test_loop():
            distributed_run(worker, 4)  # <- 4 ranks = 4
        def test_twice_two():
            distributed_run(worker, 2)
            distributed_run(worker, 2)
        def test_spawn():
            mp.spawn(worker, nprocs=3)  # <- ranks 3
        def test_gloo():
            mp.spawn(on_the_host, nprocs=8)
        def test_harness():
            run_ranks(worker, 2, cards_each=2)  # <- = 4
        def test_index():
            torch.npu.set_device(2)  # <- devices 0 to 2
        def test_last_index():
            torch.zeros(1, device="npu:1")
    """
    assert_marked(repo, RULE, {"tests/test_a.py": sample})


@pytest.mark.parametrize(
    "expression",
    [
        "2 * 2",
        "9 // 2",
        "-(-4)",
        "int('4')",
        "len([1, 2] * 2)",
        "max(1, 4)",
        "sum(size for size in (1, 3, 5) if size < 5)",
        "{'a': 4}.get('a')",
        "{name: 4 for name in 'a b'.split()}['b']",
        "{**{'a': 1}, 'a': 4}['a']",
        "({'a': 1} | {'a': 4}).pop('a')",
        "[1, 4, 2][1:][0]",
        "4 if 'A3' in 'a3'.upper() else 1",
        "4 if not isinstance('x', (list, dict)) and all([True]) else 1",
        "None or 4",
        "(size := 4)",
        "(lambda size=4: size)()",
        "int('{}'.format(4))",
        "int('%d' % 4)",
        "len(','.join(map(str, range(4))).split(','))",
        "dict(zip(['a', 'b'], [1, 4]))['b']",
        "[at for at, _ in enumerate(['a', 'b'], 3)][-1]",
        "list(itertools.product([1, 4], [2]))[1][0]",
        "copy.deepcopy({'a': [4]})['a'][0]",
        "types.SimpleNamespace(size=4).size",
        "Case('m', 4).size",
        "Case('m').doubled",
        "edited()",
        "searched()",
    ],
)
def test_values_are_worked_out(repo, expression):
    sample = f"""
        import copy, dataclasses, itertools, types
        from vllm import LLM

        @dataclasses.dataclass
        class Case:
            model: str
            size: int = 2
            @property
            def doubled(self):
                return self.size * 2

        def edited():
            sizes, table = [1], {{"gone": 1}}
            sizes.insert(0, 9)
            sizes += [1]
            sizes.append(3)
            sizes[0] = sizes.copy()[sizes.index(3)]
            del table["gone"]
            table.setdefault("kept", 1)
            for _, size in table.items():
                sizes[0] += size
            return sizes[0]

        def searched():
            try:
                for size in (1, 4, 8):
                    if size == 1:
                        continue
                    break
            finally:
                pass
            return size

        def test_it():
            LLM("m", tensor_parallel_size={expression})  # <- tp 4 = 4
    """
    assert size_by_python(repo.write("tests/test_a.py", sample)) == 4
    assert_marked(repo, RULE, {"tests/test_a.py": sample})


def size_by_python(file):
    """Run the sample in real Python, and return the size that its test gives to `LLM`."""
    sizes = []
    names = {"LLM": lambda model, tensor_parallel_size: sizes.append(tensor_parallel_size), "__name__": __name__}
    exec(file.read_text().replace("from vllm import LLM", "") + "test_it()", names)
    return sizes[0]


def test_what_cant_be_known_draws_no_finding_and_is_listed(repo):
    sample = """
        import os, pytest, torch
        from unittest import mock
        from vllm import LLM

        def test_from_outside():
            LLM("m", tensor_parallel_size=int(os.environ["TP"]))
        def test_either():
            LLM("m", tensor_parallel_size=4 if os.getenv("BIG") else 2)
        def test_set_in_a_branch():
            options = {}
            match os.getenv("BIG"):
                case "1":
                    options["tensor_parallel_size"] = 4
            LLM("m", **options)
        def test_where_the_host_has_them():
            if torch.npu.device_count() >= 4:
                LLM("m", tensor_parallel_size=4)
        def test_refusal():
            with pytest.raises(ValueError):
                LLM("m", tensor_parallel_size=99)
        @mock.patch("vllm.LLM")
        def test_mocked(_):
            LLM("m", tensor_parallel_size=8)
    """
    assert_marked(repo, RULE, {"tests/test_a.py": sample})
    assert "tests/test_a.py:7: unknown: the tp size of this launch" in checked(repo).unknown


def test_the_marker_and_lanes_that_divide_a_file(repo):
    repo.lane("4cards", cards=4, paths=["tests/test_a.py::test_moved", "tests/test_a.py::test_cases[4]"])
    sample = """
        import pytest
        from vllm import LLM

        def test_moved():
            LLM("m", tensor_parallel_size=4)
        @pytest.mark.parametrize("tp", [2, 4])
        def test_cases(tp):
            LLM("m", tensor_parallel_size=tp)
        @pytest.mark.cards(1)
        def test_marked_too_low():
            LLM("m", tensor_parallel_size=2)  # <- its `cards` marker has 1
        @pytest.mark.cards(4)  # <- cards(4), lane 2cards has 2
        def test_marked_too_high():
            pass
    """
    assert_marked(repo, RULE, {"tests/test_a.py": sample})


def test_yaml_that_a_test_loads_or_that_steers_a_lane(repo):
    repo.lane("big", paths=["tests/test_b.py"], env={"CONFIG": "big.yaml"})
    sample = """
        from pathlib import Path
        import yaml
        from vllm import LLM

        def test_it():
            LLM("m", **yaml.safe_load((Path(__file__).parent / "sizes.yaml").read_text()))  # <- tp 4
    """
    server = """
        server_cmd: >
          vllm serve m --tensor-parallel-size 16  # <- lane big has 2
    """
    files = {"tests/sizes.yaml": "tensor_parallel_size: 4", "tests/big.yaml": server, "tests/test_b.py": ""}
    assert_marked(repo, RULE, files | {"tests/test_a.py": sample})


def test_declared_launchers(repo):
    sample = """
        from rig import boot, fan_out

        def test_a():
            boot(rows=2, columns=2)
        def test_b():
            fan_out(print, 3)
    """
    assert found(repo, RULE, {"tests/test_a.py": sample}) == []
    repo.configure("check", launchers={"boot": ["rows", "columns"], "fan_out": 1})
    first, second = found(repo, RULE)
    assert f"rows 2 {TIMES} columns 2 = 4" in first.message
    assert "argument 1 3 = 3" in second.message


def test_children_of_a_launcher_whose_argument_is_called_devices_add_up(repo):
    repo.configure("check", launchers={"boot": ["devices"]})
    sample = """
        import multiprocessing
        from rig import boot

        def worker():
            boot(devices=2)

        def test_it():
            for _ in range(2):
                multiprocessing.Process(target=worker).start()
    """
    [finding] = found(repo, RULE, {"tests/test_a.py": sample})
    assert f"2 ranks {TIMES} devices 2 = 4, lane 2cards has 2" in finding.message


def test_the_harnesss_own_settings(repo):
    sample = """
        from cardlane.testing import engine_settings, vllm_server
        from vllm import LLM

        def test_engine():
            LLM("m", **engine_settings(tensor_parallel_size=4))  # <- tp 4
        def test_server():
            with vllm_server("m", settings=engine_settings(data_parallel_size=4)):  # <- dp 4
                pass
        def test_fits():
            LLM("m", **engine_settings(tensor_parallel_size=2))
    """
    assert_marked(repo, RULE, {"tests/test_a.py": sample})


def test_a_name_alone_makes_no_engine(repo):
    product = """
        from vllm import LLM

        class GridRunner:
            def __init__(self, dp): ...

        class BatchRunner:
            def __init__(self, tp):
                self.engine = _load(tp)

        def _load(tp):
            return LLM("m", tensor_parallel_size=tp)
    """
    sample = """
        from demo import BatchRunner, GridRunner
        from elsewhere import EvalRunner, MeshRunner, TileServer

        class PlanRunner:
            def __init__(self, data_parallel_size): ...

        def test_no_engines():
            GridRunner(dp=3)
            PlanRunner(data_parallel_size=3)
            MeshRunner(tp=3)
            TileServer(dp=3)
        def test_wrapper_in_the_product():
            BatchRunner(tp=4)  # <- tp 4
        def test_wrapper_of_another_project():
            EvalRunner(tensor_parallel_size=4)  # <- tp 4
    """
    package = {"demo/__init__.py": "from demo.run import BatchRunner, GridRunner", "demo/run.py": product}
    assert_marked(repo, RULE, package | {"tests/test_a.py": sample})


def test_in_an_auto_lane_a_test_has_what_it_declares(repo):
    repo.lane("auto", cards="auto", paths=["tests/test_a.py"])
    sample = """
        import pytest, torch
        from vllm import LLM

        def test_undeclared():
            LLM("m", tensor_parallel_size=2)  # <- lane auto gives it 1. Declare its size
        @pytest.mark.cards(4)
        def test_marked():
            LLM("m", tensor_parallel_size=4)
        @pytest.mark.skipif(torch.npu.device_count() < 2, reason="")
        def test_declares_too_few():
            LLM("m", tensor_parallel_size=4)  # <- lane auto gives it 2
        @pytest.mark.parametrize("size", [1, 8])
        def test_skips(size):
            if torch.npu.device_count() < size:
                pytest.skip()
            LLM("m", tensor_parallel_size=size)
    """
    assert_marked(repo, RULE, {"tests/test_a.py": sample})


def test_the_projects_own_markers(repo):
    repo.write("pyproject.toml", '[tool.cardlane]\ncards-markers = ["npus"]\n' + repo.read("pyproject.toml"))
    sample = """
        import pytest
        from vllm import LLM

        @pytest.mark.npus(4)  # <- npus(4), lane 2cards has 2
        def test_large(): ...
        @pytest.mark.npus(2)
        def test_fits(): ...
        @pytest.mark.npus(1)
        def test_understated():
            LLM("m", tensor_parallel_size=2)  # <- its `npus` marker has 1
    """
    assert_marked(repo, RULE, {"tests/test_a.py": sample})


def test_variants_have_their_own_sizes(repo):
    repo.lane("a", cards=1, paths=["tests/test_a.py"], variants=[{"name": "big", "cards": 4}])
    repo.lane("b", cards=4, paths=["tests/test_b.py"], variants=[{"name": "small", "cards": 2}])
    repo.lane("c", cards=1, paths=["tests/test_c.py"], variants={"files": "tests/c.yaml", "env": {"C": "{name}"}})
    fixed = {"files": "tests/d.yaml", "env": {"C": "{name}"}, "cards": 2}
    repo.lane("d", cards=8, paths=["tests/test_d.py"], variants=fixed)
    sample = "from vllm import LLM\ndef test_it(): LLM('m', tensor_parallel_size=4)"
    server = "server_cmd: vllm serve m --tensor-parallel-size 4"
    files = {
        "tests/test_a.py": sample,
        "tests/test_b.py": f"{sample}  # <- variant small of lane b has 2",
        "tests/test_c.py": sample,
        "tests/test_d.py": "",
        "tests/c.yaml": server,
        "tests/d.yaml": f"{server}  # <- variant d of lane d has 2",
    }
    assert_marked(repo, RULE, files)


def test_a_command_with_more_ranks_than_cards(repo):
    repo.lane("fits", cards=4, paths=[], command=["torchrun", "--nproc_per_node", "4", "tests/ranks.py"])
    repo.lane("filled", cards=1, paths=[], command=["torchrun", "--nproc-per-node={cards}", "tests/ranks.py"])
    repo.lane("small", cards=2, paths=[], command=["torchrun", "--nproc-per-node=8", "tests/ranks.py"])
    [finding] = found(repo, RULE, {"tests/ranks.py": "print()"})
    assert "starts 8 ranks, lane small has 2" in finding.message
    assert "=8" in repo.read("pyproject.toml").splitlines()[finding.line - 1]
