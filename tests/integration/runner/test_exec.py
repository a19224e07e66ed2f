"""`cardlane exec`: any command under a lease, on this host or in a container."""

import itertools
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
def _a_busy_first_card(quick):
    quick.host(info_table("a2", [Chip(0, pids=[7]), *chips([1, 2, 3])]))


def real_exec(workspace, *words, **options):
    """Run `cardlane exec` as a process. A quick one will do only for a command that never starts."""
    return finish(workspace.start("exec", *words, **options))


@pytest.mark.parametrize(("ending", "status"), [("exit 0", 0), ("exit 42", 42), ("kill -SEGV $$", 139)])
def test_it_needs_no_config_cleans_up_and_returns_the_status(quick, ending, status):
    script = f'echo "$ASCEND_RT_VISIBLE_DEVICES $PWD"; setsid sleep 600 & echo $!; {ending}'
    (quick.root / "sub").mkdir()
    outcome = real_exec(quick, "--cards", 2, "--", "sh", "-c", script, cwd=quick.root / "sub").expect(status)
    given, pid = outcome.stdout.splitlines()
    assert given == f"2,3 {quick.root / 'sub'}"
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
def test_refusals(quick, words, status, fragment):
    quick.cardlane("exec", *words).expect(status, fragment)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_the_command_and_frees_the_cards(quick, number):
    process = quick.start("exec", "--cards", 3, "--", "sh", "-c", "echo $$; exec sleep 600")
    pid = process.stdout.readline()
    assert "for `sh -c" in quick.cardlane("devices").stdout
    process.send_signal(number)
    assert finish(process).status in (128 + number, -signal.SIGKILL)
    assert not is_alive(pid)
    quick.write("tests/test_a.py", "def test_a(): pass")
    quick.lane(cards=3)
    quick.run().expect(0)


def test_a_debugger_has_the_terminal_and_its_ctrl_c(quick):
    quick.write(
        "test_a.py",
        """
        def test_a(free_port):
            answer = 6
            assert False
        """,
    )
    del quick.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]
    terminal = on_terminal(quick, "exec", "--cards", "1", "--", sys.executable, "-m", "pytest", "--pdb")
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


def test_the_command_inherits_open_descriptors(quick):
    command = ["bash", "-c", '"$@" <(echo piped)', "bash", *module_command(sys.executable, "cardlane")]
    real_exec(quick, "--cards", 1, "--", "cat", command=command).expect(0, "piped")


# Like the real client, it leaves the container running when it is itself ended.
CLIENT = """\
#!{python} -S
import json, os, sys, time
with open("engine-calls", "a") as calls:
    print(json.dumps(sys.argv[1:]), file=calls)
if sys.argv[1] == "run":
    open("container", "w")
    print("running", flush=True)
    if sys.argv[-1] == "hang":
        time.sleep(600)
    sys.exit(7)
if sys.argv[1] == "rm":
    os.remove("container")
if sys.argv[1] == "image" or sys.argv[1:] == ["pull", "missing"]:
    sys.exit(1)
"""


def values(words, option):
    """List the values that an option has on a command line."""
    return [value for word, value in itertools.pairwise(words) if word == option]


class TestInAContainer:
    @pytest.fixture(autouse=True)
    def _a_client(self, quick):
        quick.program("docker", CLIENT.format(python=sys.executable))

    def calls(self, quick):
        return [json.loads(line) for line in quick.read("engine-calls").splitlines()]

    def test_it_gets_the_leased_nodes_and_counts_them_from_0(self, quick):
        quick.host(info_table("a3", [Chip(6, 0, pids=[7]), Chip(6, 1), *chips([7], each=2)]))
        words = ["--cards", 2, "--image", "vendor/x:1", "--engine-args=--volume '/a b:/c'", "--", "pytest", "-k", "a b"]
        real_exec(quick, *words).expect(7)
        inspect, pull, run, removal = self.calls(quick)
        assert (inspect, pull) == (["image", "inspect", "vendor/x:1"], ["pull", "vendor/x:1"])
        assert [node for node in values(run, "--device") if node[-1].isdecimal()] == [
            "/dev/davinci14",
            "/dev/davinci15",
        ]
        assert "ASCEND_RT_VISIBLE_DEVICES=0,1" in values(run, "--env")
        assert f"{quick.root}:{quick.root}" in values(run, "--volume")
        assert run[-6:] == ["--volume", "/a b:/c", "vendor/x:1", "pytest", "-k", "a b"]
        assert removal == ["rm", "--force", *values(run, "--name")]

    def test_a_privileged_one_gets_the_hosts_ids(self, quick):
        quick.host(info_table("a2", [Chip(0, pids=[7]), Chip(1, pids=[8]), Chip(2), Chip(3)]))
        real_exec(quick, "--cards", 2, "--image", "x", "--engine-args=--privileged", "--", "true").expect(7)
        *_, run, _ = self.calls(quick)
        assert {"ASCEND_RT_VISIBLE_DEVICES=2,3", "CARDLANE_CARDS=2,3"} <= set(values(run, "--env"))

    def test_an_image_that_cannot_be_had_costs_no_wait(self, quick):
        quick.cardlane("exec", "--cards", 4, "--image", "missing", "--", "true").expect(3, "could not be pulled")

    @pytest.mark.parametrize(("said", "warns"), [("Cannot connect to the daemon", True), ("No such container", False)])
    def test_a_removal_that_fails_is_told(self, quick, said, warns):
        quick.program("docker", f'#!/bin/sh\n[ "$1" != rm ] || {{ echo {said} >&2; exit 1; }}')
        outcome = real_exec(quick, "--cards", 1, "--image", "x", "--", "true").expect(0)
        assert (f"may still be in use: {said}" in outcome.stderr) == warns

    @pytest.mark.parametrize("victim", ["interrupted", "killed", "supervisor"])
    def test_it_is_removed_on_every_way_out(self, quick, victim):
        process = quick.start("exec", "--cards", 1, "--image", "x", "--", "hang")
        read_until(process, "running")
        if victim == "supervisor":
            psutil.Process(process.pid).children()[0].kill()
        else:
            process.send_signal(signal.SIGINT if victim == "interrupted" else signal.SIGKILL)
        assert finish(process).status != 0
        eventually(lambda: not (quick.root / "container").exists())

    @pytest.mark.parametrize("engine", ["docker", "podman"])
    def test_the_real_client_knows_every_flag(self, quick, engine):
        if not shutil.which(engine):
            pytest.skip(f"{engine} is not installed")
        terminal = on_terminal(quick, "exec", "--cards", "1", "--image", "x", "--", "true")
        assert exit_status(terminal) == 7
        *_, run, removal = self.calls(quick)
        assert "--tty" in run
        for verb, *words in (run, removal):
            known = re.findall(r"--[a-z-]+", subprocess.check_output([engine, verb, "--help"], text=True))
            assert {word for word in words if word.startswith("--")} <= set(known)


def test_a_container_gets_the_driver_files_that_exist_and_the_310s_sparse_nodes(tmp_path):
    for name in ("dev/davinci0", "dev/davinci2", "dev/davinci10", "dev/davinci_manager", "etc/ascend_install.info"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    cards = [Card(number, 32768 * number, 0, "310P3", "310p", "OK", 0, 1) for number in range(3)]
    container = Container("x", sys.executable, [], Path("/project"), system=tmp_path)
    words = container.build_run_command(["true"], cards[1:], Host(cards, cards), {"CARDLANE_LEASE": "/in"})
    assert values(words, "--device") == ["/dev/davinci2", "/dev/davinci10", "/dev/davinci_manager"]
    assert values(words, "--volume") == [
        "/etc/ascend_install.info:/etc/ascend_install.info:ro",
        "/project:/project",
        "/in:/run/lock/cardlane",
    ]


@pytest.mark.parametrize(
    ("engine_args", "cgroup_folder", "ids"),
    [
        ("--privileged=True", "memory", "2,3"),
        ("--privileged=false", "memory", "0,1"),
        ("--privileged --privileged=0", "memory", "0,1"),
        ("--cap-add ALL", "init.scope", "2,3"),
        ("--cap-add=sys_ptrace,all", "init.scope", "2,3"),
        ("--cap-add ALL", "memory", "0,1"),
        ("--cap-add SYS_ADMIN --env MODE=--privileged", "init.scope", "0,1"),
    ],
)
def test_a_containers_ids_follow_the_drivers_rule_for_privilege(tmp_path, engine_args, cgroup_folder, ids):
    (tmp_path / "sys/fs/cgroup" / cgroup_folder).mkdir(parents=True)
    cards = [Card(number, number, 0, "910B3", "a2", "OK", 0, 1) for number in range(4)]
    container = Container("x", sys.executable, engine_args.split(), Path("/project"), system=tmp_path)
    words = container.build_run_command(["true"], cards[2:], Host(cards, cards), {"CARDLANE_LEASE": "/in"})
    assert f"ASCEND_RT_VISIBLE_DEVICES={ids}" in values(words, "--env")
