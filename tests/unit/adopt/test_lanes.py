"""What `init` reads from a project's folders and from its CI."""

import json
import textwrap

import pytest

from cardlane.adopt.init import ci_data
from cardlane.adopt.init.config_tables import find_missing_tables
from cardlane.adopt.init.folder_names import read_path_hints
from cardlane.adopt.init.inventory import Inventory
from cardlane.adopt.init.lanes import find_lanes
from cardlane.adopt.init.source import find_source_url
from cardlane.adopt.init.tool_tables import make_typecheck_table, make_unit_table
from cardlane.config import load_project
from cardlane.errors import UsageError
from support.workspace import REPOSITORY


@pytest.fixture
def project_with(tmp_path):
    """Each folder gets a test file."""

    def make(*folders, files=()):
        for name, text in {**{f"{folder}/test_a.py": "" for folder in folders}, **dict(files)}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(text))
        return Inventory(load_project(tmp_path))

    return make


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        *((f"e2e/{it}", (1, None)) for it in ("singlecard", "single-card", "one_card", "singlecard_ops", "1card")),
        *((f"e2e/{it}", (2, None)) for it in ("2-cards", "two-card", "two_cards", "Two_Card", "multicard/2-cards")),
        ("e2e/4-cards", (4, None)),
        ("e2e/four_card/_310p", (4, "310p")),
        ("e2e/310p/multicard", (None, "310p")),
        ("e2e/eight_card/deep", (8, None)),
        ("e2e/16cards", (16, None)),
        ("e2e/multicard_ops_a3", (None, "a3")),
        ("e2e/_310p", (1, "310p")),
        ("ut/ops/a2", (1, "a2")),
        ("ut/ops/a3_2", (2, "a3")),
        ("ut/ops/310p", (1, "310p")),
        *((it, None) for it in ("ut/_310p", "ut/discard", "ut/phone_card", "ut/950", "e2e/models", "e2e/0cards")),
    ],
)
def test_folder_names(path, expected):
    reading = read_path_hints(f"tests/{path}/test_a.py")
    assert (reading and (reading.cards, reading.chip)) == expected


@pytest.mark.parametrize("folder", ["tests/e2e/multicard/2-cards", "tests/two_card_a3", "two_cards"])
def test_one_two_card_folder_is_2cards(project_with, folder):
    assert [(lane.name, lane.paths, lane.is_default) for lane in find_lanes(project_with(folder))] == [
        ("2cards", [folder], True)
    ]


def test_pull_request_tests_get_the_short_names_and_the_chips_of_their_runners(project_with):
    routes = """
        - name: a first document
        ---
        where:
          tests/e2e/pr/one_card: {default: a2_x1, 310p: 310p_x1}
          tests/e2e/pr/(two|multi).*: a3_x4
          tests/(: a2_x1
    """
    folders = ["pr/one_card", "pr/one_card/_310p", "pr/two_card", "pr/multicard", "nightly/one_card", "api/one_card"]
    inventory = project_with(
        *(f"tests/e2e/{folder}" for folder in folders),
        *(f"tests/ut/{folder}" for folder in ("x/a2", "y/z/a2", "_310p")),
        files={".ci/routes.yaml": routes, "tests/e2e/pr/one_card/test_b_310p.py": ""},
    )
    assert {lane.name: (lane.chip, lane.is_default, *lane.paths) for lane in find_lanes(inventory)} == {
        "1card": ("a2", True, "tests/e2e/pr/one_card"),
        "1card-310p": ("310p", True, "tests/e2e/pr/one_card/_310p", "tests/e2e/pr/one_card/test_b_310p.py"),
        "2cards": ("a3", True, "tests/e2e/pr/two_card"),
        "4cards": ("a3", True, "tests/e2e/pr/multicard"),
        "api-1card": (None, False, "tests/e2e/api/one_card"),
        "nightly-1card": (None, False, "tests/e2e/nightly/one_card"),
        "ut-1card": ("a2", False, "tests/ut/**/a2"),
    }


def test_where_folders_give_no_size_the_code_does(project_with):
    test = "from vllm import LLM\ndef test_it(): LLM('m', tensor_parallel_size={})".format
    sizes = {"multicard/test_b.py": 4, "nightly/big/test_b.py": 8, "nightly/big/test_c.py": 8, "nightly/test_b.py": 1}
    files = {f"tests/e2e/{name}": test(cards) for name, cards in {**sizes, "models/test_b.py": 2}.items()}
    inventory = project_with("tests/e2e/multicard", "tests/e2e/nightly", "tests/e2e/310p/multicard", files=files)
    assert {lane.name: lane.paths for lane in find_lanes(inventory) if lane.is_estimated} == {
        "2cards": ["tests/e2e/310p/multicard"],
        "4cards": ["tests/e2e/multicard"],
        "nightly-1card": ["tests/e2e/nightly/test_b.py"],
        "nightly-8cards": ["tests/e2e/nightly/big"],
    }


def test_durations_skips_and_runners_in_each_shape(project_with, capsys):
    a, b, c, d = (f"tests/a3_2/test_{name}.py" for name in "abcd")
    listing = f"""
        estimated_times: {{./{a}: 1000, tests/test_gone.py: 5, {c}: soon, {d}: .nan}}
        timeouts: {{{d}: 9}}
        suite:
          - {{name: {b}::test_x, estimated_time: 7.5, is_skipped: true}}
          - {{name: {d}, is_skipped: false}}
          - {{tests: [{a}], skip_tests: [{c}, tests/test_gone.py]}}
    """
    runners = {"small": {"chip": "a3", "npu_num": 2.0}, "large": {"chip": "a3", "npu_num": 4}}
    files = {".ci/a.yml": listing, ".ci/b.json": json.dumps(runners), ".ci/broken.yaml": "a: [", b: "", c: "", d: ""}
    inventory = project_with("tests/a3_2", files=files)
    durations = ci_data.read_durations(inventory)
    assert durations == {a: 1000, f"{b}::test_x": 7.5}
    tables = find_missing_tables(inventory, durations)
    lane = tables["lanes", "2cards"]
    assert tables["lanes", "2cards", "skip"] == dict.fromkeys([c, f"{b}::test_x"], "skipped in .ci/a.yml")
    assert (lane["timeout"], lane["runner"]) == (2400, "small")
    assert ".ci/broken.yaml" in capsys.readouterr().err


WRAPPER = """
    run() {
        echo "mypy on $1"
        mypy --strict \\
          --python-version "${1:-3.9}" "$@"
    }
    run pkg  # the package
    run tests
"""


@pytest.mark.parametrize(
    ("job", "expected"),
    [
        (
            {
                "steps": [
                    {"run": 'export PYTHONPATH="$PYTHONPATH:$(pwd)/v"\nfor v in 3.10 "3.12"; do tools/t.sh $v; done'}
                ]
            },
            (["pkg", "tests"], ["3.10", "3.12"], ["--strict"], {"PYTHONPATH": "v"}),
        ),
        (
            {
                "strategy": {"matrix": {"py": ["3.10", "3.11"]}},
                "env": {"MYPYPATH": "${{ github.workspace }}/stubs:/opt/x"},
                "steps": [
                    {"run": "pip install mypy && mypy --version"},
                    {"run": "python3 -m mypy --python-version=${{ matrix.py }} --exclude tests pkg 2>&1 | cat"},
                ],
            },
            (["pkg"], ["3.10", "3.11"], ["--exclude", "tests"], {"MYPYPATH": "stubs"}),
        ),
        ({"steps": [{"run": "uv run --frozen mypy -p pkg"}]}, ([], [], ["-p", "pkg"], {})),
        ({"steps": [{"run": 'for it in ./tests/ pkg; do mypy "${it}"; done'}]}, (["tests", "pkg"], [], [], {})),
        ({"steps": [{"run": "mypy --platform $OS --strict $(git ls-files)"}]}, (["pkg"], [], ["--strict"], {})),
        ({"entry": "tools/t.sh", "args": ["3.11"]}, (["pkg", "tests"], ["3.11"], ["--strict"], {})),
        ({"steps": [{"run": "make"}]}, (["pkg", "tests"], ["3.9"], ["--strict"], {})),
    ],
)
def test_mypys_calls(project_with, job, expected):
    workflow = json.dumps({"jobs": {"types": job}})
    inventory = project_with(
        "tests", files={"pkg/__init__.py": "", "tools/t.sh": WRAPPER, ".github/workflows/a.yml": workflow}
    )
    table = make_typecheck_table(inventory)
    assert tuple(table[key] for key in ("targets", "python-versions", "args", "env")) == expected


def test_without_a_call_mypy_gets_the_packages_or_its_own_files(project_with):
    inventory = project_with(
        "tests", files={"src/pkg/__init__.py": "", "src/pkg/sub/__init__.py": "", "tests/__init__.py": ""}
    )
    assert make_typecheck_table(inventory) == {"targets": ["src/pkg"]}
    inventory = project_with(files={"mypy.ini": "[mypy]\nfiles = src", "setup.py": ""})
    assert make_typecheck_table(inventory) == {"targets": [], "python": "python"}


def test_unit_tests_leave_out_end_to_end_ones(project_with):
    table = make_unit_table(project_with("tests", "tests/e2e/models", "csrc/tests"), lane_files=())
    assert (table["paths"], table["args"]) == (["tests"], ["--ignore=tests/e2e"])
    inventory = project_with("tests/ut/x", files={".ci/a.yml": "env: {TORCH_DEVICE_BACKEND_AUTOLOAD: 0}"})
    assert make_unit_table(inventory, ()) == {
        "paths": ["tests/ut"],
        "env": {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0"},
    }


@pytest.mark.parametrize(
    ("files", "python", "env"),
    [
        (
            {"pyproject.toml": "project.dependencies = []\ndependency-groups.dev = ['pytest']"},
            None,
            {"PYTHONPATH": "src"},
        ),
        ({"pyproject.toml": "project.dependencies = []", "requirements-dev.txt": "pytest-mock"}, "python", {}),
        ({"pyproject.toml": "project.optional-dependencies.test = ['pytest>=8']"}, "python", {}),
        ({"pyproject.toml": "project.dependencies = ['torch_npu']"}, "python", {}),
        ({"pyproject.toml": "[tool.poetry]"}, "python", {}),
    ],
)
def test_unit_tests_get_a_python_that_can_import_the_project(project_with, files, python, env):
    table = make_unit_table(project_with("tests", files={"src/pkg/__init__.py": "", **files}), ())
    assert (table.get("python"), table["env"]) == (python, env)


@pytest.mark.parametrize(
    ("written", "url"),
    [
        ("https://git.example/a/cardlane", "git+https://git.example/a/cardlane"),
        (" cardlane @ git+https://git.example/c.git@v1", "git+https://git.example/c.git@v1"),
        ("git@git.example:a/cardlane.git", "git+ssh://git@git.example/a/cardlane.git"),
        ("git+file:///srv/my tools@v1", "git+file:///srv/my%20tools@v1"),
        ("https://files.example/cardlane-1-py3-none-any.whl", "https://files.example/cardlane-1-py3-none-any.whl"),
        (str(REPOSITORY), REPOSITORY.as_uri()),
    ],
)
def test_sources(written, url):
    assert find_source_url(written) == url


@pytest.mark.parametrize(
    "written", ["", "cardlane", "cardlane==0.1", "gone.whl", "https://me:pw@git.example/c", "x://"]
)
def test_what_is_no_source(written):
    with pytest.raises(UsageError, match="--source"):
        find_source_url(written)
