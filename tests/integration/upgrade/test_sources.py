"""Getting a version's sources, with the real pip and git."""

import contextlib
import functools
import http.server
import importlib.util
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from packaging.version import Version

from cardlane.errors import HostError, UsageError
from cardlane.upgrade.folders import open_folder
from cardlane.upgrade.releases import COMPLETION_MARK, fetch_release, releases_folder
from support.in_process import without_coverage
from support.upstream import build_wheel

FILES = {"engine/__init__.py": "x = 1"}


@pytest.fixture(autouse=True)
def _use_the_workspaces_variables(space, wheels):
    with mock.patch.dict(os.environ, without_coverage(space.env), clear=True):
        yield


def fetch(version="1.0"):
    return fetch_release("big-engine", Version(version))


def use_index(port):
    del os.environ["PIP_NO_INDEX"]
    os.environ.update(PIP_INDEX_URL=f"http://127.0.0.1:{port}/", PIP_RETRIES="0")


@contextlib.contextmanager
def serving_as_index(folder):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        use_index(server.server_port)
        try:
            yield
        finally:
            server.shutdown()


def test_a_release_is_downloaded_once_and_then_needs_no_pip(wheels, capfd):
    build_wheel(wheels, "1.0", FILES)
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(fetch, ["1.0", "1.0"])
    assert first == second
    assert capfd.readouterr().err.count("Downloading") == 1
    assert first.import_names == ("engine",)
    assert (first.root / "engine/__init__.py").read_text() == "x = 1"

    with mock.patch("subprocess.Popen", side_effect=AssertionError):
        assert fetch("v1.0.0").root == first.root


def test_what_a_killed_download_left_is_replaced(wheels):
    build_wheel(wheels, "1.0", FILES)
    for name in ("big-engine-1/stale.py", f"big-engine-1/{COMPLETION_MARK}", "big-engine-1.partial/half.whl"):
        (releases_folder() / name).parent.mkdir(parents=True, exist_ok=True)
        (releases_folder() / name).touch()

    source = fetch()
    assert sorted(os.listdir(source.root)) == [COMPLETION_MARK, "engine"]
    assert not (releases_folder() / "big-engine-1.partial").exists()


def test_a_wheel_for_another_host_does_as_well(tmp_path):
    folder = tmp_path / "big-engine"
    build_wheel(folder, "1.0+npu", {"on_windows.py": ""}, tag="cp37-cp37m-win32")
    tag = "cp37-cp37m-manylinux2014_s390x.manylinux_2_17_s390x"
    build_wheel(folder, "1.0+npu", FILES, tag=tag, more_metadata="Requires-Python: <3.8\nRequires-Dist: absent\n")
    with serving_as_index(tmp_path):
        assert fetch().import_names == ("engine",)


def test_settings_for_installing_forbid_no_release(wheels, tmp_path):
    build_wheel(wheels, "1.0", FILES)
    constraints = tmp_path / "constraints.txt"
    constraints.write_text("big-engine==0.5\n")
    config = tmp_path / "pip.conf"
    config.write_text(f"[download]\nconstraint = {constraints}\nno-binary = :all:\nquiet = 3\n")
    os.environ.update(PIP_CONFIG_FILE=str(config), PIP_CONSTRAINT=str(constraints))
    assert fetch().version == Version("1.0")


def test_a_python_without_pip_gets_one(wheels, capfd):
    build_wheel(wheels, "1.0", FILES)
    with mock.patch.object(importlib.util, "find_spec", return_value=None):
        assert fetch().import_names == ("engine",)
    assert "has no pip" in capfd.readouterr().err


def test_a_release_that_does_not_exist_names_its_neighbours(wheels):
    build_wheel(wheels, "0.9", FILES)
    build_wheel(wheels, "1.1", FILES, tag="cp37-cp37m-win32")
    with pytest.raises(UsageError, match=r"has no release 1\.0\.\nThe nearest releases are 0\.9, 1\.1\."):
        fetch()
    assert not any(path.is_dir() for path in releases_folder().iterdir())


def test_a_package_that_the_index_lacks_is_no_fault_of_the_network(wheels):
    with serving_as_index(wheels), pytest.raises(UsageError, match="pip finds no package big-engine"):
        fetch()


def test_no_network_is_another_error():
    # The port is bound and nothing listens, so a connection is refused.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        use_index(closed.getsockname()[1])
        with pytest.raises(HostError, match=r"pip can't reach http://127\.0\.0\.1"):
            fetch()


def test_a_source_archive_is_not_opened(wheels):
    (wheels / "big_engine-1.0.tar.gz").write_text("pip would fail on this")
    with pytest.raises(UsageError, match=r"has no wheel.*\n.*name that folder"):
        fetch()


def test_another_failure_of_pip_shows_its_message(wheels, capfd):
    build_wheel(wheels, "1.0", FILES).write_text("no archive")
    with pytest.raises(HostError, match="pip could not download"):
        fetch()
    assert "is invalid" in capfd.readouterr().err


def test_a_wheel_without_code_is_an_error(wheels):
    build_wheel(wheels, "1.0", {})
    with pytest.raises(UsageError, match="has no Python module"):
        fetch()


def test_only_a_checkouts_own_tag_on_head_is_its_version(repo):
    repo.commit(files={"setup.py": "", "src/engine/__init__.py": "", "vendor/engine/__init__.py": ""})
    repo.git("tag", "v1.2.0")
    repo.git("tag", "20240101")
    for folder in (".", "src", "src/engine"):
        assert open_folder("engine", str(repo.root / folder)).version == Version("1.2.0")
    assert open_folder("engine", str(repo.root / "vendor")).version is None

    repo.commit()
    assert open_folder("engine", str(repo.root)).version is None
