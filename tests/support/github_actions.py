"""Carry out a GitHub workflow on this machine, with stand-ins for the runners, their cards and the package index.

Each `run` step is the workflow's own text. The actions and the containers are modelled on the sources of
actions/runner, actions/runner-container-hooks and the artifact actions, as far as the examples depend on them.
"""

import fnmatch
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from cardlane.checks.ci.operators import evaluate_operators, is_truthy
from cardlane.paths import module_command
from support.in_process import without_coverage
from support.workspace import NPU_SMI, Outcome

EXPRESSION = re.compile(r"\$\{\{(.*?)\}\}")
SHELLS = {None: "sh -e {0}", "bash": "bash --noprofile --norc -e -o pipefail {0}"}
DRIVER = "/usr/local/Ascend/driver"
CARDLANE_SOURCE = "cardlane-from-this-checkout"
STEP_SECONDS = 3600

# It installs only cardlane, beside itself, and notes every call.
PIP = """\
#!/bin/sh
echo "$*" >> "$PIP_CALLS"
if [ "$2" = {source} ]; then cp {cardlane} "$(dirname "$0")"; fi
"""
PYTHON = """\
#!/bin/sh
if [ "$1 $2" = "-m venv" ]; then mkdir -p "$3/bin" && exec cp "$(dirname "$0")/pip" "$3/bin"; fi
exec {python} "$@"
"""
# As the real one, it needs the driver's libraries.
NPU_SMI_OF_DRIVER = """\
#!/bin/sh
case ":$LD_LIBRARY_PATH:" in *:{libraries}:*) exec {fake} "$@" ;; esac
echo "npu-smi: error while loading shared libraries: libc_sec.so"; exit 127
"""


@dataclass
class Job:
    """One job of a workflow, or one row of its matrix."""

    name: str
    row: dict
    result: str = "skipped"
    outputs: dict = field(default_factory=dict)
    # By the step's name, or else by its script.
    steps: dict = field(default_factory=dict)

    @property
    def log(self):
        return "".join(f"--- {self.name}: {name}\n{outcome.text}" for name, outcome in self.steps.items())


@dataclass
class WorkflowRun:
    """A run of a workflow, in its newest attempt."""

    id: int
    event: str
    commit: str
    artifacts: Path
    attempt: int = 1
    # By the job's key, and then by the name of its row.
    jobs: dict = field(default_factory=dict)

    def result_of(self, key):
        results = {job.result for job in self.jobs[key].values()}
        return next((result for result in ("failure", "success") if result in results), "skipped")

    def job(self, key):
        return self.jobs[key][key]

    def expect(self, **results):
        __tracebackhide__ = True
        logs = "".join(job.log for rows in self.jobs.values() for job in rows.values())
        assert {key: self.result_of(key) for key in results} == results, logs
        return self


class GitHub:
    """The service and its runners, for the repository of a workspace.

    `engine` is `docker` or `kubernetes`. `cards` has npu-smi's table for each label of a runner that has cards.
    """

    def __init__(self, repo, workflow, engine, cards):
        self.repo = repo
        self.workflow = yaml.safe_load(workflow.read_text())
        self.engine = engine
        self.cards = cards
        self.folder = repo.root.parent / "github"
        self.caches = []
        # Variables that every runner has.
        self.env = {}
        # The names of jobs that count as passed, and aren't carried out.
        self.taken_as_passed = ()
        self._runs = 0

    def start(self, event, lose=()):
        """Run the workflow on HEAD. The runners of the rows in `lose` die before their first step."""
        self._runs += 1
        run = WorkflowRun(self._runs, event, self.repo.git("rev-parse", "HEAD"), self.folder / f"artifacts{self._runs}")
        run.artifacts.mkdir(parents=True)
        return self._carry_out(run, lose)

    def rerun_failed_jobs(self, run):
        run.attempt += 1
        return self._carry_out(run, ())

    def _carry_out(self, run, lose):
        repeated = set()
        for key, table in self.workflow["jobs"].items():
            needs = as_list(table.get("needs", []))
            earlier = run.jobs.get(key, {})
            if repeated.intersection(needs):
                earlier = {}
            contexts = self._make_contexts(run, needs)
            needs_passed = all(run.result_of(need) == "success" for need in needs)
            if not should_run(table, contexts, needs_passed):
                run.jobs[key] = {key: Job(key, {})}
                continue
            run.jobs[key] = {}
            for row in list_rows(table, contexts):
                name = fill(table.get("name", key), contexts | {"matrix": row})
                job = earlier.get(name, Job(name, row))
                if name in lose:
                    job.result = "failure"
                elif name in self.taken_as_passed:
                    job.result = "success"
                elif job.result != "success":
                    job = Runner(self, run, table, contexts | {"matrix": row}).run_job(Job(name, row))
                    repeated.add(key)
                run.jobs[key][name] = job
        return run

    def _make_contexts(self, run, needs):
        return {
            "github": {"event_name": run.event, "run_id": run.id, "run_attempt": run.attempt, "token": "token"},
            "vars": {"CARDLANE_SOURCE": CARDLANE_SOURCE},
            "needs": {
                need: {"result": run.result_of(need), "outputs": next(iter(run.jobs[need].values())).outputs}
                for need in needs
            },
        }


class Runner:
    """The machine of one job."""

    def __init__(self, github, run, table, contexts):
        self.github = github
        self.run = run
        self.table = table
        self.label = str(look_up_whole(table["runs-on"], contexts))
        self.image = fill(table.get("container", {}).get("image", ""), contexts)
        self.folder = github.folder / "runners" / re.sub(r"\W", "_", self.label)
        self.workspace = self.folder / "work"
        self.temp = self.folder / "temp"
        self.contexts = contexts | {"runner": {"temp": str(self.temp)}, "steps": {}}
        # For each path in the container, the folder that stands for it.
        self.mounts = {}
        self.env = {}

    def run_job(self, job):
        self._set_up()
        job.result = "success"
        for step in self.table["steps"]:
            if not should_run(step, self.contexts, job.result == "success"):
                continue
            if "uses" in step:
                self._use_action(step["uses"].partition("@")[0], self._fill_table(step.get("with", {})))
                continue
            outcome = self._run_script(step)
            job.steps[step.get("name", step["run"])] = outcome
            if outcome.status != 0:
                job.result = "failure"
        job.outputs = self._fill_table(self.table.get("outputs", {}))
        return job

    def _set_up(self):
        for name in ("work", "programs", "host", "home"):
            shutil.rmtree(self.folder / name, ignore_errors=True)
            (self.folder / name).mkdir(parents=True)
        # A runner on a Docker host can't delete what root wrote in an earlier container.
        if not (self.image and self.github.engine == "docker"):
            shutil.rmtree(self.temp, ignore_errors=True)
        self.temp.mkdir(exist_ok=True)

        self.env = without_coverage(self.github.repo.env) | {
            "PATH": os.pathsep.join(
                [str(self._write_programs()), str(Path(sys.executable).parent), "/usr/bin", "/bin"]
            ),
            "CI": "true",
            "GITHUB_ACTIONS": "true",
            "GITHUB_RUN_ATTEMPT": str(self.run.attempt),
            "GITHUB_WORKSPACE": str(self.workspace),
            "GIT_CONFIG_GLOBAL": str(self.folder / "home/.gitconfig"),
            "PIP_CALLS": str(self.github.folder / "pip-calls"),
            "RUNNER_TEMP": str(self.temp),
            **self.github.env,
        }
        self.env.pop("LD_LIBRARY_PATH", None)
        if self.image:
            self.env["GIT_TEST_ASSUME_DIFFERENT_OWNER"] = "1"
        if self.label in self.github.cards:
            self._attach_cards()
        self.env |= self._fill_table(self.github.workflow.get("env", {})) | self._fill_table(self.table.get("env", {}))

    def _write_programs(self):
        programs = self.folder / "programs"
        command = shlex.join(module_command(sys.executable, "cardlane"))
        cardlane = self.github.repo.program(self.folder / "host/cardlane", f'#!/bin/sh\nexec {command} "$@"\n')
        pip = PIP.format(source=CARDLANE_SOURCE, cardlane=shlex.quote(str(cardlane)))
        python = PYTHON.format(python=shlex.quote(sys.executable))
        for name, text in {"pip": pip, "pipx": pip, "python": python, "python3": python}.items():
            self.github.repo.program(programs / name, text)
        return programs

    def _attach_cards(self):
        """Install a driver on the host, and show the job as much of it as its engine would."""
        repo = self.github.repo
        host = self.folder / "host"
        libraries = f"{host}{DRIVER}/lib64/common"
        repo.write(host / "fake/info", self.github.cards[self.label])
        repo.write(host / "fake/status", "0")
        fake = repo.program(host / "fake/npu-smi", NPU_SMI)
        repo.program(host / "usr/local/sbin/npu-smi", NPU_SMI_OF_DRIVER.format(libraries=libraries, fake=fake))

        container = self.table.get("container", {})
        if self.github.engine == "kubernetes":
            assert self.image, "Jobs without a job container are forbidden on this runner."
            assert "volumes" not in container, "Volume mounts outside of the work folder are not supported."
        if self.image and self.github.engine == "docker":
            assert "--privileged" in container["options"].split()
            for volume in container["volumes"]:
                source, target, *_ = volume.split(":")
                self.mounts[target] = f"{host}{source}"
            return
        self.mounts[DRIVER] = f"{host}{DRIVER}"
        self.env["PATH"] += f"{os.pathsep}{host}/usr/local/sbin"
        if not self.image:
            self.env["LD_LIBRARY_PATH"] = libraries

    def _fill_table(self, table):
        return {key: fill(value, self.contexts) for key, value in table.items()}

    def _run_script(self, step):
        script = fill(step["run"], self.contexts)
        for target, source in self.mounts.items():
            script = script.replace(target, source)
        files = {name: self.folder / "home" / name for name in ("GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "script")}
        for file in files.values():
            file.write_text("")
        files["script"].write_text(script)

        shell = step.get("shell", self.github.workflow.get("defaults", {}).get("run", {}).get("shell"))
        # A login shell would read the profile of this machine, and not that of the image.
        words = SHELLS.get(shell, shell).replace("bash -el", "bash --noprofile -el").split()
        command = [word.format(files["script"]) for word in words]
        env = self.env | self._fill_table(step.get("env", {}))
        env |= {name: str(file) for name, file in files.items() if name.startswith("GITHUB_")}
        done = subprocess.run(
            command,
            cwd=self.workspace,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=STEP_SECONDS,
            check=False,
        )
        self.contexts["steps"][step.get("id")] = {"outputs": read_assignments(files["GITHUB_OUTPUT"])}
        self.env |= read_assignments(files["GITHUB_ENV"])
        self.env["PATH"] = os.pathsep.join([*files["GITHUB_PATH"].read_text().splitlines(), self.env["PATH"]])
        return Outcome(done.returncode, done.stdout, done.stderr)

    def _use_action(self, action, inputs):
        actions = {
            "actions/checkout": self._check_out,
            "actions/setup-python": lambda inputs: None,
            "actions/upload-artifact": self._upload,
            "actions/download-artifact": self._download,
            "actions/cache/save": self._save_cache,
            "actions/cache/restore": self._restore_cache,
        }
        actions[action](inputs)

    def _check_out(self, inputs):
        repo = self.github.repo
        repo.git("clone", "--quiet", "--shared", "--no-checkout", repo.root, self.workspace)
        repo.git("checkout", "--quiet", self.run.commit, cwd=self.workspace)
        if inputs.get("fetch-depth") != "0":
            (self.workspace / ".git/shallow").write_text(f"{self.run.commit}\n")

    def _upload(self, inputs):
        source = self.workspace / inputs["path"]
        if not any(path.is_file() for path in source.rglob("*")):
            return
        artifact = self.run.artifacts / inputs["name"]
        if inputs.get("overwrite") == "true":
            shutil.rmtree(artifact, ignore_errors=True)
        shutil.copytree(source, artifact, ignore=shutil.ignore_patterns(".*"))

    def _download(self, inputs):
        for name in fnmatch.filter(os.listdir(self.run.artifacts), inputs["pattern"]):
            target = self.workspace / inputs["path"]
            if inputs.get("merge-multiple") != "true":
                target /= name
            shutil.copytree(self.run.artifacts / name, target, dirs_exist_ok=True)

    def _save_cache(self, inputs):
        stored = shutil.copytree(inputs["path"], self.github.folder / "caches" / inputs["key"])
        self.github.caches.append((inputs["path"], stored))

    def _restore_cache(self, inputs):
        # A cache is found only under the path from which it was saved.
        for path, stored in reversed(self.github.caches):
            if path == inputs["path"] and stored.name.startswith((inputs["key"], inputs["restore-keys"])):
                shutil.copytree(stored, path)
                return


def as_list(value):
    if isinstance(value, list):
        return value
    return [value]


def as_text(value):
    if isinstance(value, bool):
        return json.dumps(value)
    return str(value)


def look_up(name, contexts):
    value = contexts
    for key in name.strip().split("."):
        value = value.get(key, {})
    if value == {}:
        return ""
    return value


def look_up_whole(text, contexts):
    """Return the value of a text that is one name in `${{ }}`, which may be a list. Return any other text as it is."""
    expression = EXPRESSION.fullmatch(text)
    if expression:
        return look_up(expression[1], contexts)
    return text


def evaluate(expression, contexts):
    return evaluate_operators(expression.replace("always()", "true"), lambda name: as_text(look_up(name, contexts)))


def fill(value, contexts):
    return EXPRESSION.sub(lambda expression: evaluate(expression[1], contexts), as_text(value))


def should_run(job_or_step, contexts, all_has_passed):
    condition = job_or_step.get("if", "true")
    is_true = is_truthy(evaluate(condition, contexts))
    assert is_true is not None, condition
    return is_true and (all_has_passed or "always()" in condition)


def list_rows(table, contexts):
    if "strategy" not in table:
        return [{}]
    name = re.fullmatch(r"\$\{\{ fromJSON\((.*)\) \}\}", table["strategy"]["matrix"])[1]
    rows = json.loads(look_up(name, contexts))["include"]
    assert rows, "GitHub refuses an empty matrix."
    return rows


def read_assignments(file):
    return dict(line.split("=", 1) for line in file.read_text().splitlines())
