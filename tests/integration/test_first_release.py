"""What the first release offered and stored still works.

The release itself wrote the JSON files in `support/first_release`. Never change them to make a test pass.
"""

import fcntl
import hashlib
import inspect
import json
import os
import shutil
import sys

import pytest
import yaml

import cardlane.testing
from cardlane.cli import load_command
from cardlane.config import load_project
from support.workspace import REPOSITORY

STORED = REPOSITORY / "tests/support/first_release"
COMMANDS = json.loads((STORED / "commands.json").read_text())

# For each public function or class: the arguments that may be given by position, then those that need their name.
HARNESS = {
    "Rank.barrier": (["self"], []),
    "Server.client": (["self"], []),
    "Spies.calls": (["self"], []),
    "Spy": (["target", "when"], []),
    "engine_settings": ([], []),
    "free_port": ([], []),
    "leased_cards": ([], []),
    "run_data_parallel": (["function", "count", "args", "kwargs"], ["setup", "timeout", "cards_each"]),
    "run_ranks": (["function", "count", "args", "kwargs"], ["setup", "timeout"]),
    "vllm_server": (["model", "args"], ["settings", "env", "timeout"]),
    "wait_for_free_memory": (["share", "timeout"], []),
}


@pytest.fixture
def project(repo):
    """The project in which the first release wrote the stored files."""
    repo.env["CARDLANE_CACHE_DIR"] = str(repo.root.parent / "cache")
    repo.host()
    repo.lane()
    repo.write(
        "tests/test_fine.py",
        """
        def test_fine():
            assert True
        """,
    )
    repo.write(
        "tests/test_sample.py",
        """
        import os


        def test_fails():
            os.environ["MASTER_PORT"] = "29500"
            assert 1 == 2


        def test_passes():
            assert True
        """,
    )
    return repo


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_keeps_its_options(command):
    arguments = load_command(command).ARGUMENTS
    for name, before in COMMANDS[command].items():
        now = arguments[name]
        assert now.get("action") == before.get("action"), name
        assert now.get("nargs") == before.get("nargs"), name
        assert set(before.get("choices", ())) <= set(now.get("choices", ())), name


@pytest.mark.parametrize("name", HARNESS)
def test_the_harness_takes_the_same_arguments(name):
    by_position, by_name = HARNESS[name]
    owner, _, method = name.partition(".")
    function = getattr(cardlane.testing, owner)
    if method:
        function = getattr(function, method)
    call = inspect.signature(function).bind(*by_position, **dict.fromkeys(by_name))
    assert [call.arguments[argument] for argument in by_position] == by_position


@pytest.mark.parametrize("name", ["LeaseError", "RankError", "ServerError", "SpyError"])
def test_the_harness_keeps_its_errors(name):
    assert issubclass(getattr(cardlane.testing, name), Exception)


def test_the_hooks_keep_their_ids():
    hooks = yaml.safe_load((REPOSITORY / ".pre-commit-hooks.yaml").read_text())
    assert {"cardlane-format", "cardlane-lint", "cardlane-check"} <= {hook["id"] for hook in hooks}


def test_the_sessions_keep_their_names(project):
    shutil.copy(STORED / "every_key.toml", project.root / "pyproject.toml")
    project.write("noxfile.py", "from cardlane.sessions import register\n\nregister()\n")
    nox = [sys.executable, "-m", "nox"]
    listing = project.cardlane("--list", command=nox, PYTHONPATH=str(REPOSITORY / "tooling")).expect(0)
    assert {"lint", "format", "typecheck", "unit", "e2e", "e2e-2cards"} <= set(listing.stdout.split())


def test_every_config_key_is_still_read(tmp_path):
    shutil.copy(STORED / "every_key.toml", tmp_path / "pyproject.toml")
    project = load_project(tmp_path)
    lane = project.lanes["2cards"]
    assert (lane.cards, lane.chip, lane.timeout, lane.prepare) == (2, "a3", 90, ("python", "fetch.py"))
    assert lane.skip == {"**/test_later.py": "waits for a driver"}
    assert project.ascend.idle_memory_mb == {"a2": 7000}
    assert project.virtual_versions["transformers"] == "5.5.4"
    assert project.lint.protected_imports == ("package.patches",)
    assert project.check.launchers == {"start_cluster": ("nodes", "cards_per_node")}
    assert project.typecheck.python_versions == ("3.11",)
    assert project.unit.floor == 80


def test_its_run_folder_opens(project):
    project.write("out/events.jsonl", (STORED / "events.jsonl").read_text())
    project.cardlane("report", "out").expect(1, "2 passed, 1 failed")
    assert project.outcomes() == {"test_fine": "passed", "test_passes": "passed", "test_fails": "failure"}


def test_its_baseline_still_accepts_the_same_findings(project):
    project.cardlane("check", "--strict").expect(1, "fixed-port", "env-leak")
    shutil.copy(STORED / "baseline.json", project.root / ".cardlane-baseline.json")
    project.cardlane("check", "--strict").expect(0, "2 in the baseline")


def test_its_durations_give_the_estimates(project):
    shutil.copy(STORED / "durations.json", project.root / ".test_durations")
    plan = json.loads(project.cardlane("plan", "--cards=2", "--json").expect(0).stdout)
    assert {job["target"]: job["seconds"] for job in plan["jobs"]}["tests/test_fine.py"] == pytest.approx(2.124)


def test_its_history_names_the_last_failures(project):
    digest = hashlib.sha256(os.fsencode(project.root.resolve())).hexdigest()[:16]
    project.write(f"../cache/history/{digest}-ascend.json", (STORED / "history.json").read_text())
    project.run("--last-failed").expect(1)
    assert project.outcomes() == {"test_fails": "failure"}


def test_its_lease_keeps_a_card_busy(project):
    note = '{"version": 1, "user": "ci", "pid": 4211, "purpose": "tests/test_a.py in lane main"}'
    with project.write("../locks/card-0000-00-00.0-chip0.lock", note).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        project.run("--", "tests/test_fine.py").expect(0)
    [(_, cards)] = project.starts()
    assert 0 not in cards
