"""`init` copies a project's own calls of mypy into the `typecheck` table."""

import json
import textwrap

import pytest

from cardlane.adopt.init.tool_tables import make_typecheck_table
from support.adopting import make_inventory
from support.checking import WORKFLOW, workflow

WRAPPER_SCRIPT = r"""
    run() {
        echo "mypy on $1"
        mypy --strict \
          --python-version "${1:-3.9}" "$@"
    }
    run pkg  # the package
    run tests
"""


@pytest.fixture
def typecheck(tmp_path):
    """Return a function that writes some files into a project, and returns the table that `init` makes."""

    def make_table(files):
        files = {"pkg/__init__.py": "", "tools/t.sh": WRAPPER_SCRIPT, **files}
        return make_typecheck_table(make_inventory(tmp_path, "tests", files=files))

    return make_table


def table(targets, versions=(), args=(), env=()):
    return {"targets": targets, "python-versions": list(versions), "args": list(args), "env": dict(env)}


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("uv run --frozen mypy -p pkg", table([], args=["-p", "pkg"])),
        ('for it in ./tests/ pkg; do mypy "${it}"; done', table(["tests", "pkg"])),
        ("mypy --platform $OS --strict $(git ls-files)", table(["pkg"], args=["--strict"])),
        ("for os in linux darwin; do $PYTHON -m mypy --platform $os tests; done", table(["tests"])),
        ("MYPYPATH=stubs mypy $GITHUB_WORKSPACE/tests", table(["tests"], env={"MYPYPATH": "stubs"})),
    ],
)
def test_a_call_in_a_step(typecheck, script, expected):
    assert typecheck({WORKFLOW: workflow(script)}) == expected


def test_a_hook_from_mirrors_mypy_needs_no_settings(typecheck):
    hooks = "repos: [{repo: 'https://example.invalid/mirrors-mypy', hooks: [{id: mypy}]}]"
    assert typecheck({".pre-commit-config.yaml": hooks, "tools/t.sh": ""}) == {}


def test_a_step_gives_its_versions_and_search_path_to_a_script(typecheck):
    script = textwrap.dedent("""
        export PYTHONPATH="$PYTHONPATH:$(pwd)/v"
        for v in 3.10 "3.12"; do tools/t.sh $v; done
    """)
    expected = table(["pkg", "tests"], ["3.10", "3.12"], ["--strict"], {"PYTHONPATH": "v"})
    assert typecheck({WORKFLOW: workflow(script)}) == expected


@pytest.mark.parametrize("version", ["${{ matrix.py }}", "$UNKNOWN"])
def test_a_job_gives_its_matrix_and_its_variables(typecheck, version):
    job = {
        "strategy": {"matrix": {"py": ["3.10", "3.11"]}},
        "env": {"MYPYPATH": "${{ github.workspace }}/stubs:/opt/x"},
        "steps": [
            {"run": "pip install mypy && mypy --version"},
            {"run": f"python3 -m mypy --python-version={version} --exclude tests pkg 2>&1 | cat"},
        ],
    }
    expected = table(["pkg"], ["3.10", "3.11"], ["--exclude", "tests"], {"MYPYPATH": "stubs"})
    assert typecheck({WORKFLOW: json.dumps({"jobs": {"types": job}})}) == expected


def test_a_hook_gives_its_arguments(typecheck):
    hooks = """
        repos:
          - repo: local
            hooks:
              - {id: types, entry: tools/t.sh, args: ["3.11"]}
    """
    assert typecheck({".pre-commit-config.yaml": hooks}) == table(["pkg", "tests"], ["3.11"], ["--strict"])


def test_without_a_caller_every_script_counts(typecheck):
    assert typecheck({WORKFLOW: workflow("make")}) == table(["pkg", "tests"], ["3.9"], ["--strict"])


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (".gitcode/workflows/a.yml", workflow("mypy tests")),
        (".github/actions/types/action.yml", "runs: {steps: [{run: mypy tests}]}"),
        ("Makefile", "types:\n\t@mypy tests"),
    ],
)
def test_other_places_of_a_call(typecheck, path, text):
    assert typecheck({path: text, "tools/t.sh": ""}) == table(["tests"])


def test_a_call_with_other_options_is_left_out_with_a_warning(typecheck, capsys):
    assert typecheck({WORKFLOW: workflow("mypy pkg", "mypy --strict tests")}) == table(["pkg"])
    assert f"leaves out `mypy --strict tests` of {WORKFLOW}" in capsys.readouterr().err


def test_a_script_past_the_limits_is_ignored(typecheck):
    assert typecheck({WORKFLOW: workflow("mypy " + "$(" * 99, "mypy tests")}) == table(["tests"])
