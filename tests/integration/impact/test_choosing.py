"""What `--since` chooses after each kind of change, going by one real record."""

import json
import shutil
import subprocess
import sys

import pytest

from support.recorded import RecordedProject

FILES = {
    "pkg/__init__.py": "",
    "pkg/limits.py": """
        LOW = 1
        HIGH = 9
        BOUNDS = (LOW, 5)
        UNUSED = 0
        SPARE = 0
        """,
    "pkg/core.py": '''
        from pkg import limits
        from pkg.limits import HIGH as CEILING, SPARE


        def add(a, b):
            """Add two numbers."""
            if a is None:
                return CEILING
            return a + b


        def clamp(number):
            return min(number, CEILING)


        def first_bound():
            return limits.BOUNDS[0]


        def in_child():
            return 7


        def only_compiled():
            return 3


        def never():
            return 0


        class Box:
            size = 2

            def grow(self, step):
                return self.size + step
        ''',
    "pkg/kernels.py": """
        import pkg.core


        def jit(function):
            return lambda: 5


        @jit
        def kernel():
            return 5
        """,
    "pkg/plugins/__init__.py": "",
    "pkg/unused.py": "def helper():\n    return 1\n",
    "pkg/version.py": "NUMBER = 1\n",
    "setup.py": "exec(open('pkg/version.py').read())\n",
    "README.md": "Hello\n",
    "docs/prompt.md": "Say hello\n",
    "configs/a.yaml": "size: 1\n",
    "weights.bin": "1",
    "tests/conftest.py": "import pytest\n",
    "tests/test_add.py": """
        from pkg import core

        def test_add():
            assert core.add(1, 2) == 3
        """,
    "tests/test_clamp.py": """
        from pkg.core import Box, clamp

        def test_clamp():
            assert clamp(20) == 9
            assert Box().grow(1) == 3
        """,
    "tests/test_child.py": """
        import subprocess, sys

        def test_child():
            code = "from pkg import core; print(core.in_child() + core.first_bound(), flush=True); input()"
            child = subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            assert child.stdout.readline() == b"8\\n"
            child.kill()
            assert child.wait() == -9
        """,
    "tests/test_compiler.py": """
        from pkg import core, kernels

        def test_compiler():
            assert 3 in core.only_compiled.__code__.co_consts
            assert kernels.kernel() == 5
        """,
    "tests/other/conftest.py": "",
    "tests/other/test_dynamic.py": """
        import pathlib, pkgutil
        from pkg import limits, plugins

        def test_dynamic():
            assert getattr(limits, "UN" + "USED") == 0
            assert not list(pkgutil.iter_modules(plugins.__path__))
            assert "hello" in pathlib.Path("docs/prompt.md").read_text()
            try:
                import pkg.speedups
            except ImportError:
                return
            assert False
        """,
}
CORE_IMPORTERS = {"add", "clamp", "child", "compiler"}
ALL = {*CORE_IMPORTERS, "dynamic"}

EDITS = [
    ("pkg/core.py", "a + b", "a - b", {"add"}, "it ran pkg/core.py::add"),
    ("pkg/core.py", "return 7", "return 8", {"child"}, "it ran pkg/core.py::in_child"),
    ("pkg/core.py", "return 3", "return 4", {"compiler"}, "it ran pkg/core.py::only_compiled"),
    ("pkg/core.py", "size + step", "size - step", {"clamp"}, "it ran pkg/core.py::Box.grow"),
    ("pkg/core.py", "return 0", "return 1", set(), ""),
    ("pkg/core.py", "Add two numbers.", "Sum.", set(), ""),
    ("pkg/core.py", "def never():", "def newer():\n    pass\ndef never():", set(), ""),
    ("pkg/core.py", "size = 2", "size = 3", CORE_IMPORTERS, "the class Box"),
    ("pkg/core.py", "return 0", "return (", CORE_IMPORTERS, "can't read"),
    ("pkg/core.py", "def never():", "import missing\ndef never():", CORE_IMPORTERS, "its import of missing"),
    ("pkg/core.py", "def never():", "from os import typo\ndef never():", CORE_IMPORTERS, "its import of os.typo"),
    ("pkg/core.py", "def never():", "import json\ndef never():", set(), ""),
    ("pkg/core.py", "def never():", "def min(*a): pass\ndef never():", {"clamp"}, "pkg/core.py::min"),
    ("pkg/core.py", "HIGH as CEILING, SPARE", "HIGH as CEILING, SPARE, typo", CORE_IMPORTERS, "pkg.limits.typo"),
    ("pkg/core.py", "SPARE\n", "SPARE, UNUSED\ndef newest(): return UNUSED\n", set(), ""),
    ("pkg/limits.py", "HIGH = 9", "HIGH = 8", {"clamp", "dynamic"}, "it may use pkg/limits.py::HIGH"),
    ("pkg/limits.py", "LOW = 1", "LOW = 2", {"child", "dynamic"}, "it may use pkg/limits.py::LOW"),
    ("pkg/limits.py", "UNUSED = 0", "UNUSED = 1", {"dynamic"}, "it may use pkg/limits.py::UNUSED"),
    ("pkg/limits.py", "SPARE = 0", "", ALL, "pkg/limits.py::SPARE"),
    ("pkg/limits.py", "SPARE = 0", "SPARE = 1 // 0", ALL, "code that runs at import"),
    ("pkg/kernels.py", "    return 5", "    return 6", {"compiler"}, "pkg/kernels.py"),
    ("pkg/kernels.py", "pkg.core\n", "pkg.core\nfrom pkg.limits import LOW as TOP\ndef f(): return TOP", set(), ""),
    ("pkg/kernels.py", "import pkg.core", "import pkg.limits, pkg.core", {"compiler"}, "its import of pkg.limits"),
    ("pkg/unused.py", "return 1", "return 2", set(), ""),
    ("pkg/version.py", "1", "2", ALL, "the build may run"),
    ("tests/test_add.py", "== 3", "== 4", {"add"}, "its own file tests/test_add.py"),
    ("tests/test_add.py", "== 3", "== 3  # three", set(), ""),
    ("tests/conftest.py", "pytest", "pytest, os", ALL, "its own file tests/conftest.py"),
    ("README.md", "Hello", "Bye", set(), ""),
    ("docs/prompt.md", "hello", "bye", {"dynamic"}, "it reads a file"),
    ("weights.bin", "1", "2", ALL, "no record shows what that affects"),
    ("configs/a.yaml", "1", "2", {"dynamic"}, "its lane watches"),
    ("configs/a.yaml", "1", "1  # one", set(), ""),
    ("pyproject.toml", '"configs"]', '"configs"]\nenv = { A = "1" }', {"dynamic"}, "the key `env`"),
]
NEW_FILES = [
    ("pkg/fresh.py", "", set()),
    ("pkg/speedups.py", "", {"dynamic"}),
    ("pkg/plugins/fresh.py", "", {"dynamic"}),
    ("tests/test_fresh.py", "def test_fresh(): pass", {"fresh"}),
    ("requirements.txt", "torch", ALL),
    ("notes/today.txt", "", set()),
    ("runs/1/events.jsonl", "", set()),
]


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    project = RecordedProject(tmp_path_factory.mktemp("recorded"))
    project.env["PYTHONPATH"] = str(project.root)
    project.lane(cards=1)
    project.lane("other", cards=1, paths=["tests/other"], watch=["configs"])
    project.configure("changes", ignore=["notes"])
    project.recorded_commit = project.commit(files=FILES)
    project.record()
    return project


@pytest.fixture
def project(recorded):
    yield recorded
    recorded.undo(recorded.recorded_commit)


@pytest.mark.parametrize(("name", "old", "new", "chosen", "reason"), EDITS)
def test_an_edit_chooses_the_jobs_that_it_can_affect(project, name, old, new, chosen, reason):
    project.replace(name, old, new)
    reasons = project.reasons()
    assert set(reasons) == chosen, reasons
    assert all(reason in text for text in reasons.values()), reasons


@pytest.mark.parametrize(("name", "text", "chosen"), NEW_FILES)
def test_a_new_file_chooses_the_jobs_that_it_can_affect(project, name, text, chosen):
    project.write(name, text)
    assert set(project.reasons()) == chosen


@pytest.mark.parametrize(
    ("name", "chosen"),
    [("pkg/kernels.py", {"compiler"}), ("pkg/unused.py", set()), ("tests/other/conftest.py", {"dynamic"})],
)
def test_a_deleted_file_chooses_the_jobs_that_loaded_it(project, name, chosen):
    (project.root / name).unlink()
    assert set(project.reasons()) == chosen


def test_a_job_that_is_left_out_still_passes_under_plain_pytest(project):
    """All edits that leave a job out are made at once, as far as they touch different text."""
    for job in sorted(ALL):
        for name, old, new, chosen, _ in EDITS:
            if job not in chosen and project.read(name).count(old) == 1:
                project.replace(name, old, new)
        assert job not in project.reasons()
        command = [sys.executable, "-B", "-m", "pytest", next(project.root.glob(f"tests/**/test_{job}.py"))]
        for cache in list(project.root.rglob("__pycache__")):
            shutil.rmtree(cache)
        done = subprocess.run(command, cwd=project.root, env=project.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout
        project.undo(project.recorded_commit)


def test_changes_between_the_record_and_the_revision_count_too(project):
    project.replace("pkg/core.py", "a + b", "b + a")
    project.commit()
    project.replace("pkg/core.py", "return 7", "return 3 + 4")
    project.commit()
    assert set(project.reasons(since="HEAD^")) == {"add", "child"}


def test_a_branch_that_takes_a_change_back_runs_its_jobs(project):
    project.replace("pkg/core.py", "a + b", "b + a")
    project.commit()
    project.replace("pkg/core.py", "b + a", "a + b")
    assert set(project.reasons()) == {"add"}


def test_other_arguments_for_pytest_need_another_record(project):
    assert project.reasons("--", "-vx", "--tb", "short", "-k", "add") == {}
    assert set(project.reasons("--", "-W", "error")) == ALL


def test_a_run_counts_what_it_left_out_and_passes_if_that_is_all(project):
    words = ["--since", "HEAD", "--coverage-from", project.record_folder]
    nothing = project.run(*words).expect(0)
    assert "5 " in nothing.last_line
    assert "passed" not in nothing.last_line
    project.replace("pkg/core.py", "a + b", "b + a")
    one = project.run(*words).expect(0, "it ran pkg/core.py::add")
    assert "1 passed" in one.last_line
    assert "4 " in one.last_line


@pytest.mark.parametrize(
    ("content", "warning"),
    [(b"{", "is damaged"), (b"[]", "is damaged"), (b"\xff", "is not UTF-8"), (b'{"version": 2}', "newer cardlane")],
)
def test_a_record_that_cannot_be_read_counts_as_none(project, content, warning):
    file = project.record_folder / "coverage/tests.test_add@main.record.json"
    kept = file.read_bytes()
    file.write_bytes(content)
    try:
        project.plan().expect(0, warning)
        assert project.reasons() == {"add": "it has no record"}
    finally:
        file.write_bytes(kept)


def test_a_record_from_the_virtual_backend_chooses_for_real_cards_only_on_request(project, tmp_path):
    for file in project.record_folder.glob("coverage/*.json"):
        project.write(
            tmp_path / "coverage" / file.name, json.dumps(json.loads(file.read_text()) | {"backend": "virtual"})
        )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(project, "record_folder", tmp_path)
        project.plan().expect(0, "--trust-virtual")
        assert set(project.reasons()) == ALL
        assert project.reasons("--trust-virtual") == project.reasons("--backend=virtual") == {}


def test_an_unknown_revision_is_an_error(project):
    project.plan(since="nowhere").expect(2, "git knows no commit 'nowhere'")


def test_a_test_that_the_record_lacks_is_never_unaffected(project):
    assert project.reasons("--", "tests/test_add.py::test_add") == {}
    assert "has no test" in project.plan("--", "tests/test_add.py::test_typo").expect(0).stdout


def test_a_lane_is_not_taken_for_a_folder(project):
    project.cardlane("plan", "--cards=4", "--since=HEAD", "--coverage-from", "a", "main").expect(2, "Name lanes before")
