"""What `init` takes from a CI that routes tests to runners, and runs them all in one shared job."""

import codecs
import json

import pytest

from cardlane.adopt.init import ci_data
from cardlane.adopt.init.config_tables import find_missing_tables
from cardlane.adopt.init.folder_names import Machine
from cardlane.adopt.init.routes import Route
from support.adopting import make_inventory

ROUTES = """
    - {name: ops, source_dependencies: [package], tests: [tests/e2e/pr/one_card]}
    ---
    estimated_times: {tests/e2e/pr/one_card/test_a.py: 120, tests/ut/ops/a2/test_a.py: 20}
    runner_mapping:
      tests/e2e/pr/one_card: {default: a2_x1, 310p: 310p_x1}
      tests/e2e/pr/new_chip: a5_x4
      tests/ut/.+/a2: a2_x1
      tests/ut/.+/a3_2: a3_x2
      tests/ut/(big|huge): a3_x8
    partition: {a2_x1: 5, a3_x2: 3, cpu_x0: 1, a3_x8: many}
"""
RUNNERS = {
    "small": {"chip": "a2", "npu_num": 1, "tag": "910b"},
    "newest": {"chip": "a5", "npu_num": 4, "tag": "950"},
    "plain": {"chip": "cpu", "npu_num": 0, "tag": "any"},
    "spare": {"chip": "a3", "npu_num": 16, "tag": "a3"},
}
WORKFLOW = """
    on: pull_request
    jobs:
      tests:
        strategy: {matrix: {group: "${{ fromJSON(needs.select.outputs.groups) }}"}}
        runs-on: ${{ matrix.group.runner }}
        container:
          image: registry.example/cann:${{ matrix.group.tag }}
          env: {HF_HUB_OFFLINE: 1, UV_NO_CACHE: 1}
        steps:
          - run: pip uninstall -y triton
          - run: .ci/run.sh ${{ matrix.group.tests }}
            env: {ON_DEVICE: 1}
          - run: .ci/run.sh --cpu ${{ matrix.group.tests }}
"""
FILES = {
    ".ci/routes.yaml": ROUTES,
    ".ci/runners.json": json.dumps(RUNNERS),
    ".ci/run.sh": 'coverage run --rcfile="${root}/tests/coveragerc" -m pytest "$@"\n',
    ".github/workflows/pr.yml": WORKFLOW,
    "tests/coveragerc": "",
}
FOLDERS = ("tests/e2e/pr/one_card", "tests/ut/ops/a2", "tests/ut/ops")


def find_tables(root):
    inventory = make_inventory(root, *FOLDERS, files=FILES)
    return find_missing_tables(inventory, ci_data.read_durations(inventory))


def list_lanes(tables):
    return {path[1]: table for path, table in tables.items() if len(path) == 2 and path[0] == "lanes"}


@pytest.mark.parametrize(
    ("expression", "glob"),
    [
        ("tests/ut/.+/a2", "tests/ut/**/a2"),
        ("^tests/[^/]+/a2/$", "tests/*/a2"),
        (r"tests/v1\.2/.*", "tests/v1.2/**"),
        ("tests/(a|b)", None),
        ("tests/ops.*", None),
        (r"tests/a\d", None),
        ("tests/../a", None),
    ],
)
def test_a_route_as_a_glob(expression, glob):
    assert Route("ci.yaml", expression, Machine("a2", 1)).glob == glob


def test_each_route_has_a_default_lane_even_without_a_file(tmp_path):
    lanes = list_lanes(find_tables(tmp_path))
    assert {name: (lane["chip"], *lane["paths"], lane.get("may-be-empty")) for name, lane in lanes.items()} == {
        "1card": ("a2", "tests/e2e/pr/one_card", None),
        "1card-310p": ("310p", "tests/e2e/pr/one_card/**/*_310p*.py", True),
        "4cards": ("950", "tests/e2e/pr/new_chip", True),
        "ut-1card": ("a2", "tests/ut/**/a2", True),
        "ut-2cards": ("a3", "tests/ut/**/a3_2", True),
    }
    assert not any("default" in lane for lane in lanes.values())


def test_the_lanes_get_the_settings_of_the_shared_job(tmp_path):
    tables = find_tables(tmp_path)
    lanes = list_lanes(tables)
    assert tables[()] == {"coverage-config": "tests/coveragerc"}
    assert (lanes["1card"]["runner"], lanes["1card"]["image"]) == ("small", "registry.example/cann:910b")
    assert (lanes["4cards"]["runner"], lanes["4cards"]["image"]) == ("newest", "registry.example/cann:950")
    assert {name: lane["shards"] for name, lane in lanes.items() if "shards" in lane} == {"1card": 5, "ut-2cards": 3}
    assert lanes["1card"]["card-env"] == {"HF_HUB_OFFLINE": "1"}
    assert "env" not in lanes["1card"]
    assert (tables["unit",]["runner"], tables["unit",]["image"]) == ("plain", "registry.example/cann:any")
    assert ("changes",) not in tables


def test_files_from_windows_give_the_same_tables(tmp_path):
    expected = find_tables(tmp_path)
    for name in FILES:
        file = tmp_path / name
        file.write_bytes(codecs.BOM_UTF8 + file.read_bytes().replace(b"\n", b"\r\n"))
    inventory = make_inventory(tmp_path)
    assert find_missing_tables(inventory, ci_data.read_durations(inventory)) == expected


def test_what_is_left_out_is_named(tmp_path, capsys):
    find_tables(tmp_path)
    text = capsys.readouterr().err
    assert "the route from tests/ut/(big|huge) to 8 cards of a3" in text
    assert text.count("the route from") == 1
    assert "(source_dependencies)" in text
    assert "runners that no lane needs: spare" in text
    assert "pr.yml:11: `pip uninstall -y triton`" in text
    assert "UV_NO_CACHE" in text
    assert "ON_DEVICE" in text


def test_one_long_file_does_not_raise_the_limit_of_the_others(tmp_path):
    durations = {
        f"tests/two_card/test_{name}.py": seconds for name, seconds in zip("abc", (120, 130, 3600), strict=True)
    }
    inventory = make_inventory(tmp_path, files=dict.fromkeys(durations, ""))
    lane = find_missing_tables(inventory, durations)["lanes", "2cards"]
    assert lane["scaled-timeout"] == {"factor": 2, "extra": 600}
    assert "timeout" not in lane


@pytest.mark.parametrize(
    ("script", "found"),
    [
        ("pytest --cov-config tests/rc", "tests/rc"),
        ("python -m coverage run \\\n  --rcfile=${{ github.workspace }}/tests/rc -m pytest", "tests/rc"),
        ("pylint --rcfile=tests/rc package", None),
        ("# pytest --cov-config=tests/rc", None),
        ("pytest --cov-config=tests/gone", None),
        ("pytest --cov-config=tests/rc\npytest --cov-config=other", None),
    ],
)
def test_the_settings_of_coverage(tmp_path, script, found):
    inventory = make_inventory(tmp_path, files={"ci/run.sh": script, "tests/rc": "", "other": ""})
    assert ci_data.find_coverage_config(inventory) == found
