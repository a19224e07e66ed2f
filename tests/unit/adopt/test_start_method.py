"""`init` carries over CI's choice to spawn vLLM's workers."""

import pytest

from cardlane.adopt.init.config_tables import find_missing_tables
from support.adopting import make_inventory

NAME = "VLLM_WORKER_MULTIPROC_METHOD"
WORKFLOW = ".github/workflows/npu.yml"


def find_env(root, file, text):
    inventory = make_inventory(root, "tests/two_card", files={file: text})
    return find_missing_tables(inventory, {})["lanes", "2cards"].get("card-env")


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (WORKFLOW, f"jobs: {{e2e: {{steps: [{{env: {{{NAME}: spawn}}}}]}}}}"),
        (WORKFLOW, f"jobs: {{e2e: {{steps: [{{run: {NAME}=spawn pytest}}]}}}}"),
        (".gitlab-ci.yml", f'\ufeffvariables:\r\n  "{NAME}": "spawn"\r\n'),
        (".ci/pod.json", f'{{"env": [{{"name": "{NAME}", "value": "spawn"}}]}}'),
        ("scripts/test.sh", f"export {NAME}='spawn'  # for the NPU"),
        ("scripts/test.sh", f'export {NAME}="${{{NAME}:-spawn}}"'),
        ("Makefile", f"export {NAME} ?= spawn"),
        ("Dockerfile.npu", f"ENV {NAME} spawn"),
    ],
)
def test_a_new_lane_spawns_if_ci_does(tmp_path, file, text):
    assert find_env(tmp_path, file, text) == {NAME: "spawn"}


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (WORKFLOW, f"env: {{{NAME}: fork}}"),
        (WORKFLOW, f"env:\n  # {NAME}: spawn\n  OTHER: spawn"),
        ("scripts/test.sh", f"export MY_{NAME}=spawn"),
        ("README.md", f"Set {NAME}=spawn if you like."),
    ],
)
def test_and_only_then(tmp_path, file, text):
    assert find_env(tmp_path, file, text) is None


def test_lanes_that_exist_are_left_alone_with_a_warning(tmp_path, capsys):
    config = f"""
        [tool.cardlane.lanes]
        forks = {{ cards = 2, paths = ["tests/a"] }}
        spawns = {{ cards = 2, paths = ["tests/b"], env = {{ {NAME} = "spawn" }} }}
        suites = {{ cards = 2, suites = ["hccl"] }}
    """
    files = {"pyproject.toml": config, WORKFLOW: f"env: {{{NAME}: spawn}}"}
    tables = find_missing_tables(make_inventory(tmp_path, "tests/a", "tests/b", files=files), {})
    assert not any(path[0] == "lanes" for path in tables)
    assert f"{WORKFLOW} sets {NAME}=spawn, but these lanes don't: forks." in capsys.readouterr().err
