"""A scratch project on a made-up host, and the real `cardlane` command run in it."""

import json
import os
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import psutil

from cardlane.paths import cache_folder, module_command
from support.tables import chips, info_table

REPOSITORY = Path(__file__).parents[2]
DROPPED_VARIABLES = ("CI", "VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "MASTER_PORT", "PYTEST_ADDOPTS", "PRE_COMMIT")
DROPPED_PREFIXES = ("ASCEND_", "CARDLANE_", "HCCL_", "VLLM_", "GITHUB_", "GIT_", "LC_", "LANG")

NPU_SMI = """\
#!/bin/sh
here=$(dirname "$0")
echo "$*" >> "$here/calls"
if [ "$*" = info ]; then cat "$here/info"; exit "$(cat "$here/status")"; fi
if [ "$*" = "info -m" ] && [ -f "$here/map" ]; then exec cat "$here/map"; fi
echo "This command is not supported."; exit 1
"""

# A test file that notes what its job was given.
WITNESS = """
import json, os, sys

def test_witness():
    with open("seen.jsonl", "a") as file:
        print(json.dumps({"file": os.path.relpath(__file__), "python": sys.executable, **os.environ}), file=file)
"""
HOLDING = (
    WITNESS
    + """
def test_holds():
    import time
    print("holding")
    while not os.path.exists("go"): time.sleep(0.02)
"""
)


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str

    @property
    def text(self):
        return self.stdout + self.stderr

    @property
    def last_line(self):
        return self.stdout.splitlines()[-1]

    def expect(self, status, *fragments):
        __tracebackhide__ = True
        assert self.status == status, self.text
        assert "this is a bug" not in self.text, self.text
        for fragment in fragments:
            assert fragment in self.text, self.text
        return self


class Workspace:
    def __init__(self, folder):
        self.root, self.bin = folder / "my project", folder / "bin"
        (self.root / ".git").mkdir(parents=True)
        self.bin.mkdir()
        inherited = {
            name: value
            for name, value in os.environ.items()
            if name not in DROPPED_VARIABLES and not name.startswith(DROPPED_PREFIXES)
        }
        self.env = inherited | {
            "PATH": os.pathsep.join([str(self.bin), str(Path(sys.executable).parent), "/usr/bin", "/bin"]),
            "HOME": str(folder / "home"),
            "CARDLANE_LOCK_DIR": str(folder / "locks"),
            "CARDLANE_CACHE_DIR": str(folder / "cache"),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "LANG": "C.UTF-8",
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        self.started = []

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def program(self, name, text):
        path = self.write(self.bin / name, text)
        path.chmod(0o755)
        return path

    def lane(self, name="main", **keys):
        keys = {"cards": 2, "paths": ["tests"], **keys}
        self.configure(f"lanes.{name}", **keys)

    def configure(self, table, **keys):
        with open(self.root / "pyproject.toml", "a", encoding="utf-8") as file:
            file.write(f"[tool.cardlane.{table}]\n")
            file.writelines(f"{key.replace('_', '-')} = {_toml(value)}\n" for key, value in keys.items())

    def host(self, info=None, id_map=None, status=0):
        """Put an npu-smi on PATH, or change what it says. By default it shows four idle A2 cards."""
        for name, text in {"info": info_table("a2", chips(range(4))) if info is None else info, "map": id_map}.items():
            if text is not None:
                self.write(self.bin / "next", text).replace(self.bin / name)
        if not (self.bin / "npu-smi").exists():
            self.write(self.bin / "status", str(status))
            self.program("npu-smi", NPU_SMI)

    def use_real_tools(self):
        """The cache of this repository's own sessions, so tools are installed once, through the user's mirror."""
        self.env |= {"CARDLANE_CACHE_DIR": str(cache_folder()), "HOME": str(Path.home())}

    def git(self, *words, **options):
        return self.cardlane(*words, command=["git"], **options).expect(0).stdout.strip()

    def commit(self, message="work", files=()):
        for name, text in dict(files).items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD")

    def read(self, name):
        return (self.root / name).read_bytes().decode()

    def start(self, *words, cwd=None, command=None, **env):
        process = subprocess.Popen(
            [*(command or module_command(sys.executable, "cardlane")), *map(str, words)],
            cwd=cwd or self.root,
            env=self.env | env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.started.append(process)
        return process

    def cardlane(self, *words, timeout=120, **options):
        return finish(self.start(*words, **options), timeout)

    def run(self, *words, **options):
        return self.cardlane("run", "--out", self.root / "out", *words, **options)

    def seen(self):
        file = self.root / "seen.jsonl"
        return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []

    def leased_ids(self):
        return [job["ASCEND_RT_VISIBLE_DEVICES"] for job in self.seen()]

    def events(self, kind=None):
        events = [json.loads(line) for line in (self.root / "out/events.jsonl").read_text().splitlines()]
        return [event for event in events if kind in (None, event["event"])]

    def starts(self):
        """Each try of a job, as its file's name and its cards."""
        jobs = self.events()[0]["jobs"]
        return [(Path(jobs[event["job"]]["target"]).stem, event["cards"]) for event in self.events("job-started")]

    def junit(self):
        return ElementTree.parse(self.root / "out/junit.xml").getroot()

    def cases(self):
        """Each case's outcome and message, by its name."""
        results = {case.get("name"): next(iter(case), None) for case in self.junit().iter("testcase")}
        return {name: ("passed", "") if it is None else (it.tag, it.get("message")) for name, it in results.items()}

    def outcomes(self):
        return {name: outcome for name, (outcome, _) in self.cases().items()}

    def properties(self):
        return {element.get("name"): element.get("value") for element in self.junit().iter("property")}

    def close(self):
        for process in self.started:
            if process.returncode is None:
                process.kill()
                process.communicate()


def finish(process, timeout=120):
    stdout, stderr = process.communicate(timeout=timeout)
    return Outcome(process.returncode, stdout, stderr)


def read_until(process, fragment):
    for line in process.stdout:
        if fragment in line:
            return line
    raise AssertionError(f"The output ended without {fragment!r}: {process.stderr.read()}")


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "The condition never held."
        time.sleep(0.02)
    return value


def is_alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value)
