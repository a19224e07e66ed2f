"""The readers of shell scripts and YAML agree with shlex and PyYAML, and nothing that is typed makes a check crash."""

import shlex

import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cardlane.checks.ci import shell_parser
from cardlane.checks.documents import Documents
from cardlane.checks.files import ProjectFiles
from support.checking import WORKFLOW, checked, workflow

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
WORDS = st.text("ab /.-=#;&|()<>\"'`$\\\n测", max_size=8)
DATA = st.recursive(
    WORDS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("abc"), inner), max_leaves=8
)
SHELL_WORDS = "pytest nox cardlane run -s -c bash cd for in x= $x ${x:-a} $@ tests tests/a.py :: --ignore .. / * cp @"
SHELL_SYNTAX = "f() { } f function if else fi $( ( ) ` ' \" <<E E < > ; && \\ # ${{ }} ${{matrix.a}} $GITHUB_ENV"
SHELL_PIECES = st.sampled_from([*SHELL_WORDS.split(), *SHELL_SYNTAX.split(), *" " * 20, *"\n" * 5])
METHODS = "join format split get pop update insert extend index open"
FUNCTIONS = "range zip dict max enumerate open os.putenv os.environ.update patch.dict mp.spawn"
VALUES = st.sampled_from(
    ["4", "-1", "'a'", "''", "None", "1.5", "b'a'", "[]", "{}", "x", "Path(__file__)", "os.environ"]
)
FORMS = [
    *("[{}, *{}]", "{{{}: {}}}", "{}[{}]", "{}[{}:]", "{} + {}", "{} * {}", "{} / {}", "{} % {}", "{} in {}"),
    *(f"{{}}.{verb}({{}})" for verb in METHODS.split()),
    *(f"{name}({{}}, {{}})" for name in FUNCTIONS.split()),
    *("LLM({}, tensor_parallel_size={})", "subprocess.run({}, env={})", "mp.Process(target={}, args={})"),
]
EXPRESSIONS = st.recursive(
    VALUES,
    lambda inner: st.builds(lambda form, a, b: form.format(f"({a})", f"({b})"), st.sampled_from(FORMS), inner, inner),
    max_leaves=5,
)


@seeded
@given(st.lists(st.lists(WORDS, min_size=1, max_size=4), max_size=3))
def test_quoted_commands_come_back(lines):
    commands = shell_parser.split_commands("\n".join(map(shlex.join, lines)))
    assert [[word.text for word in command] for command in commands] == lines


@seeded
@given(data=DATA, is_flow=st.booleans())
def test_yaml_is_read_as_pyyaml_reads_it(tmp_path, data, is_flow):
    (tmp_path / "a.yml").write_text(yaml.safe_dump([data, data], default_flow_style=is_flow))
    assert Documents(ProjectFiles(tmp_path)).load("a.yml") == [[data, data]]


@seeded
@given(scripts=st.lists(st.lists(SHELL_PIECES, max_size=14).map("".join), min_size=5, max_size=5))
def test_any_script_is_read(repo, scripts):
    files = {WORKFLOW: workflow(*(f"pytest tests;{it}" for it in scripts)), "tests/test_a.py": "def test_a(): pass"}
    assert {it.rule for it in checked(repo, files).new} <= {"missing-target"}


@seeded
@given(expressions=st.lists(EXPRESSIONS, min_size=5, max_size=5))
def test_odd_code_hides_no_fault_in_the_next_test(repo, expressions):
    tests = "".join(f"def test_{at}(x): LLM(); {it}\n" for at, it in enumerate(expressions))
    imports = "import os, subprocess, multiprocessing as mp\nfrom pathlib import Path\nfrom vllm import LLM\n"
    files = {
        "pyproject.toml": "[tool.cardlane.lanes.a]\ncards = 1\npaths = 'tests'",
        "tests/test_a.py": f"{imports}{tests}def test_last(): LLM(tensor_parallel_size=2)",
    }
    assert any("`test_last` needs too many" in it.message for it in checked(repo, files).new)
