"""The tracer lists the commands that a script runs. Where bash can run the script, bash is the judge."""

import os
import random
import subprocess
import textwrap

import pytest

from cardlane.checks.ci.operators import evaluate_operators
from cardlane.checks.ci.shell_lexer import PastLimitError
from cardlane.checks.ci.tracing.tracer import trace_step
from cardlane.checks.ci.workflows import Step
from cardlane.checks.files import ProjectFiles
from cardlane.checks.values import HOLE, Location, located
from support.adopting import write

FILES = {
    "tests/test_a.py": "import pytest",
    "tests/test_b.py": "if __name__ == '__main__': pass",
    "tests/deep/test_c.py": "",
    "list.txt": "tests/test_a.py\ntests/test_b.py\n",
    "lib.sh": 'twice() { show "$1"; show "$1" again; }',
    "tests/inner.sh": 'cd "$(dirname "$0")/deep"; for f in *.py; do show "$f" "$@"; done',
}
SCRIPTS = [
    'while IFS= read -r f; do show "$f"; done < list.txt; ls tests/*.py | sort | while read f; do show $f; done',
    """mapfile -t T < <(find tests/deep -type f); show "${T[@]}" """,
    'A=(x "y z"); A+=(w); for i in "${A[@]}"; do show "$i" ${#A[@]}; done',
    'A=(1 2); B=(p q); for i in "${!A[@]}"; do show ${A[$i]} "${B[i]}"; done',
    "A=(\n a # first\n # b\n c\n)\nshow ${A[*]}",
    'G=${NOT_SET:-${ALSO_NOT:-fast}}; case "$G" in slow|other) show no;; f*) show yes;; *) show never;; esac',
    'X=1; if [ "$X" = 2 ]; then show a; elif [[ $X -eq 1 && -z "$NOT_SET" ]]; then show b; else show c; fi',
    "for f in tests/test_*.py; do if grep -q __main__ $f; then show script $f; else show ${f%.py} ${f##*/}; fi; done",
    'for n in 1 2 3; do [ $n = 2 ] && continue; show $n; done; for n in {1..3}; do show "$n"; break; done',
    'CMD="show a"; CMD="$CMD \\"b c\\""; eval $CMD',
    "f() { local x=$1; shift; show $x $#; return 0; show no; }; f a b c; function g { show g; }; g",
    'set -- -u -n 4; while getopts "un:" o; do case $o in u) show u;; n) show $OPTARG;; esac; done',
    'set -- --a 1 --b; while [[ $# -gt 0 ]]; do case $1 in --a) show "$2"; shift 2;; *) show $1; shift;; esac; done',
    "source lib.sh; twice x; bash tests/inner.sh more",
    "show $(cat list.txt) $(find tests -name 'test_*.py' -not -path '*/deep/*' | sort) `basename a/b.py .py`",
    "(cd tests; show *.py); show *.txt; pushd tests >/dev/null; show deep/*; popd >/dev/null; show *.sh",
    "X=out; bash -c 'X=in; show $X'; show $X '$X' \\$X",
    "show a 2>&1 | cat; show b || show c; true && show d; false || show e; ! false && show f",
    "[ -f tests/test_a.py ] && show file; [ -d tests/test_a.py ] || show {a,b}.py; exit 0; show no",
]


def trace(root, script, files=FILES):
    for name, text in files.items():
        write(root / name, text)
    calls = trace_step(Step(located(textwrap.dedent(script), Location("ci.yml", 10))), ProjectFiles(root))
    return [inner for call in calls for inner in call.walk()]


def list_shown(calls):
    return ["|".join(call.words[1:]) for call in calls if call.program == "show"]


@pytest.mark.parametrize("script", SCRIPTS)
def test_the_commands_are_those_that_bash_runs(tmp_path, script):
    calls = trace(tmp_path, script)
    write(tmp_path / "bin/show", '#!/bin/sh\nIFS="|"; echo "$*"')
    (tmp_path / "bin/show").chmod(0o755)
    env = {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}
    printed = subprocess.check_output(["bash", "-c", script], cwd=tmp_path, env=env, text=True)
    assert list_shown(calls) == printed.splitlines() != []


def test_an_unknown_condition_takes_both_branches_and_forgets_what_differs(tmp_path):
    calls = trace(tmp_path, "S=same; if probe; then X=1; show a; else X=2; show b; fi; show $X $S")
    assert list_shown(calls) == ["a", "b", f"{HOLE}|same"]
    assert [call.is_certain for call in calls] == [True, False, False, True]


def test_only_exported_variables_reach_a_program(tmp_path):
    first, second = trace(tmp_path, "A=1; export B=2\nC=3 timeout -k 5 2m env D=4 uv run --with x show\nshow")
    assert (first.words, first.env, first.timeout) == (["show"], {"B": "2", "C": "3", "D": "4"}, 120)
    assert (second.env, second.place) == ({"B": "2"}, Location("ci.yml", 12))


def test_a_container_has_its_own_variables_and_folder(tmp_path):
    script = 'export A=1 B=2; docker run --rm -it -e A -e C=3 -v x:y -w /work/pkg image:1 sh -c "cd tests && show"'
    call = trace(tmp_path, script, {**FILES, "pkg/__init__.py": ""})[-1]
    assert (call.words, call.env, call.folder.locate_self()) == (["show"], {"A": "1", "C": "3"}, "tests")


def test_make_runs_the_recipes_of_its_target(tmp_path):
    makefile = (
        "N ?= 1\nWHO := all\ninclude more.mk\nifeq ($(N),2)\nWHO += two\nelse\nWHO += one\nendif\n"
        "other:\n\tshow no\ntest: first\n\t@show $(WHO) \\\n\t  $(N) $@\n\t-for i in a; do show $$i; done\n"
    )
    calls = trace(tmp_path, "make -j 4 test N=2", {"Makefile": makefile, "more.mk": "first:\n\t$(MAKE) other\n"})
    assert list_shown(calls) == ["no", "all|two|2|test", "a"]
    assert calls[1].place == Location("Makefile", 12)


def test_endless_scripts_end(tmp_path):
    assert list_shown(trace(tmp_path, "f() { f; }; f; while true; do :; done; show end")) == ["end"]
    with pytest.raises(PastLimitError, match="more commands than the limit"):
        trace(tmp_path, "for a in {1..999}; do for b in {1..999}; do :; done; done")


def test_any_text_can_be_traced(tmp_path):
    trace(tmp_path, "")
    files = ProjectFiles(tmp_path)
    pieces = " ".join(SCRIPTS).split(" ") + list("(){}`\"'\n;&|$<>")
    generator = random.Random(1)
    traced = 0
    for _ in range(300):
        script = " ".join(generator.choices(pieces, k=25))
        traced += len(trace_step(Step(located(script, Location("ci.yml", 1))), files))
    assert traced > 300


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("chip == 'A3' && 'big' || 'small'", "big"),
        ("!(chip != 'a2') && 'big' || (empty || 'small')", "small"),
        ("format('{0}-{1}', chip, 8)", "a3-8"),
        ("startsWith(chip, 'a') && !contains(chip, '2')", "true"),
        ("unknown == 'x' && 'a' || 'b'", HOLE),
        ("unknown && empty != ''", "false"),
        ("always()", HOLE),
    ],
)
def test_operators_of_workflows(expression, value):
    assert evaluate_operators(expression, lambda name: {"chip": "a3", "empty": ""}.get(name, HOLE)) == value
