"""The paths and node ids that CI names, as `missing-target` sees them."""

import textwrap

import pytest

from support.checking import WORKFLOW, assert_marked, found, subjects, workflow


@pytest.fixture(autouse=True)
def _three_tests(repo):
    for path in ("tests/e2e/test_a.py", "tests/e2e/deep/test_b.py", "tests/ut/test_u.py"):
        repo.write(path, "def test_one(): pass")


def test_targets_that_dont_exist(repo):
    script = r"""
        pytest tests/e2e/test_b.py  # <- perhaps to tests/e2e/deep/test_b.py
        pytest tests/e2e/test_a.py::test_once  # <- perhaps to test_one
        pytest tests/e2e/test_a.py::test_one[1] tests/e2e/test_heir.py::TestHeir::test_inherited
        pytest tests/ut \
          --ignore tests/ut/old  # <- tests/ut/old
        python tools/gone.py  # <- tools/gone.py
        curl -o get.sh $URL; bash get.sh
        bash build/generated.sh; source /usr/local/Ascend/set_env.sh
        git clone https://example.invalid/other.git && pytest other/tests/test_x.py
        ./tools/run.sh
        cd /image/project; pytest tests/e2e/old/test_c.py  # <- tests/e2e/old/test_c.py
        cd /image/engine; pytest tests/theirs/test_d.py
    """
    called_script = """
        set -e
        pytest tests/gone  # <- tests/gone
    """
    inheriting_test = """
        from base import Base
        class TestHeir(Base): pass
    """
    files = {
        WORKFLOW: workflow(textwrap.dedent(script)),
        ".gitignore": "build/",
        "tools/run.sh": called_script,
        "tests/e2e/test_heir.py": inheriting_test,
    }
    assert_marked(repo, "missing-target", files)
    assert subjects(repo, "missing-target", paths=["tests/e2e/test_a.py"]) == ["tests/e2e/test_a.py::test_once"]


def test_files_among_the_tests_that_any_command_or_input_is_given(repo):
    text = """
        env:
          OUTPUT: tests/e2e/summary.yaml
          COPY: tests/e2e/copy.yaml
        jobs:
          test:
            strategy:
              matrix:
                include:
                  - config: tests/e2e/configs/big.yaml  # <- big.yaml
            steps:
              - run: |
                  kubectl apply -f tests/e2e/pod.yaml  # <- pod.yaml
                  install -D tests/e2e/run.sh /opt/run.sh  # <- run.sh
                  render --outfile tests/e2e/made.yaml && kubectl apply -f tests/e2e/made.yaml
                  cp /opt/a.yaml $COPY; cat tests/e2e/result.json; rm -f tests/e2e/old.py
                  if [ -f tests/e2e/extra.sh ]; then cat tests/e2e/extra.sh; fi
    """
    assert_marked(repo, "missing-target", {WORKFLOW: text})


def test_a_path_that_no_job_needs_is_at_most_a_warning(repo):
    test_list = """
        tests: [tests/ut, tests/e2e, tests/ut/test_run.py]
        source_dependencies: [tests/watched.py]
        times: {tests/ut/test_timed.py: 20}
    """
    files = {WORKFLOW: workflow("run list.yml; pytest tests --ignore tests/ignored"), "list.yml": test_list}
    severities = {finding.message.split("`")[1]: finding.severity for finding in found(repo, "missing-target", files)}
    assert severities == {"tests/ut/test_run.py": "error", "tests/watched.py": "warning", "tests/ignored": "warning"}


def test_a_lanes_missing_path_is_a_finding(repo):
    repo.lane(paths=["tests/e2e", "tests/gone", "tests/ut/test_u.py::test_two"], exclusive=["**/test_gone.py"])
    findings = found(repo, "missing-target")
    assert [(finding.path, finding.line) for finding in findings] == [("pyproject.toml", line) for line in (3, 3, 4)]
