"""Each command leaves a user's files, index and refs as they were or wholly done, whenever it is interrupted.

Seed 0 has all conditions at once, and each other seed has some of them. `CARDLANE_CHECKOUT_SEEDS=N` runs N seeds.
"""

import json
import os
import random
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import moments
from support.workspace import REPOSITORY, finish

SEEDS = int(os.environ.get("CARDLANE_CHECKOUT_SEEDS", "1"))
CONDITIONS = ("in a hook", "in a worktree", "with a submodule", "as root")
# 0 makes a hook fail.
SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGKILL, 0)
USER_ID = 4321
HOOKS = ("post-checkout", "post-commit", "post-merge", "pre-rebase", "prepare-commit-msg", "reference-transaction")
# Each command, and one of the files that it changes.
COMMANDS = {
    "format": "new/a.py",
    "init --source git+https://git.example/cardlane@v1": "noxfile.py",
    "batch apply old": "old/a.py",
    "batch rebase batch": "old/a.py",
    "check --write-baseline": ".cardlane-baseline.json",
    "run --store-durations": ".test_durations",
    "lint --since HEAD^": None,
}
CONFIG = """
    [tool.ruff]
    exclude = ["old"]
    fix = true
    lint.select = ["F"]

    [tool.cardlane.lanes.main]
    cards = 1
    paths = ["tests"]
"""
UNTIDY = "import os\nimport my_kernels\nx=1\n"
FILES = {
    "pyproject.toml": CONFIG,
    ".gitattributes": "a.py filter=moment\n",
    "tests/test_a.py": "def test_a():\n    pass\n",
    "new/a.py": UNTIDY,
    "new/linked.py": UNTIDY,
    "old/a.py": UNTIDY,
    "old/private.py": UNTIDY,
}


class Checkout:
    """A user's checkout under some conditions, which can be put back for another try."""

    def __init__(self, repo, command, conditions, scratch):
        self.repo = repo
        self.command = command
        self.conditions = conditions
        self.scratch = scratch
        self.top = repo.root
        # With fixed times, two runs make the same commits.
        repo.env |= {"GIT_AUTHOR_DATE": "2020-01-01T00:00Z", "GIT_COMMITTER_DATE": "2020-01-01T00:00Z"}
        repo.env |= {"GIT_CONFIG_GLOBAL": str(repo.write(scratch / "gitconfig", "[safe]\ndirectory = *\n"))}
        repo.env["PYTHONPATH"] = str(REPOSITORY / "tooling")
        repo.host()
        self._build_history()
        if "in a worktree" in conditions:
            repo.git("worktree", "add", "--quiet", "-b", "linked", "linked")
            repo.root = repo.root / "linked"
        if "with a submodule" in conditions:
            self._fill_submodules()
        self._add_the_users_work()
        self._add_hooks()
        if "as root" in conditions:
            subprocess.run(["chown", "-hR", f"{USER_ID}:{USER_ID}", self.top], check=True)
        subprocess.run(["cp", "-a", self.top, scratch / "saved"], check=True)

    def reset(self):
        shutil.rmtree(self.top)
        subprocess.run(["cp", "-a", self.scratch / "saved", self.top], check=True)

    def run(self, stop_at=0, stop_with=0):
        """Run the command, and return its outcome and the kinds of its moments."""
        log = self.repo.write(self.scratch / "moments", "")
        env = {"MOMENTS": str(log), "STOP_AT": str(stop_at), "STOP_WITH": str(int(stop_with))}
        words = ["commit", "--quiet", "--allow-empty", "--message=outer"]
        if "in a hook" not in self.conditions:
            process = self.repo.start(command=["sh", self.top / ".git/command"], **env)
        else:
            process = self.repo.start(*words, command=["git"], **env)
        return finish(process), log.read_text().split()

    def read_state(self):
        """Return all that belongs to the user: each file with its owner and mode, the index, the refs and more."""
        state = {}
        for file in self.top.rglob("*"):
            name = file.relative_to(self.repo.root.parent if file.is_relative_to(self.repo.root) else self.top.parent)
            status = file.lstat()
            if ".git" in file.parts:
                if file.suffix == ".lock" or status.st_uid != self.top.stat().st_uid:
                    state[f"locked or taken over: {name}"] = True
            elif not {".cardlane", "__pycache__", ".pytest_cache"}.intersection(file.parts):
                state[str(name)] = (status.st_uid, status.st_gid, status.st_mode, _read_content(file))
        state["index"] = self.repo.git("ls-files", "--stage")
        state["refs"] = re.sub(r"\d{8}-\d{6}", "TIME", self.repo.git("show-ref", "--head"))
        state["branch"] = self.repo.git("branch", "--show-current")
        state["config"] = (self.top / ".git/config").read_text()
        return state

    def _build_history(self):
        repo = self.repo
        repo.commit("start", FILES)
        if "with a submodule" in self.conditions:
            for folder in ("old/sub", "new/sub"):
                self._make_submodule(folder)
        repo.commit("more", {"new/a.py": UNTIDY + "y=2\n"})
        if self.command.startswith("batch rebase"):
            repo.git("switch", "--quiet", "--create", "batch")
            converted = {"old/a.py": "import my_kernels\n\nx = 1\n", "added/b.py": ""}
            repo.commit("batch", {"pyproject.toml": CONFIG.replace('"old"', '"old/sub"'), **converted})
            repo.git("switch", "--quiet", "main")
            repo.commit("one", {"old/a.py": UNTIDY + "z=3\n"})
            repo.commit("two", {"old/deep/c.py": "c=1\n"})

    def _make_submodule(self, folder):
        self.repo.write(f"{folder}/theirs.py", UNTIDY)
        for words in ("init -q", "add .", "-c user.name=A -c user.email=a@localhost commit -qm theirs"):
            self.repo.git("-C", folder, *words.split())

    def _fill_submodules(self):
        for folder in ("old/sub", "new/sub"):
            if not (self.repo.root / folder / ".git").exists():
                self._make_submodule(folder)

    def _add_the_users_work(self):
        repo = self.repo
        repo.write("untracked.txt", "mine")
        (repo.root / "old/private.py").chmod(0o600)
        (repo.root / "old/a.py").chmod(0o664)
        (repo.root / "new/a.py").chmod(0o640)
        (repo.root / "hard-link.txt").hardlink_to(repo.root / "new/linked.py")
        (repo.root / "new/soft.py").symlink_to("a.py")
        if not self.command.startswith("batch"):
            repo.write("staged.txt", "staged")
            repo.git("add", "staged.txt")
            repo.write("staged.txt", "staged, and then changed")

    def _add_hooks(self):
        repo = self.repo
        command = shlex.join([sys.executable, moments.__file__, *self.command.split()])
        repo.write(self.top / ".git/command", f'{command}\necho "status $?"\n')
        hooks = dict.fromkeys(HOOKS, moments.SHELL_MOMENT)
        # The commit that calls cardlane has just written to `.git` itself. It fails, so that it changes nothing else.
        hooks["pre-commit"] = 'folder=${0%/hooks/*}\nchown -R --reference=. "$folder"\nsh "$folder/command"\nexit 1'
        for name, text in hooks.items():
            repo.write(self.top / ".git/hooks" / name, f"#!/bin/sh\n{text}\n").chmod(0o755)
        repo.git("config", "filter.moment.smudge", f"{moments.SHELL_MOMENT}; cat")


def _read_content(file):
    if file.is_symlink():
        return os.readlink(file)
    if file.is_dir():
        return None
    if file.name == ".test_durations":
        return sorted(json.loads(file.read_text()))
    return file.read_bytes()


def list_changes(before, after):
    return sorted(name for name in before.keys() | after.keys() if before.get(name) != after.get(name))


def choose_moment(generator, kinds):
    """Choose a kind first, because most moments are processes that only read."""
    kind = generator.choice(sorted(set(kinds)))
    return generator.choice([number for number, found in enumerate(kinds, start=1) if found == kind])


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.partition(" -")[0])
def test_a_checkout_is_as_it_was_or_wholly_done(repo, tmp_path, command, seed):
    generator = random.Random(f"{command} {seed}")
    conditions = {condition for condition in CONDITIONS if seed == 0 or generator.random() < 0.5}
    if os.geteuid() != 0:
        conditions.discard("as root")
    checkout = Checkout(repo, command, conditions, tmp_path / "scratch")
    before = checkout.read_state()

    outcome, kinds = checkout.run()

    done = checkout.read_state()
    changes = list_changes(before, done)
    if COMMANDS[command] is None:
        assert "lint: ruff check failed" in outcome.text
        assert changes == []
    else:
        assert "status 0" in outcome.text, outcome.text
        assert f"{repo.root.name}/{COMMANDS[command]}" in changes
    assert_only_contents_changed(before, done, checkout)

    for _ in range(1 if seed == 0 else 4):
        checkout.reset()
        moment = choose_moment(generator, kinds)
        stop_with = generator.choice(SIGNALS)

        outcome, _ = checkout.run(moment, stop_with)

        state = checkout.read_state()
        story = f"{conditions}, signal {stop_with} at {moment} of {len(kinds)}: {outcome.text}"
        assert state in (before, done), f"{list_changes(before, state)} and {list_changes(state, done)}; {story}"
        assert "Traceback" not in outcome.text, story
        if "status 0" in outcome.text:
            assert state == done, story


def assert_only_contents_changed(before, done, checkout):
    owner = checkout.top.stat()
    for name in list_changes(before, done):
        if name in ("index", "refs"):
            assert checkout.command.startswith("batch")
            continue
        assert name.startswith(checkout.repo.root.name + "/")
        assert not {"sub", "untracked.txt", "staged.txt"}.intersection(Path(name).parts)
        if name in before:
            assert done[name][:3] == before[name][:3], name
        else:
            assert done[name][:2] == (owner.st_uid, owner.st_gid), name
    assert "untracked.txt" not in done["index"]
