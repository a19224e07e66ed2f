"""A record that doesn't show all that a job ran leaves no job out."""

import json
import sys
import textwrap

import pytest

from cardlane.paths import module_command
from support.recorded import RecordedProject
from support.workspace import finish

HEAD = "import os, signal, subprocess, sys, multiprocessing, pytest\nimport product\n\ndef test_it():\n"
PRODUCT = """
    def used():
        return 1

    def unused():
        return 2
"""
# By the name of a job: its test, and the reason that it gets.
FLAWED = {
    "failed": ("assert False", "it didn't pass"),
    "skipped": ("pytest.skip()", "all of its tests were skipped"),
    "killed": (
        "subprocess.run([sys.executable, '-c', 'import os, product; os.kill(os.getpid(), 9)'])",
        "was killed",
    ),
    "killed_fork": ("os.wait() if os.fork() else os.kill(os.getpid(), 9)", "was killed"),
    "isolated": ("subprocess.run([sys.executable, '-I', '-c', 'pass'])", "turns coverage off"),
    "own_path": ("subprocess.run([sys.executable, '-c', ''], env={**os.environ, 'PYTHONPATH': '.'})", "coverage off"),
    "shell": ("os.system('PYTHONPATH=. python -c pass')", "turns coverage off"),
    "tracer": ("sys.settrace(None)", "replaced the trace function"),
    "own_coverage": (
        "import coverage; it = coverage.Coverage(None); it.start(); it.stop()",
        "measured coverage itself",
    ),
}
# A worker of a pool may get SIGTERM just as it saves its data on the way out.
ENDS_WHILE_SAVING = """
    import signal
    from coverage.sqlitedb import SqliteDb
    import product

    product.used()
    write = SqliteDb.executemany_void

    def write_and_get_signal(*arguments):
        SqliteDb.executemany_void = write
        write(*arguments)
        signal.raise_signal(signal.SIGTERM)

    SqliteDb.executemany_void = write_and_get_signal
"""
# These start processes in ways that coverage follows.
COMPLETE = {
    "spawn": "pool = multiprocessing.get_context('spawn').Pool(1); pool.apply(product.used); pool.terminate()",
    "sigterm": "assert subprocess.run([sys.executable, 'ends_while_saving.py']).returncode == -signal.SIGTERM",
    "exec": "os.wait() if os.fork() else (product.used(), os.execlp('true', 'true'))",
    "helper": "product.used(); subprocess.run([sys.executable, '-c', 'import os; os.kill(os.getpid(), 9)'])",
}


@pytest.fixture
def project(tmp_path):
    project = RecordedProject(tmp_path)
    project.write("product.py", PRODUCT)
    return project


def add_tests(project, bodies):
    for name, body in bodies.items():
        project.write(f"tests/test_{name}.py", HEAD + textwrap.indent(body, "    "))


def test_a_job_runs_if_its_record_has_a_flaw(project):
    add_tests(project, COMPLETE | {name: body for name, (body, _) in FLAWED.items()})
    project.write("ends_while_saving.py", ENDS_WHILE_SAVING)
    project.write(
        "settings.ini", "[run]\nconcurrency = thread,multiprocessing\nbranch = True\ndata_file = /nowhere/a\n"
    )
    project.write("pyproject.toml", '[tool.cardlane]\ncoverage-config = "settings.ini"\n')
    project.lane(cards=1)
    project.commit()
    project.record(status=1)

    project.replace("product.py", "return 2", "return 3")
    reasons = project.reasons()
    assert set(reasons) == set(FLAWED), reasons
    for name, (_, reason) in FLAWED.items():
        assert reason in reasons[name]
    project.replace("product.py", "return 1", "return 0")
    assert set(project.reasons()) == {*FLAWED, *COMPLETE}


def test_a_file_that_the_settings_leave_out_and_an_installed_copy_count_as_run(project):
    add_tests(project, {"omitted": "pass", "copy": "import pkg.part"})
    for folder in (".", "../site"):
        project.write(f"{folder}/pkg/__init__.py", "")
        project.write(f"{folder}/pkg/part.py", PRODUCT)
    project.write("tests/conftest.py", f"import sys; sys.path.insert(0, {str(project.root.parent / 'site')!r})")
    project.write(".coveragerc", "[run]\nomit = product.py\n")
    project.lane(cards=1)
    start = project.commit()
    project.record()

    project.replace("product.py", "return 2", "return 3")
    assert "coverage didn't measure" in project.reasons()["omitted"]
    project.undo(start)
    project.replace("pkg/part.py", "return 2", "return 3")
    assert set(project.reasons()) == {"copy"}


def test_a_record_of_edited_files_holds_for_those_edits_only(project):
    add_tests(project, {"a": "product.used()"})
    project.lane(cards=1)
    start = project.commit()
    project.replace("product.py", "return 2", "return 3")
    project.write("scratch.txt", "")
    project.record()
    assert project.reasons() == {}

    (project.root / "scratch.txt").unlink()
    assert project.reasons() == {}
    project.undo(start)
    assert set(project.reasons()) == {"a"}


def test_a_record_of_some_tests_does_not_speak_for_the_others(project):
    project.write("tests/test_a.py", "def test_one(): pass\ndef test_two(): pass\n")
    project.lane(cards=1)
    project.commit()
    project.record("--", "-k", "one")
    assert "only some of its tests ran" in project.reasons()["a"]
    project.record("tests/test_a.py::test_one")
    assert project.reasons() == {"a": "it has no record"}
    assert project.reasons("--", "tests/test_a.py::test_one") == {}


def test_a_record_of_a_commit_that_the_clone_lacks_leaves_nothing_out(project):
    add_tests(project, {"a": "pass"})
    project.lane(cards=1)
    project.commit()
    project.record()
    project.git("commit", "--amend", "--message", "another")
    project.git("reflog", "expire", "--expire=now", "--all")
    project.git("gc", "--quiet", "--prune=now")
    project.plan().expect(0, "Fetch more history")
    assert "which this clone lacks" in project.reasons()["a"]


def test_a_change_to_a_doctest_counts_for_the_job_that_runs_doctests(project):
    project.write("tests/test_a.py", "def test_a(): pass")
    project.write("tests/helpers.py", '"""\n>>> 1\n1\n"""')
    project.lane(cards=1, args=["--doctest-modules"])
    project.commit()
    project.record()
    assert project.reasons() == {}
    project.replace("tests/helpers.py", ">>> 1", ">>> 2")
    assert "doctests" in project.reasons()["a"]


def test_a_script_under_a_command_has_a_record_too(project):
    project.write("run_it.py", "import product\nproduct.used()\n")
    project.lane(cards=1, paths=["run_it.py"], command=["python", "{file}"])
    project.commit()
    project.record()
    project.replace("product.py", "return 2", "return 3")
    assert project.reasons() == {}
    project.replace("product.py", "return 1", "return 0")
    assert set(project.reasons()) == {"run_it"}


def test_a_link_that_gets_another_target_runs_its_importers(project):
    add_tests(project, {"a": "import alias"})
    project.write("other.py", "")
    (project.root / "alias.py").symlink_to("product.py")
    project.lane(cards=1)
    project.commit()
    project.record()
    assert project.reasons() == {}
    (project.root / "alias.py").unlink()
    (project.root / "alias.py").symlink_to("other.py")
    assert set(project.reasons()) == {"a"}


def test_a_resumed_run_has_the_records_of_both_tries(project):
    add_tests(project, {"a": "product.used()", "b": "assert os.path.exists('../mended')"})
    project.lane(cards=1)
    project.commit()
    project.record(status=1)
    project.write("../mended", "")
    project.record("--resume", project.record_folder)
    assert project.reasons() == {}
    project.replace("product.py", "return 1", "return 0")
    assert set(project.reasons()) == {"a"}


def test_a_project_in_a_folder_of_its_repository_minds_the_files_outside(project):
    add_tests(project, {"a": "product.used()", "b": "pass"})
    project.lane(cards=1)
    (project.root / ".git").rename(project.root.parent / ".git")
    project.write("../.gitignore", "/bin\n/cache\n/locks\n/home\n")
    project.write("../library.py", "")
    start = project.commit()
    project.record()
    project.replace("product.py", "return 1", "return 0")
    assert set(project.reasons()) == {"a"}
    project.undo(start)
    project.write("../library.py", "A = 1")
    assert "../library.py has changed" in project.reasons()["b"]


def test_what_runs_write_into_the_project_is_no_change(project):
    add_tests(project, {"a": "open('result.txt', 'w').write(str(os.getpid()))"})
    project.lane(cards=1)
    project.commit()
    project.record()
    project.write("result.txt", "another")
    command = f"exec \"$@\" plan --cards=4 --json --since HEAD --coverage-from '{project.record_folder}' > plan.json"
    finish(project.start(command=["sh", "-c", command, "sh", *module_command(sys.executable, "cardlane")])).expect(0)
    assert json.loads(project.read("plan.json"))["jobs"] == []
