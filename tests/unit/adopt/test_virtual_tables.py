"""What `init` writes for the virtual backend."""

import textwrap

import pytest

from cardlane.adopt.init import apply_edits, plan_edits, virtual_tables
from cardlane.config import load_project, read_toml
from cardlane.config.table import Table
from support.adopting import write

KNOWN = """
    "tests/e2e/one_card/test_a.py::test_golden[big]" = "real weights"
    "tests/e2e/one_card/test_a.py::test_renamed" = "real weights"
    "tests/e2e/one_card/test_gone.py" = "real weights"
    "**/test_speed.py" = "asserts on speed"
"""
EARLIER_CONFIG = """
    [tool.cardlane.lanes.mine]  # a comment
    cards = 1
    paths = ["tests/e2e/one_card"]

    [tool.cardlane.lanes.edited]
    cards = 2
    paths = ["tests/e2e/two_card"]
    needs-card = {}

    [tool.cardlane.virtual]
    vllm = "0.27.1"
"""


def init(root):
    edits = plan_edits(load_project(root), "https://example.invalid/cardlane.zip")
    with apply_edits(edits):
        return load_project(root)


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    write(tmp_path / "known.toml", KNOWN)
    monkeypatch.setattr(virtual_tables, "VLLM_ASCEND_NEEDS_CARD", tmp_path / "known.toml")
    root = tmp_path / "checkout"
    write(root / "vllm_ascend/__init__.py")
    write(root / "tests/e2e/one_card/test_a.py", "def test_golden(): pass")
    write(root / "tests/e2e/two_card/test_speed.py")
    return root


def test_each_lane_gets_the_entries_that_exist_in_it(checkout):
    project = init(checkout)
    assert project.virtual.tiny_models
    assert {name: lane.needs_card for name, lane in project.lanes.items()} == {
        "1card": {"tests/e2e/one_card/test_a.py::test_golden[big]": "real weights"},
        "2cards": {"tests/e2e/two_card/test_speed.py": "asserts on speed"},
    }
    assert plan_edits(project, None) == []


def test_a_config_of_an_earlier_release_only_gains(checkout):
    write(checkout / "pyproject.toml", EARLIER_CONFIG)
    project = init(checkout)
    assert (project.virtual.tiny_models, project.virtual_versions) == (True, {"vllm": "0.27.1"})
    assert {name: len(lane.needs_card) for name, lane in project.lanes.items()} == {"mine": 1, "edited": 0}
    assert set(textwrap.dedent(EARLIER_CONFIG).splitlines()) <= set(project.config_file.read_text().splitlines())
    assert plan_edits(project, None) == []


def test_tiny_models_stay_off_where_the_user_turned_them_off(checkout):
    write(checkout / "pyproject.toml", EARLIER_CONFIG + "    tiny-models = false")
    assert not init(checkout).virtual.tiny_models


@pytest.mark.parametrize(
    ("model", "config", "expected"),
    [("Qwen/Qwen3-0.6B", "", True), ("Qwen/Qwen3-0.6B-mine", "", False), ("Qwen/Qwen3-0.6B", EARLIER_CONFIG, False)],
)
def test_another_project_gets_tiny_models_at_its_first_set_up_if_it_names_one(checkout, model, config, expected):
    (checkout / "vllm_ascend/__init__.py").unlink()
    write(checkout / "tests/e2e/one_card/test_b.py", f"MODEL = {model!r}")
    write(checkout / "pyproject.toml", config)
    project = init(checkout)
    assert project.virtual.tiny_models is expected
    assert not any(lane.needs_card for lane in project.lanes.values())


def test_the_shipped_list_is_flat_and_gives_reasons():
    file = virtual_tables.VLLM_ASCEND_NEEDS_CARD
    table = Table(file, "", read_toml(file))
    assert table.values
    for entry in table.values:
        assert table.path("entry", entry) == entry
        assert table.text(entry).strip()
