"""`run --resume`: what runs again, what is carried over, and when nothing is."""

import json
import os
import shutil
import signal
import sys

import pytest

from support.tables import chips, info_table
from support.workspace import eventually, finish

# Each test notes that it has run, and fails or waits if a file of its name says so. All that is outside the project.
HELPERS = """
import os, pathlib, time

def act(name):
    control = pathlib.Path(os.environ["CONTROL"])
    with open(control / "ran", "a") as file:
        print(name, file=file)
    print("output of", name)
    while (control / f"hold-{name}").exists():
        time.sleep(0.02)
    assert not (control / f"fail-{name}").exists()
"""


class Scenario:
    """A project with the tests a1 and a2 in one file, and b1, b2 and b3 in another."""

    def __init__(self, space, **lane):
        self.space = space
        self.control = space.root.parent / "control"
        self.control.mkdir()
        space.env["CONTROL"] = str(self.control)
        space.lane(**lane)
        self.write_tests("a", 2)
        self.write_tests("b", 3)

    def write_tests(self, letter, count, more=""):
        tests = [f"def test_{letter}{number}(): act('{letter}{number}')\n" for number in range(1, count + 1)]
        self.space.write(f"tests/test_{letter}.py", HELPERS + "".join(tests) + more)

    def run(self, *words, failing=(), **env):
        for file in self.control.iterdir():
            file.unlink()
        for name in failing:
            (self.control / f"fail-{name}").touch()
        return self.space.run(*words, **env)

    def resume(self, *words, **options):
        return self.run("--resume", "out", *words, **options)

    @property
    def ran(self):
        file = self.control / "ran"
        if not file.exists():
            return []
        return sorted(file.read_text().split())


EVERYTHING = ["a1", "a2", "b1", "b2", "b3"]


@pytest.fixture
def project(quick):
    return Scenario(quick)


def test_only_what_did_not_pass_runs_and_every_report_marks_the_rest(project, quick):
    project.run("--out", "first", failing=["b2"]).expect(1)
    first_log = quick.read("first/logs/tests.test_b@main.log")
    summary = quick.root.parent / "summary"
    outcome = project.run("--resume", "first", GITHUB_STEP_SUMMARY=str(summary))
    outcome.expect(0, "CARRIED OVER tests/test_a.py [main]: 2 passed.", "5 passed", "; 4 carried over")
    assert project.ran == ["b2"]
    assert [name for name, _ in quick.starts()] == ["test_b"]
    assert quick.read("first/logs/tests.test_b@main.log") == first_log

    marked = [case.get("name") for case in quick.junit().iter("testcase") if case.find("system-out") is not None]
    assert marked == ["test_a1", "test_a2", "test_b1", "test_b3"]
    assert "Carried over from an earlier run: 2 tests" in summary.read_text()
    assert quick.read("out/report.html").count("carried over · ") == 4

    quick.cardlane("report", "first", "out", "--out", "merged").expect(0, "first is left out", "5 passed")
    shutil.rmtree(quick.root / "first")
    assert "output of a1" in quick.read("out/logs/tests.test_a@main.log")
    assert quick.read("out/logs/tests.test_b@main.log").startswith(first_log)
    assert quick.cardlane("report", "out").expect(0).last_line == outcome.last_line


def test_a_resumed_run_is_resumed_again_in_its_own_folder(project, quick):
    project.run(failing=["b1", "b2"]).expect(1)
    project.resume(failing=["b2"]).expect(1, "4 passed, 1 failed")
    project.resume("--retries", "1").expect(0, "5 passed", "4 carried over")
    assert project.ran == ["b2"]
    project.resume().expect(0, "5 passed", "5 carried over")
    assert quick.starts() == []
    assert "output of a1" in quick.read("out/logs/tests.test_a@main.log")
    assert not (quick.root / "out/cardlane-resumed-run").exists()

    # No run has measured all of test_b.py.
    quick.cardlane("report", "out", "--store-durations").expect(0, "1 of 2 jobs")
    assert "test_b.py" not in quick.read(".test_durations")


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("tests/data.yaml", "changed", "changed files: tests/data.yaml"),
        ("pkg/ops.so", "rebuilt", "changed files: pkg/ops.so"),
        ("pkg/new.json", "", "new files: pkg/new.json"),
        ("pkg/ops.so", None, "missing files: pkg/ops.so"),
        ("pyproject.toml", "[tool.cardlane.lanes.main]\ncards = 2\npaths = ['tests']\ntimeout = 99", "the config"),
    ],
)
def test_another_file_makes_everything_run(project, quick, name, text, words):
    quick.write("tests/data.yaml", "first")
    quick.write("pkg/ops.so", "built")
    project.run(failing=["b2"])
    if text is None:
        (quick.root / name).unlink()
    else:
        quick.write(name, text)
    assert "carried over" not in project.resume().expect(0, words).last_line
    assert project.ran == EVERYTHING
    assert words in quick.read("out/report.html")


@pytest.mark.parametrize(
    ("words", "env", "difference"),
    [
        (["--", "-x"], {}, "the arguments for pytest"),
        (["--label", "new"], {}, "the label (was none, is new)"),
        (["--backend", "virtual"], {}, "the backend (was ascend, is virtual)"),
        ([], {"MY_PASSWORD": "hunter2"}, "variables: MY_PASSWORD"),
    ],
)
def test_other_arguments_or_variables_make_everything_run(project, quick, words, env, difference):
    project.run(failing=["b2"])
    outcome = project.resume(*words, **env).expect(0, difference)
    assert project.ran == EVERYTHING
    assert "hunter2" not in outcome.text + quick.read("out/fingerprint.json") + quick.read("out/events.jsonl")


def test_another_chip_cann_or_package_makes_everything_run(project, quick, tmp_path):
    def install(version):
        quick.write(tmp_path / f"cann/{os.uname().machine}-linux/ascend_toolkit_install.info", f"version={version}")
        shutil.rmtree(tmp_path / "site", ignore_errors=True)
        quick.write(tmp_path / f"site/my_vllm-{version}.dist-info/METADATA", "")

    quick.env |= {"ASCEND_HOME_PATH": str(tmp_path / "cann"), "PYTHONPATH": str(tmp_path / "site")}
    install("8.1")
    project.run(failing=["b2"])
    install("8.2")
    quick.host(info_table("310p", chips(range(4))))
    project.resume().expect(0, "CANN (was 8.1, is 8.2)", "my-vllm (was 8.1, is 8.2)", "the chip (was a2, is 310p)")
    assert project.ran == EVERYTHING


def test_a_shard_is_resumed_in_a_new_checkout_on_another_host(project, quick, tmp_path):
    def name_attempt(number):
        names = ("GITHUB_RUN_ATTEMPT", "RUNNER_NAME", "HOSTNAME", "KUBERNETES_SERVICE_HOST")
        return {"ASCEND_RT_VISIBLE_DEVICES": f"{2 * number},{2 * number + 1}", **dict.fromkeys(names, str(number))}

    arguments = ["--shard", "2/2", "--resume", tmp_path / "artifact"]
    project.run("--shard", "1/2", "--out", tmp_path / "other").expect(0)
    project.run(*arguments, failing=["b2"], **name_attempt(0)).expect(1, "There is no run to resume")
    shutil.move(quick.root / "out", tmp_path / "artifact")
    quick.root = shutil.copytree(quick.root, tmp_path / "elsewhere", copy_function=shutil.copyfile)

    project.run(*arguments, **name_attempt(1)).expect(0, "2 carried over")
    assert project.ran == ["b2"]
    quick.cardlane("report", tmp_path / "other", tmp_path / "artifact", "out").expect(0, "5 passed")


def test_a_run_with_other_arguments_does_not_hide_the_first_one_in_a_report(project, quick):
    project.run("--out", "first", failing=["b2"])
    project.run("tests/test_a.py", "--resume", "first").expect(0, "the chosen jobs and tests")
    quick.cardlane("report", "first", "out").expect(1, "1 failed")


def test_what_the_tests_have_written_is_no_difference_unless_it_is_code(project, quick):
    writes = "def test_writes(): open('result.txt', 'a').write('more'); act('writes')\n"
    project.write_tests("c", 0, writes)
    project.run(failing=["writes"])
    project.resume(failing=["writes"]).expect(1, "5 carried over")
    project.resume().expect(0, "5 carried over")
    quick.write("result.txt", "the user's own")
    project.resume().expect(0, "changed files: result.txt")

    project.write_tests("c", 0, writes.replace("result.txt", "module.py"))
    project.run()
    project.resume().expect(0, "new files: module.py")


def test_under_an_ignored_path_only_tracked_files_count(repo):
    project = Scenario(repo)
    repo.host()
    repo.configure("changes", ignore=["examples"])
    repo.commit(files={"examples/offline.py": ""})
    project.run().expect(0)
    repo.write("examples/result.txt", "")
    project.resume().expect(0, "5 carried over")
    repo.write("examples/offline.py", "broken")
    project.resume().expect(0, "changed files: examples/offline.py")
    assert project.ran == EVERYTHING


def test_a_run_with_no_job_does_not_say_that_all_jobs_run(project):
    project.run("--shard", "3/3").expect(0)
    assert "all jobs run" not in project.resume("--shard", "3/3").expect(0).text


def test_a_run_does_not_replace_the_record_by_which_it_chooses(project, quick):
    project.run().expect(0)
    events = quick.events()
    project.run("--since", "HEAD", "--coverage-from", "out").expect(2, "would delete its record")
    assert quick.events() == events


def test_a_failed_teardown_makes_its_whole_file_run(project):
    fixture = "import pytest\n@pytest.fixture(scope='module', autouse=True)\ndef engine(): yield; act('teardown')\n"
    project.write_tests("b", 3, fixture)
    project.run(failing=["teardown"]).expect(1)
    project.resume().expect(0, "2 carried over")
    assert project.ran == ["b1", "b2", "b3", "teardown"]


@pytest.mark.parametrize("give_up", ["skip", "xfail"])
def test_a_failed_test_that_gives_up_without_the_others_stays_red_until_its_whole_file_passes(project, quick, give_up):
    dependent = f"""
import pytest
done = []
def test_first(): done.append(True)
def test_second():
    if not done: pytest.{give_up}("needs test_first")
    act("second")
"""
    project.write_tests("b", 1, dependent)
    project.run(failing=["second"]).expect(1)
    project.resume(failing=["second"]).expect(1, "4 passed, 1 error", "resume once more")
    quick.cardlane("report", "out").expect(1, "4 passed, 1 error")
    project.resume().expect(0, "5 passed")
    assert project.ran == ["b1", "second"]


def test_tests_with_new_ids_all_run_and_count_once(project):
    cases = "import pytest\n@pytest.mark.parametrize('n', [f'{n}-{os.getpid()}' for n in 'xy'])\n"
    project.write_tests("b", 0, cases + "def test_it(n): act(n[0])\n")
    project.run(failing=["y"]).expect(1)
    project.resume().expect(0, "4 passed", "2 carried over")
    assert project.ran == ["x", "y"]


def test_tests_that_a_stop_kept_from_running_run(project):
    project.run("--", "-x", failing=["b2"]).expect(1)
    project.resume("--", "-x").expect(0, "5 passed")
    assert project.ran == ["b2", "b3"]


def test_a_job_that_passed_need_not_fit_the_host_but_one_that_failed_must(project, quick):
    quick.lane("big", cards=4, paths=["tests/test_a.py"])
    project.run("--out", "big-passed", failing=["b2"])
    project.run("--out", "big-failed", failing=["a1"])
    quick.env["ASCEND_RT_VISIBLE_DEVICES"] = "0,1"
    project.run("--resume", "big-passed").expect(0, "5 passed")
    project.run("--resume", "big-failed").expect(3, "needs 4")
    project.run("--resume", "big-passed", OTHER="1").expect(0, "3 passed", "left out: big")


def test_with_coverage_only_whole_jobs_that_have_it_are_carried(project, quick, monkeypatch):
    monkeypatch.setattr("cardlane.runner.job_coverage.JobCoverage.enable", lambda *args: None)
    project.write_tests("c", 1)
    project.run(failing=["b2"])
    for name in ("a@main.coverage", "a@main.record.json", "b@main.coverage", "b@main.record.json"):
        quick.write(f"out/coverage/tests.test_{name}", "earlier")
    project.resume("--coverage").expect(0, "2 carried over", "no coverage for 1 job that passed")
    assert project.ran == ["b1", "b2", "b3", "c1"]
    kept = sorted(file.name for file in (quick.root / "out/coverage").iterdir() if file.read_text() == "earlier")
    assert kept == ["tests.test_a@main.coverage", "tests.test_a@main.record.json"]


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("fingerprint.json", None, "It has no fingerprint"),
        ("fingerprint.json", '{"format": "cardlane-fingerprint", "version": 2}', "from another release"),
        ("fingerprint.json", '{"format": "cardlane-fingerprint", "vers', "is damaged"),
        ("events.jsonl", '{"event": "run-st', "has no complete event"),
        ("events.jsonl", None, "There is no run to resume"),
    ],
)
def test_a_run_that_cannot_be_resumed_makes_everything_run(project, quick, name, text, words):
    project.run(failing=["b2"])
    (quick.root / "out" / name).unlink()
    if text is not None:
        quick.write(f"out/{name}", text)
    project.resume().expect(0, words)
    assert project.ran == EVERYTHING


def test_a_file_is_no_run_and_the_earlier_run_stays(project, quick):
    project.run()
    project.run("--resume", "pyproject.toml").expect(2, "is not a folder")
    project.resume("no-such-lane").expect(2)
    project.resume().expect(0, "5 carried over")


def test_a_run_that_is_too_large_for_a_fingerprint_still_runs(project, monkeypatch):
    project.run()
    monkeypatch.setattr("cardlane.runner.resume.tree.MAX_FILES", 2)
    project.resume().expect(0, "more than 2 files", "changes.ignore", "nothing is carried over")
    assert project.ran == EVERYTHING


def test_a_killed_run_is_resumed(space):
    project = Scenario(space, cards=4)
    (project.control / "hold-b2").touch()
    space.write(".test_durations", json.dumps({"tests/test_a.py": 9, "tests/test_b.py": 1}))
    process = space.start("run", "--out", "out")
    eventually(lambda: "b2" in project.ran and len(space.events("test-finished")) == 3)
    process.send_signal(signal.SIGKILL)
    finish(process)
    project.resume().expect(0, "5 passed", "3 carried over")
    assert project.ran == ["b2", "b3"]


def test_what_prepare_builds_counts_and_a_run_that_dies_there_loses_nothing(space):
    project = Scenario(space, prepare=["sh", "../build.sh"])
    space.write("../build.sh", "echo one > ops.so")
    project.run(failing=["b2"]).expect(1)

    space.write("../build.sh", "touch ../building; sleep 60")
    process = space.start("run", "--resume", "out", "--out", "out")
    eventually((space.root.parent / "building").exists)
    process.send_signal(signal.SIGKILL)
    finish(process)

    (space.root / "ops.so").unlink()
    space.write("../build.sh", "echo one > ops.so")
    project.resume().expect(0, "4 carried over")
    space.write("../build.sh", "echo two > ops.so")
    project.resume().expect(0, "changed files: ops.so")


def test_a_command_is_carried_over_only_as_a_whole(space):
    project = Scenario(space, command=[sys.executable, "-m", "pytest", "{file}"])
    project.run(failing=["b2"]).expect(1)
    project.resume().expect(0, "2 carried over")
    assert project.ran == ["b1", "b2", "b3"]
