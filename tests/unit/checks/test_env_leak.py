"""`env-leak` depends on which tests share a process."""

import pytest

from support.checking import WORKFLOW, found, workflow

SAMPLE = """\
import os

os.environ["AT_IMPORT"] = "1"
def test_first():
    os.environ["IN_FIRST"] = "1"
def test_last():
    os.environ["IN_LAST"] = "1"
"""
SHARED = {"AT_IMPORT": "error", "IN_FIRST": "error", "IN_LAST": "error"}
UNKNOWN = dict.fromkeys(SHARED, "warning")
ALONE = {"IN_FIRST": "warning"}


def severities(repo, files):
    findings = found(repo, "env-leak", {"tests/test_a.py": SAMPLE, "tests/test_b.py": "", **files})
    assert found(repo, "env-leak", paths=["tests/test_a.py"]) == findings
    return {finding.message.split("`")[1]: finding.severity for finding in findings}


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("pytest tests", SHARED),
        ("pytest tests/test_a.py tests/test_b.py", SHARED),
        ("pytest tests/test_a.py; pytest tests", SHARED),
        ("python -m unittest discover", SHARED),
        ("pytest tests/test_a.py; pytest tests --ignore tests/test_a.py", ALONE),
        ("torchrun tests/test_a.py", ALONE),
        ("run timed.yml", ALONE),
        ("run beside.yml", ALONE),
        ("run plain.yml", UNKNOWN),
        ("for file in tests/test_a.py tests/test_b.py; do pytest $file; done", UNKNOWN),
    ],
)
def test_how_ci_runs_the_file(repo, script, expected):
    files = {
        WORKFLOW: workflow(script),
        "plain.yml": "tests: [tests/test_a.py]",
        "timed.yml": "{tests: [tests/], times: {tests/test_a.py: 20}}",
        "beside.yml": "[{name: tests/test_a.py, estimated_time: 20}]",
    }
    assert severities(repo, files) == expected


def test_a_lanes_file_has_its_own_process(repo):
    repo.lane()
    assert severities(repo, {}) == ALONE


def test_a_lanes_command_may_run_all_files_in_one_process(repo):
    repo.configure("lanes.all", cards=1, command=["pytest", "tests"])
    assert severities(repo, {}) == SHARED


@pytest.mark.parametrize(
    ("args", "expected"),
    [([], SHARED), (["--ignore-glob=tests/*"], UNKNOWN), (["-o", "python_files=*_on_cpu.py"], UNKNOWN)],
)
def test_the_unit_session_shares_a_process_among_the_files_that_it_takes(repo, args, expected):
    repo.configure("unit", paths=["tests"], args=args)
    assert severities(repo, {WORKFLOW: workflow("true")}) == expected


def test_a_value_that_each_variant_gives_anyway(repo):
    variants = [{"name": "a", "env": {"IN_FIRST": "1"}}]
    repo.lane(variants=variants)
    assert severities(repo, {}) == {}
    repo.lane("other", variants=[{"name": "b", "env": {"IN_FIRST": "2"}}])
    assert severities(repo, {}) == ALONE


def test_a_script_chooses_its_functions(repo):
    script = SAMPLE + "if __name__ == '__main__':\n    test_first()\n"
    assert severities(repo, {WORKFLOW: workflow("true"), "tests/test_a.py": script}) == {}


def test_what_isnt_worth_a_finding(repo):
    sample = """
        import os, torch

        os.environ["PYTHONHASHSEED"] = os.environ["NCCL_DEBUG"] = os.environ["https_proxy"] = "0"
        def test_loop(rank):
            os.environ["IN_A_RANK"] = "1"
        def test_many():
            os.environ.update(ONE="1", TWO="2")
        def test_again():
            os.environ["ONE"] = "2"
        if __name__ == "__main__":
            torch.multiprocessing.spawn(test_loop)
    """
    assert len(found(repo, "env-leak", {"tests/test_a.py": sample})) == 1


def test_device_ids_get_a_cure_that_the_config_accepts(repo):
    sample = SAMPLE.replace("AT_IMPORT", "ASCEND_RT_VISIBLE_DEVICES")
    assert "Remove the line" in found(repo, "env-leak", {"tests/test_a.py": sample})[0].message
