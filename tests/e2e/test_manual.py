"""The manual's commands, run as they are written, on a small project with the paths that they name."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest

from cardlane.paths import module_command
from support.workspace import REPOSITORY

PROJECT = {
    "pyproject.toml": """
        [tool.ruff]
        exclude = ["tests/e2e/conftest.py", "tests/e2e/multicard"]

        [tool.cardlane.unit]
        paths = ["tests/ut"]

        [tool.cardlane.lanes.2cards]
        cards = 2
        paths = ["tests/e2e/2-cards"]
        """,
    "noxfile.py": "from cardlane.sessions import register\n\nregister()\n",
    ".gitignore": "__pycache__\n",
    "vllm_ascend/ops/layer.py": "SIZE = 1\n",
    "tests/ut/test_utils.py": "def test_utils():\n    assert True\n",
    "tests/e2e/conftest.py": "size=1\n",
    "tests/e2e/multicard/helper.py": "size=2\n",
    "tests/e2e/2-cards/test_serving.py": "def test_serving():\n    assert True\n",
    "tests/e2e/2-cards/test_collectives.py": "def test_broadcast():\n    assert True\n",
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / "docs" / page).read_text(), re.DOTALL)


@pytest.mark.parametrize(
    "page", ["batches.md", "changes.md", "ci.md", "commands.md", "quality.md", "resuming.md", "running.md"]
)
def test_a_pages_commands_pass(repo, page):
    repo.host()
    repo.program("cardlane", f'#!/bin/sh\nexec {shlex.join(module_command(sys.executable, "cardlane"))} "$@"\n')
    repo.program("docker", "#!/bin/sh\n")
    repo.git("update-ref", "refs/remotes/origin/main", repo.commit(files=PROJECT))
    repo.env = {name: value for name, value in repo.env.items() if not name.startswith("COVERAGE_")}
    script = "".join(blocks(page, "sh"))
    assert script
    repo.cardlane(script, command=["bash", "-euxc"], timeout=600, PYTHONPATH=str(REPOSITORY / "tooling")).expect(0)


@pytest.mark.parametrize("name", ["docker.yml", "kubernetes.yml"])
def test_an_example_workflow_passes_actionlint(name):
    if not shutil.which("actionlint"):
        pytest.skip("actionlint is not on PATH")
    done = subprocess.run(["actionlint", REPOSITORY / "docs/examples" / name], capture_output=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
