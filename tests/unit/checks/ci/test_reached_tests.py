"""The ways in which CI reaches tests, as `never-run` sees them."""

import textwrap

import pytest

from support.checking import WORKFLOW, assert_marked, checked, found, subjects, workflow
from support.workspace import REPOSITORY

TEST = "def test_one(): pass\n"
FILES = {"a": "tests/e2e/test_a.py", "b": "tests/e2e/deep/test_b.py", "u": "tests/ut/test_u.py"}


@pytest.fixture(autouse=True)
def _three_tests(repo):
    for path in FILES.values():
        repo.write(path, TEST)


def reached(repo, files):
    """Return the letters of the test files that run, and assert that no other rule finds anything."""
    findings = checked(repo, files).new
    assert [finding for finding in findings if finding.rule != "never-run"] == []
    never_run = {finding.path for finding in findings}
    return "".join(letter for letter, path in FILES.items() if path not in never_run)


@pytest.mark.parametrize(
    ("script", "letters"),
    [
        ("pytest", "abu"),
        ("pytest -sv tests/e2e/", "ab"),
        ('pytest tests/ut; ln -s venv/bin/pytest "$HOME/bin"', "u"),
        ("cardlane unit --tests-from lists/changed --allow-stale", "abu"),
        (
            """
            pytest tests/ut
            # pytest tests/e2e
            """,
            "u",
        ),
        ("pytest tests/ut  # tests/e2e/test_a.py", "u"),
        ("pytest tests/ut; echo 'pytest tests/e2e/test_a.py'", "u"),
        (
            """
            pip install pytest
            pytest --collect-only tests
            """,
            "",
        ),
        ("timeout 9 python3 -m pytest -k e2e --a-plugins-switch tests/ut/test_u.py", "u"),
        (
            r"""
            pytest tests \
              --ignore=tests/e2e/deep --ignore tests/ut
            """,
            "a",
        ),
        ("pytest tests --ignore-glob='*_b.py' --deselect tests/ut/test_u.py::test_one", "a"),
        ("pytest tests/e2e/test_a.py --ignore tests/e2e", "a"),
        ("pytest tests --ignore-glob='*deep'", "au"),
        ("pytest -k 'not (test_a.py or test_b) and slow'", "u"),
        ("pytest -k 'not test_one[1] or ('", "abu"),
        ("pytest -k test_u", "u"),
        ("pytest -o 'python_files=*_a.py *_b.py'", "ab"),
        ("echo '[pytest]' > pytest.ini; echo 'python_files = *_u.py' >> pytest.ini; pytest tests", "u"),
        ("echo 'python_files = *_u.py' > notes; pytest tests", "abu"),
        ("python -m unittest discover -s tests/e2e -p '*_b.py'", "b"),
        ("python -m unittest -v tests.ut.test_u.TestIt", "u"),
        ("pytest tests/e2e/test_*.py", "a"),
        ("cd tests/e2e && pytest deep", "b"),
        (
            """
            (cd tests/ut; pytest)
            pushd tests/e2e; popd; pytest tests/e2e/deep
            """,
            "bu",
        ),
        (
            """
            DIR=tests/e2e
            pytest "${DIR}/deep" ${OTHER:-tests/ut}
            """,
            "bu",
        ),
        ("for name in ut e2e/deep; do pytest tests/$name; done", "bu"),
        (
            """
            files=(
              tests/ut
              "tests/e2e/test_a.py"
            )
            pytest "${files[@]}"
            """,
            "au",
        ),
        ("for file in $(find tests/e2e -name 'test_*.py'); do pytest $file; done", "ab"),
        ("out=`pytest tests/ut 2>&1 | tee log`", "u"),
        (
            """
            cat <<EOF > notes
            pytest tests/e2e
            EOF
            pytest tests/ut
            """,
            "u",
        ),
        ('docker run image bash -c "cd /workspace/project && pytest tests/ut"', "u"),
        ("pytest $GITHUB_WORKSPACE/tests/ut", "u"),
        (
            """
            inside() { cd tests; }
            function run {
              { pytest $1; }
            }
            run tests/ut; inside; run e2e/deep
            """,
            "bu",
        ),
        (
            """
            again()
            {
              again; again
            }
            again; last() { pytest tests/ut; }; trap last EXIT
            """,
            "u",
        ),
        ("if [ $A ]; then cd tests/ut; pytest; else cd tests/e2e; pytest deep; fi", "bu"),
        ("if [ $A ]; then cd tests; fi; python tools/run.py; pytest tests/ut", "u"),
        ("git clone $URL copy && cd copy && pytest tests/ut tests/ut/test_new.py", "u"),
        (
            """
            echo ${{ format('{0}', inputs.a) }}
            pytest tests/ut
            """,
            "u",
        ),
        (
            """
            case $A in
              a) cd tests/ut; pytest;;
              b) pytest tests/e2e/deep;;
            esac
            """,
            "bu",
        ),
        ("pytest $(./pick-tests)", "abu"),
    ],
)
def test_commands(repo, script, letters):
    assert reached(repo, {WORKFLOW: workflow(textwrap.dedent(script))}) == letters


@pytest.mark.parametrize(
    ("script", "letters"),
    [
        ("nox", "u"),
        ("nox -s lint", ""),
        ("nox -s e2e", "a"),
        ("pipx run nox --session=e2e-slow unit", "bu"),
        ("nox -s e2e-${{ inputs.lane }}", "ab"),
        ("cardlane run --out out", "a"),
        ("cardlane run slow --backend virtual -- -x", "b"),
        ("cardlane run --suite hccl", ""),
        ("cardlane run slow --suite=hccl", ""),
        ("cardlane run --help", ""),
        ("cardlane run --coverage slow", "b"),
        ("cardlane run --out slow", "a"),
        ("cardlane run --tests-from changed", "ab"),
        ("cardlane plan slow --cards 2", ""),
        ("nox -s e2e-slow -- --coverage quick", "b"),
        ("nox -s e2e-slow unit -- --suite hccl", "u"),
        ("nox -s e2e -- --tests-from changed", "ab"),
        ("nox -s e2e -- -- --suite hccl", "a"),
        ("cardlane unit tests/ut", "u"),
        ("cardlane exec --cards 2 -- pytest tests/e2e/deep", "b"),
        ("pytest tests/ut", "u"),
    ],
)
def test_a_lane_counts_where_a_workflow_runs_it(repo, script, letters):
    repo.lane("quick", paths=["tests/e2e"])
    repo.lane("slow", paths=["tests/e2e/deep"], default=False)
    assert reached(repo, {WORKFLOW: workflow(textwrap.dedent(script))}) == letters


PLANNED_MATRIX = """
    on: pull_request
    jobs:
      e2e:
        needs: plan
        strategy:
          matrix: MATRIX
        env:
          LANE: ${{ matrix.lane }}
        steps:
          - run: cardlane run "$LANE" --shard "${{ matrix.shard }}"
      plan:
        outputs:
          rows: ${{ steps.planning.outputs.rows }}
          other: ${{ steps.other.outputs.rows }}
        steps:
          - id: planning
            run: |
              echo "rows=$(PLAN)" >> "$GITHUB_OUTPUT"
          - id: other
            run: ./choose
"""
ROWS = "${{ fromJSON(needs.plan.outputs.rows) }}"


@pytest.mark.parametrize(
    ("plan", "matrix", "letters"),
    [
        ("cardlane plan --format github --shards 2", ROWS, "a"),
        ("cardlane plan --format github slow", ROWS, "b"),
        ("cardlane plan quick slow --format=github", ROWS, "ab"),
        ("cardlane plan --format github $LANES", ROWS, "ab"),
        ("cardlane plan --format github --tests-from changed", ROWS, "ab"),
        ("cardlane plan --format github | jq -c .include", f'{{include: "{ROWS}"}}', "a"),
        ("cardlane plan --format github | jq -c '[.include[].lane]'", f'{{lane: "{ROWS}"}}', "a"),
        ("cardlane plan --format github | add-row --lane slow", ROWS, "ab"),
        ("cardlane plan --format github -- -k broadcast", ROWS, "a"),
        ("sh plan.sh", ROWS, "a"),
        ("cardlane plan --format github", "${{ fromJSON(needs.plan.outputs.other) }}", "ab"),
        ("./choose", ROWS, "ab"),
    ],
)
def test_a_matrix_from_plan_has_only_the_planned_lanes(repo, plan, matrix, letters):
    repo.lane("quick", paths=["tests/e2e"])
    repo.lane("slow", paths=[FILES["b"]], default=False)
    text = PLANNED_MATRIX.replace("PLAN", plan).replace("MATRIX", matrix)
    assert reached(repo, {WORKFLOW: text, "plan.sh": "cardlane plan --format github"}) == letters


def test_the_first_example_workflow_runs_only_default_lanes(repo):
    repo.lane("quick", paths=["tests/e2e", "tests/ut"])
    repo.lane("slow", paths=[FILES["b"]], default=False)
    [finding] = found(
        repo, "never-run", {WORKFLOW: (REPOSITORY / "tests/support/first_example_workflow.yml").read_text()}
    )
    assert finding.path == FILES["b"]
    assert "runs its lane slow" in finding.message


@pytest.mark.parametrize("engine", ["docker", "kubernetes"])
@pytest.mark.parametrize(
    ("old", "new", "letters"),
    [
        ("", "", "au"),
        (" --unit ", " ", "a"),
        (" --unit ", " slow --unit ", "bu"),
        (" --unit ", " --tests-from selected --allow-stale ", "abu"),
        ('--coverage-from "$RUNNER_TEMP/runs"', "--trust-virtual --coverage-from runs/old runs/new", "au"),
        ("cardlane run --row", "echo", "u"),
        ("cardlane unit --row", "echo", "a"),
        ("ROW: ${{ matrix.row }}", "ROW: ${{ vars.ROW }}", "abu"),
    ],
)
def test_a_row_runs_what_its_plan_chose(repo, engine, old, new, letters):
    repo.lane("quick", paths=["tests/e2e"])
    repo.lane("slow", paths=[FILES["b"]], default=False)
    example = (REPOSITORY / f"docs/examples/{engine}.yml").read_text()
    assert old in example
    assert reached(repo, {WORKFLOW: example.replace(old, new)}) == letters


def test_without_workflows_lanes_and_unit_tests_count(repo):
    repo.lane(paths=[FILES["a"]])
    repo.configure("unit", paths=["tests/ut"])
    assert reached(repo, {}) == "au"


def test_the_first_example_workflow_runs_every_lane(repo):
    repo.lane(paths=["tests"])
    assert reached(repo, {WORKFLOW: (REPOSITORY / "tests/support/first_example_workflow.yml").read_text()}) == "abu"


def test_reusable_workflows_matrices_and_actions(repo):
    caller = """
        on: pull_request
        jobs:
          call:
            strategy:
              matrix:
                case:
                  - tests: test_a.py
                  - tests: test_gone.py  # <- tests/e2e/test_gone.py
                  - tests: test_excluded.py
                exclude: [{case: {tests: test_excluded.py}}]
            uses: ./.github/workflows/called.yml
            with:
              tests: ${{ matrix.case.tests }}
          lost:
            uses: ./.github/workflows/lost.yml  # <- lost.yml
          off:
            if: false
            steps:
              - run: pytest tests/ut
          action:
            strategy:
              matrix:
                folder: ${{ fromJSON('["deep"]') }}
            steps:
              - uses: ./.github/actions/test
                with:
                  folder: ${{ matrix.folder }}
    """
    called = """
        on:
          workflow_call:
            inputs:
              tests: {type: string}
        defaults:
          run: &settings
            working-directory: tests/e2e
        jobs:
          test:
            steps:
              - <<: *settings
                run: pytest ${{ inputs.tests }}
    """
    action = """
        runs:
          steps:
            - run: pytest tests/e2e/${{ inputs.folder || 'none' }}
    """
    files = {WORKFLOW: caller, ".github/workflows/called.yml": called, ".github/actions/test/action.yml": action}
    assert_marked(repo, "missing-target", files)
    assert subjects(repo, "never-run") == ["test_u.py"]

    # A check of only the called workflow still gets the inputs of its callers.
    repo.write(".github/workflows/called.yml", called.replace("tests }}", "tests }} ${{ inputs.tests }}x"))
    in_called = [finding for finding in found(repo, "missing-target") if finding.path.endswith("called.yml")]
    assert in_called
    assert found(repo, "missing-target", paths=[".github/workflows/called.yml"]) == in_called


@pytest.mark.parametrize(
    ("script", "name", "text"),
    [
        ("bash tools/run.sh ut", "tools/run.sh", 'pytest "tests/$1"'),
        (
            "make test",
            "Makefile",
            """
            test:
            \tpytest tests/ut
            """,
        ),
        (
            "python tools/run.py",
            "tools/run.py",
            """
            pytest.main(["tests/ut/test_u.py"])
            # "tests/e2e/test_a.py"
            """,
        ),
        ("python tests/run.py", "tests/run.py", 'unittest.TestLoader().discover("tests/ut")'),
        (
            "python tools/run.py",
            "tools/run.py",
            """
            for file in glob.glob("tests/ut/**/test_*.py"):
                subprocess.run([sys.executable, file])
            """,
        ),
        ("python count.py; pytest tests/ut", "count.py", 'print(glob.glob("tests/**/test_*.py"))'),
        ("pytest -c ci.ini tests", "ci.ini", "[pytest]\npython_files = 'none.py'\n  *_u.py"),
        ("pytest -c ci.ini tests/ut", "ci.ini", "python_files = no section"),
        ("python lint.py; pytest tests/ut", "lint.py", 'LANGUAGES = ["go", "pytest", "lua"]'),
        ("pytest @list.txt", "list.txt", "tests/ut/test_u.py"),
        ("xargs pytest < list.txt", "list.txt", "tests/ut -k quick"),
        ("nox -s own", "noxfile.py", 'def own(session): session.run("pytest", "-q", "tests/ut")'),
        (
            "pytest $(cat list.txt)",
            "list.txt",
            """
            tests/ut/test_u.py
            # tests/e2e/test_a.py
            """,
        ),
        ("run --config list.json", "list.json", '{"tests/e2e/test_a.py": 12, "suite": ["tests/ut"]}'),
        (
            "run --config list.yml",
            "list.yml",
            """
            - tests: [tests/ut, tests/e2e/deep]
              skip_tests: [tests/e2e/deep/test_b.py]
              source_dependencies: [tests/e2e]
            - name: tests/e2e/test_a.py
              is_skipped: true
            """,
        ),
        (
            """
            echo "DIR=tests/ut" >> $GITHUB_ENV
            pytest $DIR
            """,
            "unused",
            "",
        ),
    ],
)
def test_scripts_and_lists(repo, script, name, text):
    assert reached(repo, {WORKFLOW: workflow(textwrap.dedent(script)), name: text}) == "u"


def test_a_declared_list(repo):
    repo.configure("check", lists=["ci/nightly"])
    test_list = """
        tests/e2e/test_a.py
        tests/gone.py  # <- gone.py
    """
    assert_marked(repo, "missing-target", {WORKFLOW: workflow("pytest tests/ut"), "ci/nightly": test_list})
    assert subjects(repo, "never-run") == ["test_b.py"]
    assert subjects(repo, "missing-target", paths=["ci/nightly"]) == ["tests/gone.py"]


def test_one_test_left_out_of_a_file_that_is_listed_by_node_ids(repo):
    sample = """
        class TestIt:
            def test_listed(self): pass
            def test_forgotten(self): pass  # <- TestIt::test_forgotten
        def test_case(size): pass
        def test_case_too(): pass  # <- no workflow, script or test list reaches it
    """
    script = """
        pytest tests/ut tests/e2e/deep tests/e2e/test_a.py::TestIt::test_listed
        pytest 'tests/e2e/test_a.py::test_case[2]'
    """
    assert_marked(repo, "never-run", {WORKFLOW: workflow(textwrap.dedent(script)), FILES["a"]: sample})


def test_a_test_that_another_starts_is_run(repo):
    starter = """
        import subprocess
        def test_one(): subprocess.run(["pytest", "tests/e2e/deep"])
    """
    assert reached(repo, {WORKFLOW: workflow("pytest tests/ut"), FILES["u"]: starter}) == "bu"


def test_another_repositorys_tests_arent_ours(repo):
    text = """
        jobs:
          test:
            steps:
              - uses: actions/checkout@v5
              - uses: actions/checkout@v5
                with: {repository: other/engine, path: engine}
              - run: pytest tests/e2e tests/test_theirs.py
                working-directory: engine
              - run: pytest tests/ut; run theirs.yml
    """
    assert reached(repo, {WORKFLOW: text, "theirs.yml": "[tests/x/test_x.py, tests/x/test_y.py]"}) == "u"


def test_an_export_to_an_empty_file_name(repo):
    script = "GITHUB_ENV=; echo A=1 >> $GITHUB_ENV; pytest tests/ut"
    assert reached(repo, {WORKFLOW: workflow(script)}) == "u"
