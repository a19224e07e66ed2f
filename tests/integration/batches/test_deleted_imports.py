"""Batches and imports that may have a side effect. Earlier releases deleted them, and ignored ruff's own hooks."""

import pytest

from support.batches import verify

CONFIG = '[tool.ruff]\nexclude = ["old"]\nlint.select = ["F"]\n'
SOURCE = "import json\nimport my_kernels\nx=json.dumps(1)\n"
HOOKS = """
    repos:
    - repo: local
      hooks:
      - {id: ruff, name: ruff, entry: ruff check --fix, language: system, types: [python], exclude: ^old/}
"""


def test_apply_leaves_one_and_names_it(repo, cardlane):
    start = repo.commit(files={"pyproject.toml": CONFIG, "old/a.py": f"import os\n{SOURCE}"})
    cardlane("batch", "apply", "old").expect(0, "old/a.py:2: F401 `my_kernels` imported but unused; left")
    assert repo.read("old/a.py") == "import json\nimport my_kernels\n\nx = json.dumps(1)\n"
    assert verify(cardlane, f"{start}..HEAD", 0) == []


@pytest.mark.parametrize("hooks", ["repos: []", HOOKS], ids=["no hooks", "a hook leaves the file out"])
def test_a_batch_of_an_earlier_release_verifies_and_a_branch_crosses_it(repo, cardlane, hooks):
    repo.commit(files={"pyproject.toml": CONFIG, "old/a.py": SOURCE, ".pre-commit-config.yaml": hooks})
    repo.git("branch", "work")
    repo.commit(files={"pyproject.toml": CONFIG.replace('"old"', ""), "old/a.py": "import json\n\nx = json.dumps(1)\n"})
    cardlane("batch", "verify", "HEAD").expect(0, "old/a.py loses `import my_kernels`")

    repo.git("switch", "--quiet", "work")
    repo.commit(files={"old/a.py": SOURCE.replace("import my_kernels\n", "import my_kernels\nimport more_ops\n")})
    outcome = cardlane("batch", "rebase", "main").expect(0)

    assert repo.read("old/a.py") == "import json\nimport more_ops\n\nx = json.dumps(1)\n"
    assert ("`more_ops` imported but unused; left" in outcome.text) == (hooks != HOOKS)
