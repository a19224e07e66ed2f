"""What the rules make of a lane's `command`, `variants`, `args`, `exclude` and `cwd`."""

import pytest

from support.checking import WORKFLOW, found, subjects, workflow

TWO_TESTS = "def test_one(): pass\ndef test_two(): pass\n"


@pytest.fixture(autouse=True)
def _two_files(repo):
    repo.write("tests/test_a.py", TWO_TESTS)
    repo.write("tests/deep/test_b.py", TWO_TESTS)


@pytest.mark.parametrize(
    ("keys", "never_run"),
    [
        ({"paths": ["tests"], "exclude": ["tests/deep", "tests/test_a.py::test_two"]}, ["test_b.py", "test_two"]),
        ({"paths": ["tests"], "args": ["--ignore=deep"], "cwd": "tests"}, ["test_b.py"]),
        ({"paths": ["tests"], "args": ["-k", "not test_a.py"]}, ["test_a.py"]),
        ({"paths": ["tests"], "args": ["--deselect", "tests/test_a.py::test_one"]}, ["test_one"]),
        ({"paths": ["tests"], "variants": [{"name": "a", "args": ["-k", "test_one"]}, {"name": "b"}]}, []),
        ({"paths": ["tests/deep"], "command": ["torchrun", "{file}"]}, ["test_a.py"]),
        ({"command": ["{python}", "-m", "pytest", "deep"], "cwd": "tests"}, ["test_a.py"]),
        ({"command": ["bash", "tests/run.sh"], "env": {"FOLDER": "deep"}}, ["test_a.py"]),
        ({"paths": ["tests/*.sh"], "command": ["bash", "{file}"], "env": {"FOLDER": "deep"}}, ["test_a.py"]),
    ],
)
def test_what_a_lane_runs(repo, keys, never_run):
    repo.configure("lanes.main", cards=1, **keys)
    files = {WORKFLOW: workflow("cardlane run"), "tests/run.sh": "pytest tests/$FOLDER"}
    assert subjects(repo, "never-run", files) == never_run
    assert subjects(repo, "missing-target") == []


def test_what_a_lane_excludes_is_a_unit_test(repo):
    repo.lane(exclude=["tests/deep"])
    assert subjects(repo, "never-run", {WORKFLOW: workflow("nox -s unit")}) == ["test_a.py"]


@pytest.mark.parametrize(
    ("script", "never_run"),
    [
        ("cardlane run 'night*'", ["test_a.py"]),
        ("cardlane run '*'", []),
        ("cardlane run tests/deep", ["test_a.py"]),
        ("cd tests; cardlane run test_a.py::test_one deep", ["test_two"]),
        ("cardlane run quick tests/deep tests/test_a.py", ["test_b.py"]),
        ("cardlane run quick nightly --variant 'fsdp*'", ["test_a.py"]),
        ("cardlane run --variant=other nightly", ["test_a.py", "test_b.py"]),
        ("cardlane run --variant $NAME nightly quick", []),
        ("nox -s e2e-nightly e2e-quick -- --variant fsdp2", ["test_a.py"]),
    ],
)
def test_calls_with_globs_paths_and_variants(repo, script, never_run):
    repo.lane("quick", paths=["tests/test_a.py"])
    repo.lane("nightly", paths=["tests/deep"], default=False, variants=[{"name": "fsdp2"}])
    assert subjects(repo, "never-run", {WORKFLOW: workflow(script)}) == never_run


def test_missing_paths(repo):
    variants = {"files": ["configs/*.yaml"], "env": {"CONFIG": "{path}"}}
    repo.lane("a", exclude=["tests/old"], variants=variants, args=["--ignore=tests/older", "--out", "made/later"])
    repo.lane("b", cwd="gone")
    repo.configure("lanes.c", cards=1, cwd="tests", command=["torchrun", "--master-port={port}", "train.py"])
    repo.configure("lanes.d", cards=1, cwd="built", command=["bash", "run.sh"], prepare=["make"])
    findings = found(repo, "missing-target", {WORKFLOW: workflow("cardlane run; cardlane run tests/test_gone.py")})
    assert {finding.message.split("`")[1]: finding.severity for finding in findings} == {
        "tests/test_gone.py": "error",
        "configs/*.yaml": "error",
        "gone": "error",
        "tests/train.py": "error",
        "tests/old": "warning",
        "tests/older": "warning",
    }
    assert len(findings) == 6


def test_ports_in_a_command_and_in_the_main_block_of_its_script(repo):
    script = """
        import socket

        def main(port):
            socket.socket().bind(("", port))
        if __name__ == "__main__":
            main(8000)
    """
    repo.configure("lanes.a", cards=1, command=["torchrun", "--master-port=29500", "examples/train.py"])
    repo.configure("lanes.b", cards=1, command=["torchrun", "--master-port={port}", "examples/train.py"])
    assert subjects(repo, "fixed-port", {"examples/train.py": script}) == ["29500", "8000"]


def test_the_file_of_a_variant(repo):
    server = "server_cmd: ASCEND_RT_VISIBLE_DEVICES=0 vllm serve m --port 8000"
    variants = {"files": "configs/*.yaml", "env": {"CONFIG": "{path}"}}
    repo.lane(variants=variants, exclusive=["configs/alone.yaml"])
    repo.lane("whole-host", cards=16, env={"CONFIG": "large.yaml"})
    unused = ["tests/other.yaml", "tests/far/away/other.yaml"]
    files = dict.fromkeys(["configs/shared.yaml", "configs/alone.yaml", "tests/large.yaml", *unused], server)
    for rule in ("fixed-port", "fixed-devices"):
        severities = {finding.path: finding.severity for finding in found(repo, rule, files)}
        assert severities == {"configs/shared.yaml": "error", "tests/other.yaml": "warning"}


def test_a_relative_path_counts_from_cwd(repo):
    sample = """
        def test_it():
            open("data/there.txt"), open("data/gone.txt")
    """
    repo.lane(cwd="tests")
    files = {"tests/test_a.py": sample, "tests/data/there.txt": "", "data/gone.txt": ""}
    assert subjects(repo, "missing-file", files) == ["tests/data/gone.txt"]
