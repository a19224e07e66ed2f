"""Which files, variables and packages count for `--resume`."""

import json
import os
import sys
import time
import venv
from pathlib import Path

import pytest

from cardlane.errors import HostError
from cardlane.runner.job_environment import JobEnvironment
from cardlane.runner.resume import digests
from cardlane.runner.resume.differences import find_outputs
from cardlane.runner.resume.packages import describe_python
from cardlane.runner.resume.tree import list_files, list_tracked
from cardlane.runner.resume.variables import digest_variables
from cardlane.store.fingerprint import Fingerprint
from support.made_up_runs import RUN_SECONDS, make_run


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CARDLANE_CACHE_DIR", str(tmp_path / "cache"))


def digest_tree(root):
    return digests.digest_files(root, list_files(root))


def test_caches_logs_and_run_folders_do_not_count_but_built_files_do(repo):
    counted = ["pkg/a.py", "pkg/ops.so", "build/lib/ops.so", "logs/parser.py", "out/notes.txt", "data/events.jsonl"]
    others = ["pkg/__pycache__/a.pyc", "run.log", "logs/today.txt", ".coverage.1", "kernel_meta/k.o", "docs/a.md"]
    others += ["env/pyvenv.cfg", "env/lib/b.py", "build/CMakeCache.txt", "build/lib/Makefile", "out/logs/a.try1"]
    for name in [*counted, *others, ".test_durations"]:
        repo.write(name, "")
    repo.write("out/events.jsonl", '{"event": "run-started"')
    repo.commit(files={".gitignore": "*\n!expected.log", "expected.log": ""})
    files = list_files(repo.root, ["docs"], list_tracked(repo.root))
    assert set(files) == {*counted, "expected.log", ".gitignore"}


def test_links_lead_to_code_but_not_into_data_or_circles(space, tmp_path):
    space.write(tmp_path / "library/a.py", "")
    space.write(tmp_path / "models/weights.bin", "")
    for name, target in {"library": "../library", "models": "../models", "self": ".", "broken": "gone"}.items():
        (space.root / name).symlink_to(target)
    (tmp_path / "library/again").symlink_to(".")
    os.mkfifo(space.root / "pipe")
    assert list(list_files(space.root)) == ["library/a.py"]


def test_the_cache_spares_reading_but_hides_no_change(space, monkeypatch):
    monkeypatch.setattr(digests, "SETTLED_SECONDS", -60)
    file = space.write("ops.so", "one")
    before = digest_tree(space.root)
    with monkeypatch.context() as patch:
        patch.setattr(digests, "MAX_BYTES_TO_READ", 0)
        assert digest_tree(space.root) == before
        status = file.stat()
        while file.stat().st_ctime_ns == status.st_ctime_ns:
            file.write_text("two")
            os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
        with pytest.raises(HostError, match=r"changes\.ignore"):
            digest_tree(space.root)
    assert digest_tree(space.root) != before


def test_a_file_that_changed_during_the_run_is_an_output_only_if_nobody_would_edit_it(repo):
    repo.commit(files={".gitignore": "ignored.*", "tracked.json": ""})
    old_files = ["tracked.json", "untracked.json", "ignored.json", "ignored.so"]
    for name in [*old_files, "new.json", "new.py"]:
        os.utime(repo.write(name, "new"), (0, RUN_SECONDS / 2))
    repo.write("later.json", "")
    earlier = Fingerprint(0, "", "", "", {}, dict.fromkeys(old_files, "old"))
    now = Fingerprint(0, "", "", "", {}, digest_tree(repo.root))
    run = make_run({"test_it": "passed"}).finish()
    assert find_outputs(repo.root, run, earlier, now, time.time()) == ("ignored.json", "new.json")


def test_what_is_built_soon_after_a_kill_is_no_output_of_the_killed_run(repo):
    killed = make_run({"test_it": "passed"}).finish()
    killed.end = None
    resumed_at = killed.last_time + 2
    os.utime(repo.write("result.json", ""), (0, resumed_at - 1))
    os.utime(repo.write("kernel.bin", ""), (0, resumed_at + 1))
    earlier = Fingerprint(0, "", "", "", {}, {})
    now = Fingerprint(0, "", "", "", {}, digest_tree(repo.root))
    assert find_outputs(repo.root, killed, earlier, now, resumed_at) == ("result.json",)


def test_a_script_that_is_no_longer_executable_differs(space):
    script = space.program(space.root / "serve.sh", "")
    before = digest_tree(space.root)
    script.chmod(0o644)
    assert digest_tree(space.root) != before


def test_variables_are_the_same_in_another_checkout_and_attempt():
    def digest(root, host, **more):
        env = {"PYTHONPATH": f"{root}/src", "HOME": f"/home/{host}", "HF_HOME": f"/home/{host}/hf", "HOSTNAME": host}
        env |= {f"{host}_PORT": "tcp://10.0.0.1:80", f"{host}_PORT_80_TCP_ADDR": "10.0.0.1", "GITHUB_RUN_ID": host}
        return digest_variables(env | more, Path(root), "salt")

    assert digest("/one", "A") == digest("/two", "B")
    assert set(digest("/one", "A")) == {"PYTHONPATH", "HF_HOME"}
    assert digest("/one", "A", VLLM_USE_V1="0") != digest("/one", "A", VLLM_USE_V1="1")


@pytest.mark.parametrize("is_editable", [True, False])
def test_a_package_from_a_folder_may_change_under_the_same_version(space, tmp_path, is_editable):
    origin = {"url": (tmp_path / "my vllm").as_uri(), "dir_info": {"editable": is_editable}}
    space.write(tmp_path / "site/my_vllm-1.0.dist-info/direct_url.json", json.dumps(origin))
    environment = JobEnvironment(sys.executable, {"PYTHONPATH": str(tmp_path / "site")}, {}, tmp_path / "own")

    def install(code, script):
        space.write(tmp_path / "my vllm/a.py", code)
        space.write(tmp_path / "site/my_vllm-1.0.dist-info/RECORD", f"a.py,{code},1\n../../bin/vllm,{script},1")
        return describe_python(environment, space.root)[1]["my-vllm"]

    assert install("one", "here") == install("one", "there") != install("two", "here")


def test_a_checkout_that_a_pth_file_adds_counts_by_its_code(space, tmp_path):
    venv.create(tmp_path / "venv", symlinks=True)
    (site_packages,) = tmp_path.glob("venv/lib/*/site-packages")
    space.write(site_packages / "easy-install.pth", str(tmp_path / "vllm"))
    space.write(tmp_path / "vllm/vllm.egg-info/PKG-INFO", "Name: vllm\nVersion: 1.0\n")
    environment = JobEnvironment(str(tmp_path / "venv/bin/python"), {"PYTHONPATH": ""}, {}, tmp_path / "own")

    def write(name, text):
        space.write(tmp_path / name, text)
        return describe_python(environment, space.root)

    assert write("vllm/a.py", "one") == write(space.root / "own.py", "") != write("vllm/a.py", "two")


def test_a_checkout_on_pythonpath_counts_by_its_code(space, tmp_path):
    environment = JobEnvironment(sys.executable, {"PYTHONPATH": str(tmp_path / "vllm")}, {}, tmp_path / "own")

    def write(name, text):
        space.write(tmp_path / "vllm" / name, text)
        return describe_python(environment, space.root)

    assert write("a.py", "one") == write("notes.txt", "") != write("a.py", "two")
