"""`cardlane exec`: any command under a lease, on this host or in a container."""

import json
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from cardlane.devices.cards import Card
from cardlane.paths import module_command
from cardlane.runner.container import Container
from cardlane.scheduling.needs import Host
from support.tables import Chip, chips, info_table
from support.terminal import exit_status, on_terminal
from support.workspace import eventually, finish, is_alive, read_until


@pytest.fixture(autouse=True)
def _a_busy_first_card(space):
    space.host(info_table("a2", [Chip(0, pids=[7]), *chips([1, 2, 3])]))


@pytest.mark.parametrize(("ending", "status"), [("exit 0", 0), ("exit 42", 42), ("kill -SEGV $$", 139)])
def test_it_needs_no_config_cleans_up_and_returns_the_status(space, ending, status):
    script = f'echo "$ASCEND_RT_VISIBLE_DEVICES $PWD"; setsid sleep 600 & echo $!; {ending}'
    (space.root / "sub").mkdir()
    outcome = space.cardlane("exec", "--cards", 2, "--", "sh", "-c", script, cwd=space.root / "sub").expect(status)
    given, pid = outcome.stdout.splitlines()
    assert given == f"2,3 {space.root / 'sub'}"
    assert not is_alive(pid)


@pytest.mark.parametrize(
    ("words", "status", "fragment"),
    [
        (["--cards", 8, "--", "true"], 3, "needs 8 cards, and this host has 4"),
        (["--cards", 4, "--wait", 0, "--", "true"], 3, "card 0: in use by pid 7"),
        (["--cards", 4, "--", "no-such-program"], 2, "no program 'no-such-program'"),
        (["--cards", 1], 2, "needs a command"),
        (["--cards", 1, "--image=--privileged", "--", "true"], 2, "not the name of an image"),
        (["--cards", 1, "--image", "x", "--engine", "nerdctl2", "--", "true"], 3, "needs nerdctl2 on PATH"),
    ],
)
def test_refusals(space, words, status, fragment):
    space.cardlane("exec", *words).expect(status, fragment)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_the_command_and_frees_the_cards(space, number):
    process = space.start("exec", "--cards", 3, "--", "sh", "-c", "echo $$; exec sleep 600")
    pid = process.stdout.readline()
    assert "for `sh -c" in space.cardlane("devices").stdout
    process.send_signal(number)
    assert finish(process).status in (128 + number, -signal.SIGKILL)
    assert not is_alive(pid)
    space.cardlane("exec", "--cards", 3, "--", "true").expect(0)


def test_a_debugger_has_the_terminal_and_its_ctrl_c(space):
    space.write("test_a.py", "def test_a(free_port):\n  answer = 6\n  assert False")
    del space.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]
    terminal = on_terminal(space, "exec", "--cards", "1", "--", sys.executable, "-m", "pytest", "--pdb")
    terminal.expect_exact("(Pdb)")
    terminal.sendline("p answer * 7, open('/dev/tty').isatty()")
    terminal.expect_exact("(42, True)")
    terminal.sendline("import time; print('sleep' + 'ing'); time.sleep(600)")
    terminal.expect_exact("sleeping")
    terminal.sendintr()
    terminal.expect_exact("KeyboardInterrupt")
    terminal.expect_exact("(Pdb)")
    terminal.sendline("continue")
    assert exit_status(terminal) == 1


# Like the real client, it leaves the container running when it is itself ended.
def test_the_command_inherits_open_descriptors(space):
    command = ["bash", "-c", '"$@" <(echo piped)', "bash", *module_command(sys.executable, "cardlane")]
    space.cardlane("exec", "--cards", 1, "--", "cat", command=command).expect(0, "piped")


CLIENT = """\
#!{python}
import json, os, sys, time
with open("engine-calls", "a") as calls:
    print(json.dumps(sys.argv[1:]), file=calls)
if sys.argv[1] == "run":
    open("container", "w")
    print("running", flush=True)
    time.sleep(600) if sys.argv[-1] == "hang" else sys.exit(7)
if sys.argv[1] == "rm":
    os.remove("container")
sys.exit("missing" in sys.argv[-1] if sys.argv[1] == "pull" else sys.argv[1] == "image")
"""


def values(words, option):
    return [words[at + 1] for at, word in enumerate(words) if word == option]


class TestInAContainer:
    @pytest.fixture(autouse=True)
    def _a_client(self, space):
        space.program("docker", CLIENT.format(python=sys.executable))

    def calls(self, space):
        return [json.loads(line) for line in space.read("engine-calls").splitlines()]

    def test_it_gets_the_leased_nodes_and_counts_them_from_0(self, space):
        space.host(info_table("a3", [Chip(6, 0, pids=[7]), Chip(6, 1), *chips([7], each=2)]))
        words = ["--cards", 2, "--image", "vendor/x:1", "--engine-args=--volume '/a b:/c'", "--", "pytest", "-k", "a b"]
        space.cardlane("exec", *words).expect(7)
        inspect, pull, run, removal = self.calls(space)
        assert (inspect, pull) == (["image", "inspect", "vendor/x:1"], ["pull", "vendor/x:1"])
        assert [node for node in values(run, "--device") if node[-1].isdecimal()] == [
            "/dev/davinci14",
            "/dev/davinci15",
        ]
        assert "ASCEND_RT_VISIBLE_DEVICES=0,1" in values(run, "--env")
        assert f"{space.root}:{space.root}" in values(run, "--volume")
        assert run[-6:] == ["--volume", "/a b:/c", "vendor/x:1", "pytest", "-k", "a b"]
        assert removal == ["rm", "--force", *values(run, "--name")]

    def test_an_image_that_cannot_be_had_costs_no_wait(self, space):
        space.cardlane("exec", "--cards", 4, "--image", "missing", "--", "true").expect(3, "could not be pulled")

    @pytest.mark.parametrize(("said", "warns"), [("Cannot connect to the daemon", True), ("No such container", False)])
    def test_a_removal_that_fails_is_told(self, space, said, warns):
        space.program("docker", f'#!/bin/sh\n[ "$1" != rm ] || {{ echo {said} >&2; exit 1; }}')
        outcome = space.cardlane("exec", "--cards", 1, "--image", "x", "--", "true").expect(0)
        assert (f"may still be in use: {said}" in outcome.stderr) == warns

    @pytest.mark.parametrize("victim", ["interrupted", "killed", "supervisor"])
    def test_it_is_removed_on_every_way_out(self, space, victim):
        process = space.start("exec", "--cards", 1, "--image", "x", "--", "hang")
        read_until(process, "running")
        if victim == "supervisor":
            psutil.Process(process.pid).children()[0].kill()
        else:
            process.send_signal(signal.SIGINT if victim == "interrupted" else signal.SIGKILL)
        assert finish(process).status != 0
        eventually(lambda: not (space.root / "container").exists())

    @pytest.mark.parametrize("engine", ["docker", "podman"])
    def test_the_real_client_knows_every_flag(self, space, engine):
        if not shutil.which(engine):
            pytest.skip(f"{engine} is not installed")
        terminal = on_terminal(space, "exec", "--cards", "1", "--image", "x", "--", "true")
        assert exit_status(terminal) == 7
        *_, run, removal = self.calls(space)
        assert "--tty" in run
        for verb, *words in (run, removal):
            known = re.findall(r"--[a-z-]+", subprocess.check_output([engine, verb, "--help"], text=True))
            assert {word for word in words if word.startswith("--")} <= set(known)


def test_a_container_gets_the_driver_files_that_exist_and_the_310s_sparse_nodes(tmp_path):
    for name in ("dev/davinci0", "dev/davinci2", "dev/davinci10", "dev/davinci_manager", "etc/ascend_install.info"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    cards = [Card(at, 32768 * at, 0, "310P3", "310p", "OK", 0, 1) for at in range(3)]
    container = Container("x", sys.executable, [], Path("/project"), system=tmp_path)
    words = container.build_run_command(["true"], cards[1:], Host(cards, cards), {"CARDLANE_LEASE": "/in"})
    assert values(words, "--device") == ["/dev/davinci2", "/dev/davinci10", "/dev/davinci_manager"]
    assert values(words, "--volume") == [
        "/etc/ascend_install.info:/etc/ascend_install.info:ro",
        "/project:/project",
        "/in:/run/lock/cardlane",
    ]
