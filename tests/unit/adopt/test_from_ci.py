"""Each test writes a small project, adds the tables of `init`, and looks at the jobs of the config that results."""

import textwrap

import pytest

from cardlane.adopt.init.config_tables import find_missing_tables
from cardlane.adopt.init.from_ci.machines import Device, read_device, read_host
from cardlane.adopt.init.inventory import Inventory
from cardlane.adopt.init.toml_edit import add_to_table
from cardlane.checks.ci.job_model import CiJob
from cardlane.config import load_project
from cardlane.lanes.jobs import make_jobs
from cardlane.lanes.refusals import require_runnable_jobs
from cardlane.vllm_ascend_project.conventions import MODEL_FOLDERS, MODEL_TEST
from support.adopting import write

PYTEST_FILE = "def test_it(): pass"
SCRIPT = "import torch.distributed\nif __name__ == '__main__': print()"
FILES = {
    "tests/test_a.py": PYTEST_FILE,
    "tests/test_b_on_cpu.py": PYTEST_FILE,
    "tests/ops/test_c.py": PYTEST_FILE,
    "tests/ops/test_d.py": PYTEST_FILE,
    "dist/test_ranks.py": SCRIPT,
}
RANKS = "dist/test_ranks.py"


def workflow(script, runner="linux-aarch64-a2-4", name="check"):
    head = f"on: push\njobs:\n  {name}:\n    runs-on: {runner}\n    steps:\n    - run: |\n"
    return head + textwrap.indent(textwrap.dedent(script).strip(), " " * 8)


def adopt(root, script=None, files=()):
    files = {**FILES, **dict(files)}
    if script:
        files[".github/workflows/ci.yml"] = workflow(script)
    for name, text in files.items():
        write(root / name, text)
    config = ""
    for path, values in find_missing_tables(Inventory(load_project(root)), {}).items():
        config = add_to_table(root / "pyproject.toml", config, ("tool", "cardlane", *path), values)
    write(root / "pyproject.toml", config)
    return load_project(root)


def list_jobs(project):
    jobs = make_jobs(project, [lane for lane in project.lanes.values() if lane.default])
    require_runnable_jobs(project, jobs)
    return jobs


def describe_jobs(project):
    """Return the file, the cards and the words of each job."""
    return sorted((job.file, job.lane.cards, " ".join(job.lane.command + job.lane.args)) for job in list_jobs(project))


@pytest.mark.parametrize(
    ("labels", "chip", "cards"),
    [
        ("linux-aarch64-a2b3-8", "a2", 8),
        ("linux-aarch64-a3-800i-16-cn12-001", "a3", 16),
        ("linux-aarch64-a3-2 a3-752t", "a3", 2),
        ("linux-aarch64-310p-1", "310p", 1),
        ("linux-amd64-a5-4", "950", 4),
        ("linux-arm64-npu-2", None, 2),
        ("self-hosted Ascend910B 8npu", "a2", 8),
        ("ascend-910b-x4", "a2", 4),
        ("npu-two-cards", None, 2),
        ("self-hosted npu-01", None, None),
        ("self-hosted ascend-910c", "a3", None),
    ],
)
def test_labels_give_the_chip_and_the_cards(labels, chip, cards):
    job = CiJob("test", "ci.yml", tuple(labels.split()))
    host = read_host(job, [])
    assert (read_device(job, []), host.chip, host.cards) == (Device.NPU, chip, cards)


@pytest.mark.parametrize(("label", "cards"), [("910b-2", 2), ("910b", 4)])
def test_mounted_cards_count_only_where_the_label_has_no_number(label, cards):
    options = " ".join(f"--device /dev/davinci{number}" for number in range(4))
    assert read_host(CiJob("test", "ci.yml", (label,), container_options=options), []).cards == cards


@pytest.mark.parametrize("label", ["ubuntu-latest", "linux-amd64-cpu-8", "a2-highgpu-1g", "L20x8", "linux-a100-2"])
def test_a_cann_image_makes_no_npu_job_of_another_runner(label):
    assert read_device(CiJob("test", "npu.yml", (label,), "ascendai/cann:9"), []) is not Device.NPU


@pytest.mark.parametrize(
    ("first_line", "has_lane"),
    [
        ("npu-smi info", True),
        ("source /usr/local/Ascend/ascend-toolkit/set_env.sh", True),
        ("export ASCEND_RT_VISIBLE_DEVICES=2", True),
        ("if command -v npu-smi; then npu-smi info; fi", False),
        ("nvidia-smi", False),
    ],
)
def test_a_plain_runner_needs_a_sign_in_the_job(tmp_path, first_line, has_lane):
    files = {".github/workflows/ci.yml": workflow(f"{first_line}\npytest tests/ops", runner="self-hosted")}
    assert bool(adopt(tmp_path, files=files).lanes) == has_lane


@pytest.mark.parametrize(
    ("line", "cards", "words"),
    [
        ("torchrun --nproc_per_node=8 FILE", 8, "torchrun --nproc_per_node={cards} --master_port={port} {file}"),
        (
            "torchrun --standalone --nproc-per-node $(count) FILE",
            4,
            "torchrun --standalone --nproc-per-node {cards} {file}",
        ),
        (
            "python3 -m torch.distributed.run --nproc_per_node 2 --master_port 29501 --node_rank=$R -m pytest -q FILE",
            2,
            "{python} -m torch.distributed.run --nproc_per_node {cards} --master_port {port} -m pytest {file}",
        ),
        (
            "accelerate launch --num_processes 2 FILE --x 1",
            2,
            "accelerate launch --num_processes {cards} --main_process_port={port} {file} --x 1",
        ),
        ("deepspeed --include localhost:2,3 FILE", 2, "deepspeed --num_gpus {cards} --master_port={port} {file}"),
        (
            "msrun --worker_num=2 --local_worker_num=2 --join=True FILE",
            2,
            "msrun --worker_num={cards} --local_worker_num={cards} --join=True --master_port={port} {file}",
        ),
        ("mpirun -n 2 pytest FILE", 2, "mpirun -n {cards} pytest {file}"),
        ("timeout 60 uv run python -u $GITHUB_WORKSPACE/FILE 2>&1 | tee log || true", 4, "{python} -u {file}"),
        ("python FILE --num-processes=2 $EXTRA", 2, "{python} {file} --num-processes=2"),
        ("ASCEND_RT_VISIBLE_DEVICES=0,1,2 coverage run --source . -m pytest -sv -n 2 FILE -k 'a or b'", 3, "-k a or b"),
        ("docker exec -e A=1 box bash -c 'cd /code && $PYTHON -m pytest --junitxml=$OUT FILE'", 4, ""),
        ("docker run -d -e ASCEND_RT_VISIBLE_DEVICES=4,5 cann:9; docker exec box pytest FILE", 2, ""),
        ("flock /tmp/card -c 'pytest FILE'", 4, ""),
        ("python -m unittest -v FILE", 4, "{python} -m unittest -v dist/test_ranks.py"),
    ],
)
def test_a_command_becomes_a_job(tmp_path, line, cards, words):
    assert describe_jobs(adopt(tmp_path, line.replace("FILE", RANKS))) == [(RANKS, cards, words)]


def test_a_lane_has_the_settings_of_its_job(tmp_path, capsys):
    text = """
        on: push
        env: {MODE: fast, HF_TOKEN: abc, KEY: "${{ secrets.KEY }}", https_proxy: x, MASTER_PORT: 1, DATA: /mnt/data}
        jobs:
          check:
            strategy: {matrix: {chip: [a3], skip: [yes]}}
            runs-on: ${{ matrix.chip == 'a3' && 'linux-aarch64-a3-2' || 'ubuntu-latest' }}
            container: {image: "cann:9-${{ matrix.chip }}"}
            timeout-minutes: ${{ github.ref == 'main' && 90 || 30 }}
            steps:
            - if: matrix.skip != 'yes'
              run: pytest dist
            - working-directory: tests
              run: PYTHONPATH=$GITHUB_WORKSPACE/dist:$PYTHONPATH pytest --ignore-glob='*cpu.py' --ignore ops/test_d.py
    """
    project = adopt(tmp_path, files={".github/workflows/ci.yml": text})
    (lane,) = project.lanes.values()
    assert [job.file for job in list_jobs(project)] == ["tests/ops/test_c.py", "tests/test_a.py"]
    assert (lane.cards, lane.chip, lane.runner, lane.image) == (2, "a3", ("linux-aarch64-a3-2",), "cann:9-a3")
    assert (lane.cwd, lane.timeout, lane.env) == ("tests", 5400, {"MODE": "fast", "PYTHONPATH": "../dist"})
    assert "# From .github/workflows/ci.yml:14\n" in project.config_file.read_text()
    told = capsys.readouterr().err
    assert all(word in told for word in ("ci.yml:14", "secrets: HF_TOKEN", "KEY", "https_proxy", "MASTER_PORT", "DATA"))
    assert find_missing_tables(Inventory(project), {}) == {}


def test_one_file_with_several_settings_has_variants(tmp_path):
    script = f"for mode in a b; do MODE=$mode python {RANKS} --fast; done\npython {RANKS} --fast --world-size 2"
    jobs = list_jobs(adopt(tmp_path, script))
    assert [(job.variant.name, job.lane.cards, job.lane.env, job.lane.args) for job in jobs] == [
        ("mode-a", 4, {"MODE": "a"}, ("--fast",)),
        ("mode-b", 4, {"MODE": "b"}, ("--fast",)),
        ("world-size-2", 2, {}, ("--fast", "--world-size", "2")),
    ]


def test_a_wildcard_gives_only_the_files_with_tests(tmp_path):
    files = {"tests/ops/__init__.py": "", "tests/ops/shapes.py": "SIZE = 1", "tests/ops/data.json": "{}"}
    project = adopt(tmp_path, "cd tests; pytest --verbose ops/*", files)
    assert [job.file for job in list_jobs(project)] == ["tests/ops/test_c.py", "tests/ops/test_d.py"]


def test_a_script_may_need_more_cards_than_the_label_says(tmp_path):
    files = {"tests/run.sh": "python -m data\ntorchrun --nproc_per_node=8 -m trainer"}
    assert describe_jobs(adopt(tmp_path, "bash tests/run.sh", files)) == [("tests/run.sh", 8, "bash {file}")]


def test_no_lane_takes_a_file_from_another(tmp_path):
    script = "A=1 pytest tests\nB=1 pytest tests/ops\nC=1 pytest tests/ops/test_c.py tests/test_a.py::test_it"
    jobs = list_jobs(adopt(tmp_path, script))
    assert not any(job.without for job in jobs)
    names = {name: [job.file[-4] for job in jobs if name in job.lane.env] for name in "ABC"}
    assert {name: "".join(sorted(letters)) for name, letters in names.items()} == {"A": "acdu", "B": "cd", "C": "ac"}


def test_a_list_of_tests_is_unpacked_and_another_script_stays_whole(tmp_path, capsys):
    files = {
        "ci/test.sh": 'pip install x; cd tests/ops; for f in test_c.py; do python "$f"; done',
        "tests/run_train.sh": "torchrun --nproc_per_node=${N:-8} -m trainer",
        "ci/install_tests.sh": "python tools/fetch.py",
    }
    project = adopt(tmp_path, "bash ci/install_tests.sh; ./ci/test.sh; N=2 bash tests/run_train.sh quick", files)
    assert describe_jobs(project) == [("tests/ops/test_c.py", 4, ""), ("tests/run_train.sh", 2, "bash {file} quick")]
    assert "runs none of their tests. The lanes use pytest:\n  ci/test.sh:1" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (f"torchrun --nnodes=2 --nproc_per_node=8 {RANKS}", "several hosts"),
        ("pytest ${{ steps.choose.outputs.tests }}", "known only in CI"),
        ("pytest $CHOSEN", "known only in CI"),
        (f"python {RANKS} --model $HOME/model", "known only in CI"),
        ("git clone https://example.invalid/other.git && cd other && pytest tests", "isn't in this project"),
        ("tox -e npu", "can't follow"),
        ("""python -c "import pytest; pytest.main(['tests'])" """, "can't follow"),
        ("python - <<'END'\nimport pytest\npytest.main(['tests'])\nEND", "can't follow"),
        ("vllm serve model &", "in the background"),
        ("trainer fit", "doesn't look like a test"),
        ("python setup.py bdist_wheel", "only build"),
    ],
)
def test_a_step_that_gives_no_lane_is_listed(tmp_path, capsys, line, reason):
    assert not adopt(tmp_path, line, {"setup.py": ""}).lanes
    heading, first = capsys.readouterr().err.splitlines()[:2]
    assert reason in heading
    assert first.startswith("  .github/workflows/ci.yml:7: ")


def test_a_step_in_python_is_listed_only_if_it_may_run_tests(tmp_path, capsys):
    steps = """
        - {shell: python, run: "import pytest; pytest.main()"}
        - {shell: python, run: "import torch; print(torch.__version__)"}
        - run: python -c "import pytest; print(pytest.__version__)"
    """
    text = workflow("python - <<END\nprint(1)\nEND\npytest tests/test_a.py")
    text += textwrap.indent(textwrap.dedent(steps), " " * 4)
    adopt(tmp_path, files={".github/workflows/ci.yml": text})
    _, listed = capsys.readouterr().err.split("can't follow:\n")
    assert listed.splitlines() == ["  .github/workflows/ci.yml:11: a script that isn't for a shell"]


@pytest.mark.parametrize(
    ("script", "files"),
    [
        ("rm -f tests/ops/test_c.py; pytest tests/ops", ["test_d.py"]),
        ("pytest tests/ops; rm tests/ops/test_c.py", ["test_c.py", "test_d.py"]),
        ("rm -rf ./*; pytest tests/ops", ["test_c.py", "test_d.py"]),
    ],
)
def test_a_test_that_ci_deletes_first_is_excluded(tmp_path, script, files):
    assert [job.file.removeprefix("tests/ops/") for job in list_jobs(adopt(tmp_path, script))] == files


def test_an_ignored_path_that_is_gone_is_not_copied(tmp_path):
    script = "pytest tests --ignore=tests/old --ignore-glob=tests/gone --ignore-glob=tests/ops"
    (lane,) = adopt(tmp_path, script).lanes.values()
    assert lane.exclude == ("tests/ops",)


def test_braces_in_a_command_stay_text(tmp_path):
    (job,) = list_jobs(adopt(tmp_path, f"NAME='{{step}}.pt' python {RANKS} --out '{{file}}'"))
    assert (job.lane.env, job.lane.args) == ({"NAME": "{{step}}.pt"}, ("--out", "{{file}}"))


def test_the_example_for_a_project_without_ci_works(tmp_path, capsys):
    project = adopt(tmp_path, files={"tests/ops/test_c.py": "import torch_npu"})
    assert project.unit.tool.args == ("--ignore=tests/ops/test_c.py",)
    example = [line.strip() for line in capsys.readouterr().err.splitlines() if line.startswith("  ")]
    write(project.config_file, "\n".join(example))
    assert [job.file for job in list_jobs(load_project(tmp_path))] == ["tests/ops/test_c.py", "tests/ops/test_d.py"]


def test_folders_give_sizes_within_a_run_of_ci(tmp_path):
    files = {"tests/two_card/test_e.py": PYTEST_FILE, "tests/four_card/test_f.py": PYTEST_FILE}
    project = adopt(tmp_path, "pytest tests --ignore=tests/ops --ignore=tests/four_card -m npu", files)
    assert describe_jobs(project) == [
        ("tests/test_a.py", 4, "-m npu"),
        ("tests/test_b_on_cpu.py", 4, "-m npu"),
        ("tests/two_card/test_e.py", 2, "-m npu"),
    ]


@pytest.mark.parametrize(("other_test", "is_auto"), [(PYTEST_FILE, True), ("def test_it(): ray.init()", False)])
def test_tests_that_declare_their_cards_get_auto(tmp_path, other_test, is_auto):
    declared = """
        import pytest, torch

        @pytest.mark.skipif(torch.npu.device_count() < 2, reason="needs 2")
        def test_two(): pass
    """
    project = adopt(tmp_path, "pytest tests/ops", {"tests/ops/test_c.py": declared, "tests/ops/test_d.py": other_test})
    assert [lane.auto_cards for lane in project.lanes.values()] == [is_auto]


def test_unit_runs_what_the_cpu_job_runs(tmp_path):
    script = "echo 'python_files = *_on_cpu.py' >> pytest.ini\nFAST=1 pytest -v tests -m 'not slow'"
    unit = adopt(tmp_path, "pytest tests/ops", {".github/workflows/cpu.yml": workflow(script, "ubuntu-latest")}).unit
    assert (unit.paths, unit.tool.env) == (("tests",), {"FAST": "1"})
    assert unit.tool.args == ("-m", "not slow", "-o", "python_files=*_on_cpu.py")


@pytest.mark.parametrize(("code", "paths"), [("", ("tests/ops",)), ("x.to(get_device())", ("tests",))])
def test_a_job_on_an_unknown_runner_gives_unit_only_if_its_tests_need_no_card(tmp_path, code, paths):
    files = {f"tests/ops/test_{name}.py": f"{PYTEST_FILE}\n{code}" for name in "cd"}
    files[".github/workflows/other.yml"] = workflow("pytest tests/ops", "linux-big-8")
    unit = adopt(tmp_path, files=files).unit
    assert unit.paths == paths
    assert ("--ignore=tests/ops" in unit.tool.args) == bool(code)


def test_tests_of_a_gpu_job_or_of_a_runner_on_npus_are_no_unit_tests(tmp_path):
    files = {
        ".github/workflows/gpu.yml": workflow("pytest tests/test_a.py", "gpu-h100"),
        "tests/ops/run.py": "print()",
    }
    project = adopt(tmp_path, "python tests/ops/run.py", files)
    assert project.unit.paths == ("tests/test_b_on_cpu.py",)


@pytest.mark.parametrize(
    ("code", "is_unit_test"),
    [
        ("from lib import device\nx = ones(1).to(device)", False),
        ("x = ones(1, device=lib.get_device_type())", False),
        ("from .common import check_model", False),
        ("device = 'cpu'\nx = ones(1, device=device)", True),
        ("y = ones(1, device=x.device)", True),
    ],
)
def test_a_test_on_whatever_device_the_host_has_is_no_unit_test(tmp_path, code, is_unit_test):
    unit = adopt(tmp_path, "pytest tests/ops", {"tests/test_a.py": code, "tests/common.py": "x.npu()"}).unit
    assert (unit.paths == ("tests",) and not unit.tool.args) == is_unit_test


GITLAB = """
    .npu:
      tags: [ascend-910b-x2]
      before_script: [cd tests]
    cards:
      extends: .npu
      timeout: 1h 30m
      parallel: {matrix: [{MODE: [a]}]}
      script:
        - pytest ops/test_c.py
    plain:
      script: [pytest tests/test_a.py]
"""
JENKINS = """
    pipeline {
      agent { label 'ascend-910b-x2' }  // don't
      environment { MODE = 'a' }
      stages {
        stage('plain') { agent { label 'cpu' }
          steps { sh 'pytest tests/test_a.py' } }
        stage('cards') { steps { dir('tests') {
          sh \"\"\"
            pytest ${env.WORKSPACE}/tests/ops/test_c.py
          \"\"\"
        } } }
      }
    }
"""
BUILDKITE = """
    env: {MODE: a}
    steps:
      - label: plain
        command: pytest tests/test_a.py
      - label: cards
        agents: {queue: ascend-910b-x2}
        commands:
          - cd tests
          - pytest ops/test_c.py
"""


@pytest.mark.parametrize(
    ("name", "text"), [(".gitlab-ci.yml", GITLAB), ("ci/Jenkinsfile", JENKINS), (".buildkite/pipeline.yml", BUILDKITE)]
)
def test_other_ci_systems(tmp_path, capsys, name, text):
    (job,) = list_jobs(adopt(tmp_path, files={name: text}))
    assert (job.file, job.lane.cards, job.lane.chip) == ("tests/ops/test_c.py", 2, "a2")
    assert (job.lane.cwd, job.lane.env) == ("tests", {"MODE": "a"})
    assert f"{name}:10\n" in capsys.readouterr().err


def test_gitlab_merges_includes_and_follows_references(tmp_path, capsys):
    files = {
        ".gitlab-ci.yml": """
            include:
              - /ci/*.yml
              - {project: other/templates, file: npu.yml}
              - {local: ci/old/jobs.yml, rules: [{when: never}]}
            cards: {variables: {MODE: main}}
        """,
        "ci/jobs.yml": """
            include: .gitlab-ci.yml
            .setup: {script: [cd tests], rules: [{when: never}]}
            .loop: {script: [!reference [.loop, script], !reference [.loop, script]]}
            cards:
              tags: [ascend-910b-x2]
              variables: {MODE: included, SIZE: small}
              rules: [{if: $DRAFT, when: never}, {when: always}]
              script: [!reference [.setup, script], pytest ops/test_c.py]
            retired:
              tags: [ascend-910b-x2]
              rules: [!reference [.setup, rules], {when: always}]
              script: [pytest tests/ops/test_d.py]
        """,
        "ci/old/jobs.yml": "old: {tags: [ascend-910b-x2], script: [pytest tests/test_a.py]}",
    }
    (job,) = list_jobs(adopt(tmp_path, files=files))
    assert (job.file, job.lane.cwd, job.lane.env) == ("tests/ops/test_c.py", "tests", {"MODE": "main", "SIZE": "small"})
    assert "the jobs of other/templates, which isn't in this project" in capsys.readouterr().err


def test_vllm_ascends_listed_yaml_files_are_variants_of_one_lane(tmp_path):
    folder = MODEL_FOLDERS["nightly"]
    files = {
        "vllm_ascend/__init__.py": "",
        "tests/e2e/pull_request/one_card/test_e.py": PYTEST_FILE,
        MODEL_TEST: PYTEST_FILE,
        f"{folder}/listed.yaml": "",
        f"{folder}/unused.yaml": "",
        ".github/nightly.yaml": "[{os: linux-aarch64-a3-4, config_file_path: listed.yaml}]",
    }
    project = adopt(tmp_path, "pytest tests/e2e/pull_request\npytest tests/ops", files)
    assert [lane.name for lane in project.lanes.values() if lane.default] == ["1card"]
    (job,) = make_jobs(project, [project.lanes["nightly-models"]])
    assert (job.file, job.lane.cards, job.lane.env["CONFIG_YAML_PATH"]) == (MODEL_TEST, 4, "listed.yaml")
