"""Make up small projects, and calls of pytest for them. The same seed gives the same project."""

import json
import random
import shlex
import textwrap
from dataclasses import dataclass, field

HEADER = """
import os, pathlib, sys, unittest
from unittest import mock
import pytest

def is_first_call(name):
    mark = pathlib.Path(os.environ["SAMPLE_STATE"], pathlib.Path(__file__).stem + name)
    return not mark.exists() and not mark.touch()

def crash():
    # Plain pytest wouldn't survive a crash, so it gets an error in its place.
    if os.environ.get("SAMPLE_IS_PLAIN"):
        pytest.fail("a crash")
    os._exit(0)

@pytest.fixture
def bad_setup(): raise OSError("in setup")

@pytest.fixture(scope="module")
def bad_shared_setup(): raise OSError("in a shared setup")

@pytest.fixture
def bad_teardown():
    yield
    raise OSError("in teardown")

@pytest.fixture
def skipping(): pytest.skip("from a fixture")

@pytest.fixture(scope="module")
def patched():
    with mock.patch("builtins.open", mock.mock_open()), mock.patch("json.dumps"), mock.patch("os.path.getsize"):
        yield
"""
# NAME stands for a name that the project's filters may pick.
TESTS = {
    "passes": "def NAME(): pass",
    "fails": "def NAME(): assert 1 == 2",
    "exits": "def NAME(): sys.exit(0)",
    "skips": "def NAME(): pytest.skip('not today')",
    "marked skip": "@pytest.mark.skipif(True, reason='never')\ndef NAME(): assert False",
    "xfails": "@pytest.mark.xfail\ndef NAME(): assert False",
    "xpasses": "@pytest.mark.xfail\ndef NAME(): pass",
    "xpasses strictly": "@pytest.mark.xfail(strict=True)\ndef NAME(): pass",
    "bad setup": "def NAME(bad_setup): pass",
    "bad shared setup": "def NAME(bad_shared_setup): pass",
    "bad teardown": "def NAME(bad_teardown): pass",
    "fails with bad teardown": "def NAME(bad_teardown): assert False",
    "skipped by a fixture": "def NAME(skipping): pass",
    "no such fixture": "def NAME(nothing): pass",
    "patches": "def NAME(patched): pass",
    "changes folder": "def NAME(tmp_path): os.chdir(tmp_path)",
    "captures": "def NAME(capsys): print('x'); assert capsys.readouterr().out == 'x\\n'",
    "reads rootdir": "def NAME(pytestconfig): assert (pytestconfig.rootpath / 'tests').is_dir()",
    "marked slow": "@pytest.mark.slow\ndef NAME(): assert False",
    "odd ids": "@pytest.mark.parametrize('x', ['a::b', 'c] [d', '卡', '', 'e/f.py'])\ndef NAME(x): assert x != '卡'",
    "equal ids": "@pytest.mark.parametrize('x', [1, 1, '1'])\ndef NAME(x): assert x == 1",
    "no parameters": "@pytest.mark.parametrize('x', [])\ndef NAME(x): pass",
    "new ids pass": "@pytest.mark.parametrize('x', [f'pid{os.getpid()}'])\ndef NAME(x): pass",
    "new ids fail": "@pytest.mark.parametrize('x', [f'pid{os.getpid()}{n}' for n in 'ab'])\ndef NAME(x): 1/('a' in x)",
    "flaky": "def NAME(): assert not is_first_call('NAME')",
    "crashes": "def NAME(): crash()",
    "crashes once": "def NAME(): is_first_call('NAME') and crash()",
    "class": "class TestOf_NAME:\n    def test_in(self): pass\n    def test_inner(self): assert False",
    "unittest": "class Of_NAME(unittest.TestCase):\n    def test_it(self):\n        with self.subTest(): self.fail()",
    "doctest": "def helper_NAME():\n    '''\n    >>> 1 + 1\n    3\n    '''",
}
# After a failure of these kinds, more than the failed tests may run again.
WIDENING_KINDS = {"bad teardown", "fails with bad teardown", "new ids fail"}
GREEN_KINDS = ["passes", "xfails", "skips", "patches", "changes folder", "captures", "new ids pass", "flaky"]
TEST_NAMES = ["test_a", "test_ab", "test_fast", "test_fast_b", "test_c", "check_d"]
FILES = [
    "tests/test_one.py",
    "tests/test_one_more.py",
    "tests/two_test.py",
    "tests/check_three.py",
    "tests/sub/test_four.py",
    "tests/sub/check_five.py",
    "tests/build/test_six.py",
    "tests/with space/test_seven.py",
]
WHOLE_FILES = ["import nothing_here", "def (", "import pytest\npytest.importorskip('nothing_here')", "DATA = 1"]
OTHER_FILES = {
    "tests/good.case": "pass",
    "tests/cases/bad.case": "fail",
    "tests/test_notes.txt": ">>> 1\n1\n",
    "tests/sub/test_data.txt": "no example",
    "tests/env/conda-meta/history": "",
    "tests/env/test_of_a_package.py": "def test_foreign(): assert False",
}

CONFTESTS = [
    "def pytest_collection_modifyitems(items): items.reverse()",
    "def pytest_collection_modifyitems(items): items[:] = [item for item in items if 'fast' not in item.name]",
    """
    def pytest_collection_modifyitems(items):
        for item in items:
            item._nodeid = item.nodeid.encode().decode('unicode_escape')
    """,
    """
    def pytest_collection_modifyitems(items):
        for item in items:
            if item.nodeid.startswith('tests/') and item.name.endswith('b'):
                item.add_marker(pytest.mark.skip)
    """,
    "collect_ignore = ['test_one_more.py', 'test_four.py']",
    "collect_ignore_glob = ['*two*']",
    "def pytest_sessionfinish(exitstatus): os._exit(int(exitstatus))",
    "@pytest.hookimpl(tryfirst=True)\ndef pytest_sessionfinish(exitstatus): os._exit(int(exitstatus))",
    "def pytest_runtest_setup(item): 'test_c' in item.name and pytest.skip('by a hook')",
    """
    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(item):
        report = yield
        if report.when == 'call' and report.passed and item.name == 'test_ab':
            report.outcome, report.longrepr = 'failed', 'by a hook'
        return report
    """,
    """
    class Case(pytest.Item):
        def runtest(self): assert self.path.read_text() == 'pass'

    class CaseFile(pytest.File):
        def collect(self): yield Case.from_parent(self, name='case')

    def pytest_collect_file(parent, file_path):
        if file_path.suffix == '.case':
            return CaseFile.from_parent(parent, path=file_path)
    """,
]
ROOT_CONFTEST = "def pytest_configure(config): config.addinivalue_line('python_files', 'check_*.py')"
FILTERS = [
    ["-k", "fast"],
    ["-k", "not fast and not one"],
    ["-m", "not slow"],
    ["-m", "slow"],
    ["--ignore=tests/sub"],
    ["--ignore", "tests/test_one.py"],
    ["--ignore-glob=*four*"],
    ["--doctest-modules"],
    ["--runxfail"],
    ["--import-mode=importlib"],
    ["--collect-in-virtualenv"],
    ["-o", "python_files=check_*.py test_one.py"],
    ["-onorecursedirs=sub"],
]
DESELECTIONS = [
    ["--deselect", "tests/test_one.py::test_a"],
    ["--deselect=tests/test_one"],
    ["--deselect=test_one.py::test_fast"],
]
SETTINGS = {
    "python_files": ["check_*.py", "test_*.py"],
    "norecursedirs": ["with space", "sub"],
    "python_functions": ["check_", "test_f"],
}
# Each with its section. pytest 8 doesn't read pytest.toml, and only `-c` leads to the last two.
SETTINGS_FILES = {
    "pytest.ini": "pytest",
    "tests/pytest.ini": "pytest",
    "tests/sub/pytest.ini": "pytest",
    "tox.ini": "pytest",
    "setup.cfg": "tool:pytest",
    "pyproject.toml": "tool.pytest.ini_options",
    "pytest.toml": "pytest",
    "ci.ini": "pytest",
    "ci/other.ini": "pytest",
}


@dataclass
class Sample:
    """A project whose tests are in `tests`, and the words to run them with."""

    files: dict[str, str] = field(default_factory=dict)
    args: list[str] = field(default_factory=list)
    # The tests that the user names, if not all of them.
    paths: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    may_run_more_again: bool = False

    @property
    def hides_files_from_plans(self):
        """Whether code changes `python_files`, or the settings depend on the release of pytest."""
        has_override = any("-o" in text for name, text in self.files.items() if name in SETTINGS_FILES)
        return "conftest.py" in self.files or "pytest.toml" in self.files or has_override


def make_sample(seed):
    chance = random.Random(seed)
    sample = Sample()
    _add_test_files(sample, chance)
    _add_conftests(sample, chance)
    settings_file = _add_settings(sample, chance)

    if chance.random() < 0.3:
        sample.args += chance.choice(FILTERS)
    # cardlane also reads a user's `--deselect` as a path from the current folder, which pytest's rootdir must then be.
    if chance.random() < 0.15 and "/" not in settings_file:
        sample.args += chance.choice(DESELECTIONS)
    if chance.random() < 0.2:
        sample.env["PYTEST_ADDOPTS"] = shlex.join(chance.choice(FILTERS + DESELECTIONS))
    return sample


def _add_test_files(sample, chance):
    kinds = chance.choice([list(TESTS), list(TESTS), GREEN_KINDS])
    nameable = []
    for file in dict.fromkeys([FILES[0], *chance.sample(FILES, chance.randint(0, 2))]):
        nameable += [file, file.rpartition("/")[0]]
        if file != FILES[0] and chance.random() < 0.15:
            sample.files[file] = chance.choice(WHOLE_FILES)
            continue
        parts = [HEADER]
        for name in chance.sample(TEST_NAMES, chance.randint(1, 4)):
            kind = chance.choice(kinds)
            sample.may_run_more_again |= kind in WIDENING_KINDS
            parts.append(TESTS[kind].replace("NAME", name))
            if f"def {name}(" in parts[-1] and name.startswith("test_f"):
                nameable.append(f"{file}::{name}")
        sample.files[file] = "\n\n".join(parts)
    if chance.random() < 0.3:
        sample.files |= OTHER_FILES
    if chance.random() < 0.2:
        sample.paths = [chance.choice(nameable)]


def _add_conftests(sample, chance):
    # A hook that changes all of the session's tests would reach out of its folder, which it can't in a job.
    local_conftests = [text for text in CONFTESTS if "pytest_collection_modifyitems" not in text]
    for folder, conftests in {"tests": CONFTESTS, "tests/sub": local_conftests}.items():
        if chance.random() < 0.4:
            sample.files[f"{folder}/conftest.py"] = "import os, pytest\n" + textwrap.dedent(chance.choice(conftests))
    if chance.random() < 0.1:
        sample.files["conftest.py"] = ROOT_CONFTEST


def _add_settings(sample, chance):
    """Perhaps add a settings file, and return its name."""
    if chance.random() < 0.4:
        return ""
    name = chance.choice(list(SETTINGS_FILES))
    settings = {key: words for key, words in SETTINGS.items() if chance.random() < 0.3}
    if chance.random() < 0.5:
        settings["addopts"] = chance.choice(FILTERS + DESELECTIONS)
    lines = [f"[{SETTINGS_FILES[name]}]"]
    for key, words in settings.items():
        if name.endswith(".toml"):
            lines.append(f"{key} = {json.dumps(words)}")
        else:
            lines.append(f"{key} = {shlex.join(words)}")
    sample.files[name] = "\n".join(lines) + "\n"
    if name.startswith("ci"):
        sample.args += chance.choice([["-c", name], [f"-c{name}"], [f"--config-file={name}"]])
    return name
