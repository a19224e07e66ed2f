"""The command, from its options to its last line."""

import json
import sys

import pytest

from support.upstream import build_wheel, write_files
from support.workspace import REPOSITORY

BASELINE = ".cardlane-baseline.json"
API = {
    "1.0": "def start(): ...\ndef stop(): ...\n",
    "2.0": "def start(): ...\n",
}
LEAKING_TEST = """
    import os

    def test_leak():
        os.environ["HCCL_BUFFSIZE"] = "1"
"""


@pytest.fixture
def plugin(space, tmp_path):
    """A project that works with the folder `../1.0`, and uses one function that `../2.0` lacks."""
    for version, api in API.items():
        write_files(tmp_path / version, {"engine/__init__.py": f"__version__ = '{version}'", "engine/api.py": api})
    space.write("plugin/__init__.py", "from engine.api import start\nfrom engine.api import stop\n")
    return space


@pytest.fixture
def releases(wheels):
    for version, api in API.items():
        build_wheel(wheels, version, {"engine/__init__.py": "", "engine/api.py": api})


@pytest.fixture
def upgrade(plugin, cardlane):
    def run(*args, old="../1.0/engine", new="../2.0/engine", package="big-engine"):
        return cardlane("upgrade", package, "--from", old, "--to", new, *args)

    return run


def test_releases_from_the_pin_to_the_pins_move(plugin, releases, cardlane):
    plugin.write("requirements.txt", "big-engine==1.0\n")
    outcome = cardlane("upgrade", "Big_Engine", "--to", "v2.0").expect(1, "plugin/__init__.py:2: missing-import")
    assert "supports big-engine 1.0 (from requirements.txt)" in outcome.stderr
    assert outcome.last_line.startswith("upgrade: big-engine 1.0 to 2.0: 1 error, 0 warnings, ")
    cardlane("upgrade", "big-engine").expect(0, "upgrade: big-engine 1.0: 0 errors")
    cardlane("upgrade", "big-engine", "--to", "1.0.0").expect(0, "is pinned already", "big-engine 1.0: 0 errors")

    plugin.configure("check", versions={"big-engine": ["1.0", "2.0"]})
    cardlane("upgrade").expect(1, "upgrade: big-engine 1.0, 2.0: 1 error")
    cardlane("upgrade", "--to", "2.0", "--write-baseline").expect(0, "in the part 'to 2'")
    cardlane("upgrade").expect(0, "1 in the baseline")

    plugin.write("plugin/other.py", "from engine.api import absent\n")
    cardlane("upgrade", "--write-baseline").expect(0, "in the part 'supported'")
    cardlane("upgrade", "--from", "1.0").expect(0, "1 in the baseline")
    assert list(json.loads(plugin.read(BASELINE))["upgrades"]["big-engine"]) == ["supported", "to 2"]


def test_the_nox_session_takes_a_package_and_options(plugin, wheels):
    plugin.write("noxfile.py", "from cardlane.sessions import register\n\nregister()\n")
    args = ["-s", "upgrade", "--", "big-engine", "--from", "../1.0/engine", "--to=../2.0/engine"]
    outcome = plugin.cardlane(*args, command=[sys.executable, "-m", "nox"], PYTHONPATH=str(REPOSITORY / "tooling"))
    outcome.expect(1, "missing-import")


def test_json_and_annotations_are_as_for_check(upgrade):
    outcome = upgrade("--format", "json").expect(1, "1 error")
    (finding,) = json.loads(outcome.stdout)
    assert list(finding) == ["rule", "severity", "path", "line", "message"]
    upgrade("--format", "github").expect(1, "::error file=plugin/__init__.py,line=2,title=missing-import::")


def test_errors_of_the_old_version_are_counted_and_can_be_listed(plugin, upgrade, cardlane):
    plugin.write("plugin/__init__.py", "from engine.api import absent\n")
    hint = "1 error that the old version has too (`cardlane upgrade big-engine --from ../1.0/engine`)"
    assert upgrade().expect(0).last_line.endswith(hint)
    cardlane("upgrade", "big-engine", "--from", "../1.0/engine").expect(1, "absent")
    upgrade(new="../1.0/engine/").expect(1, "are the same", "absent")


def test_a_project_without_a_use_does_not_pass(plugin, upgrade):
    plugin.write("plugin/__init__.py", "import os\n")
    upgrade("--write-baseline").expect(4, "Nothing was judged", "uses engine", "0 uses judged")
    assert not (plugin.root / BASELINE).exists()


def test_a_file_that_cannot_be_read_is_reported(plugin, upgrade):
    plugin.write("plugin/broken.py", "import engine\ndef (\n")
    upgrade(new="../1.0/engine").expect(1, "plugin/broken.py:2: unusable-file")


def test_a_folder_inside_the_project_is_not_judged(plugin, upgrade):
    files = {"setup.py": "", "engine/__init__.py": "", "engine/api.py": API["2.0"]}
    write_files(plugin.root / "upstream", {**files, "examples/old.py": "from engine.api import stop\n"})
    outcome = upgrade(new="upstream").expect(1, "newer than every release", "1 error,")
    assert "examples" not in outcome.stdout


def test_a_comment_and_the_config_silence_a_finding(plugin, upgrade):
    plugin.write("plugin/__init__.py", "from engine.api import stop  # cardlane: ignore[missing-import] never loaded\n")
    plugin.write("legacy/old.py", "from engine.api import stop\n")
    plugin.configure("check", ignore={"legacy": ["missing-import"]})
    upgrade().expect(0, "0 errors")


def test_no_command_loses_the_baseline_of_another(plugin, upgrade, cardlane):
    plugin.write("tests/test_leak.py", LEAKING_TEST)
    cardlane("check", "--write-baseline").expect(0, "1 in the baseline")
    assert list(json.loads(plugin.read(BASELINE))) == ["version", "findings"]
    upgrade("--write-baseline").expect(0)
    upgrade(package="fork").expect(1)
    upgrade("--write-baseline", package="fork", new="../1.0/engine").expect(0)
    cardlane("upgrade", "big-engine", "--from", "../1.0/engine", "--write-baseline").expect(0)
    cardlane("check").expect(0, "1 in the baseline")
    cardlane("check", "--write-baseline").expect(0)
    upgrade().expect(0, "1 in the baseline")

    plugin.write("plugin/more.py", "from engine.api import stop\n")
    upgrade().expect(1, "plugin/more.py", "1 error, 0 warnings, 1 in the baseline")


def test_a_broken_baseline_is_not_replaced_if_entries_would_be_lost(plugin, upgrade, cardlane):
    upgrade("--write-baseline").expect(0)
    conflict = "<<<<<<< HEAD\n" + plugin.read(BASELINE)
    plugin.write(BASELINE, conflict)
    cardlane("check", "--write-baseline").expect(2, "Repair the file")
    upgrade("--write-baseline").expect(2, "Repair the file")
    assert plugin.read(BASELINE) == conflict


def test_changed_bodies_never_fail_and_their_diff_stays_text(plugin, upgrade, tmp_path):
    base = 'class Worker:\n    def run(self):\n        return """\n::error::same\n{}"""\n'
    write_files(tmp_path / "1.0", {"engine/api.py": base.format("old")})
    write_files(tmp_path / "2.0", {"engine/api.py": base.format("\x1b]0;title\x07 ##[error]new")})
    plugin.write(
        "plugin/__init__.py",
        """
        from engine.api import Worker

        class NpuWorker(Worker):
            def run(self):
                return 1
        """,
    )
    options = ["--changed-bodies", "--strict"]
    text = upgrade(*options, "--format=github").expect(0, "notice: changed-body", "  | +", "1 changed function").stdout
    assert "\x1b" not in text
    assert "##[" not in text
    assert not any(line.lstrip().startswith("::") for line in text.splitlines())

    text = upgrade(*options, "--format=json", "--write-baseline").expect(0).stdout
    assert "##[" not in text
    assert "##[error]new" in json.loads(text)[0]["diff"]
    assert "changed-body" not in plugin.read(BASELINE)


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--changed-bodies"], "needs --to"),
        (["--to", "main"], "'main' is neither a release"),
        (["--to", "../2.0/engine"], "pins no release"),
        (["--from", "../1.0/engine", "--to", "plugin"], "no import name in common"),
    ],
)
def test_wrong_usage_names_its_cause(plugin, cardlane, args, cause):
    cardlane("upgrade", "big-engine", *args).expect(2, cause)
