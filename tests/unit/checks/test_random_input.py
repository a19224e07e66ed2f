"""The readers of shell scripts and YAML agree with shlex and PyYAML, and no input makes a check crash."""

import random
import shlex
import textwrap

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cardlane.checks.ci.shell_lexer import split_commands
from cardlane.checks.documents import Documents
from cardlane.checks.files import ProjectFiles
from support.checking import WORKFLOW, checked, workflow

SEEDED = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
SEEDS = range(3)
SAMPLES_FOR_EACH_SEED = 100

WORDS = st.text("ab /.-=#;&|()<>\"'`$\\\n测", max_size=8)
DATA = st.recursive(
    WORDS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("abc"), inner), max_leaves=8
)

SHELL_WORDS = "pytest nox cardlane run -s -c bash cd for in x= $x ${x:-a} $@ tests tests/a.py :: --ignore .. / * cp @"
SHELL_SYNTAX = "f() { } f function if else fi $( ( ) ` ' \" <<E E < > ; && \\ # ${{ }} ${{matrix.a}} $GITHUB_ENV"
SHELL_PIECES = SHELL_WORDS.split() + SHELL_SYNTAX.split() + [" "] * 20 + ["\n"] * 5

METHODS = "join format split get pop update insert extend index open"
FUNCTIONS = "range zip dict max enumerate open os.putenv os.environ.update patch.dict mp.spawn"
VALUES = ["4", "-1", "'a'", "''", "None", "1.5", "b'a'", "[]", "{}", "x", "Path(__file__)", "os.environ"]
# Each form takes two expressions.
FORMS = [
    *("[{}, *{}]", "{{{}: {}}}", "{}[{}]", "{}[{}:]", "{} + {}", "{} * {}", "{} / {}", "{} % {}", "{} in {}"),
    *(f"{{}}.{method}({{}})" for method in METHODS.split()),
    *(f"{function}({{}}, {{}})" for function in FUNCTIONS.split()),
    *("LLM({}, tensor_parallel_size={})", "subprocess.run({}, env={})", "mp.Process(target={}, args={})"),
]


def make_expression(generator, leaves):
    if leaves == 1:
        return generator.choice(VALUES)
    left_leaves = generator.randint(1, leaves - 1)
    left = make_expression(generator, left_leaves)
    right = make_expression(generator, leaves - left_leaves)
    return generator.choice(FORMS).format(f"({left})", f"({right})")


@settings(SEEDED, max_examples=60)
@given(st.lists(st.lists(WORDS, min_size=1, max_size=4), max_size=3))
def test_quoted_commands_come_back(lines):
    commands = split_commands("\n".join(map(shlex.join, lines)))
    assert [[word.text for word in command] for command in commands] == lines


@settings(SEEDED, max_examples=30)
@given(data=DATA)
def test_yaml_is_read_as_pyyaml_reads_it(tmp_path, data):
    (tmp_path / "flow.yml").write_text(yaml.safe_dump([data, data], default_flow_style=True))
    (tmp_path / "block.yml").write_text(yaml.safe_dump([data, data], default_flow_style=False))
    documents = Documents(ProjectFiles(tmp_path))
    assert documents.load("flow.yml") == [[data, data]]
    assert documents.load("block.yml") == [[data, data]]


@pytest.mark.parametrize("seed", SEEDS)
def test_any_script_is_read(repo, seed):
    generator = random.Random(seed)
    scripts = []
    for _ in range(SAMPLES_FOR_EACH_SEED):
        pieces = generator.choices(SHELL_PIECES, k=generator.randint(0, 14))
        scripts.append("pytest tests;" + "".join(pieces))
    files = {WORKFLOW: workflow(*scripts), "tests/test_a.py": "def test_a(): pass"}
    assert {finding.rule for finding in checked(repo, files).new} <= {"missing-target"}


@pytest.mark.parametrize("seed", SEEDS)
def test_odd_code_hides_no_fault_in_the_next_test(repo, seed):
    generator = random.Random(seed)
    code = textwrap.dedent("""
        import os, subprocess, multiprocessing as mp
        from pathlib import Path
        from vllm import LLM
    """)
    for number in range(SAMPLES_FOR_EACH_SEED):
        code += f"def test_{number}(x): LLM(); {make_expression(generator, generator.randint(1, 5))}\n"
    code += "def test_last(): LLM(tensor_parallel_size=2)"

    repo.lane(cards=1)
    findings = checked(repo, {"tests/test_a.py": code}).new
    assert any(finding.rule == "too-many-cards" and "`test_last`" in finding.message for finding in findings)
