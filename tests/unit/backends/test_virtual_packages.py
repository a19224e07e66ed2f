"""Which packages the virtual backend adds for a project's tests."""

import textwrap

import pytest

from cardlane.backends.virtual.packages.choice import missing_packages
from cardlane.config import load_project
from cardlane.errors import UsageError

LANE = """
[tool.cardlane.lanes.main]
cards = 1
paths = ["tests/e2e"]
"""


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def missing(tmp_path, warnings):
    """Write a project, and return what it needs beyond a base with pytest 9, fastapi and pyzmq."""
    site = tmp_path / "base/lib/python3.11/site-packages"
    for folder in ("pytest-9.2.0.dist-info", "fastapi-0.136.3.dist-info", "fastapi", "pyzmq-27.0.dist-info", "zmq"):
        (site / folder).mkdir(parents=True)

    def find(test, files, config=""):
        for name, content in {"tests/e2e/test_a.py": test, "pyproject.toml": LANE + config, **files}.items():
            file = tmp_path / "project" / name
            file.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str):
                content = textwrap.dedent(content).encode()
            file.write_bytes(content)
        return missing_packages(load_project(tmp_path / "project"), site, warnings.append)

    return find


def test_imports_are_followed_through_conftests_helpers_and_the_projects_code(missing):
    test = """
        import os, direct.part as part
        from tests.helpers import (  # see also: commented
            first,
            second as other,
        )
        from . import sibling
        import beside, product

        def test_a():
            from lazy import thing
            pytest.importorskip("optional")
    """
    files = {
        "tests/conftest.py": """
            try: import of_conftest
            except ImportError: pass
            pytest_plugins = ['tests.plugin']
        """,
        "tests/plugin.py": "import of_plugin",
        "tests/helpers/second.py": "import os, \\\n  of_helper",
        "tests/helpers/unused.py": "import unused",
        "tests/e2e/sibling.py": "from of_sibling import *",
        "tests/e2e/beside.py": "import of_beside\n# import commented",
        "tests/unit/test_b.py": "import unused",
        "src/product/__init__.py": """
            import of_product

            def rarely():
                import unused
        """,
    }
    wanted = "direct lazy of-beside of-conftest of-helper of-plugin of-product of-sibling optional"
    files["requirements.txt"] = f"{wanted} unused commented product beside os".replace(" ", "\n")
    assert " ".join(missing(test, files)) == wanted


def test_only_declared_names_are_installed_and_never_those_that_need_hardware(missing):
    test = "import undeclared, torch, torch_npu, vllm, triton, xlite, memfabric_hybrid, ray, PIL, yaml, google.cloud.x"
    declared = "torch==2.10 torch-npu vllm triton-ascend xlite memfabric_hybrid ray Pillow PyYAML google-cloud-x"
    assert missing(test, {"requirements.txt": declared.replace(" ", "\n")}) == ["google-cloud-x", "pillow", "pyyaml"]


def test_the_files_and_options_of_each_kind_of_lane_count(missing):
    config = """
        exclude = ["**/test_left_out.py"]
        args = ["--timeout=5"]
        [tool.cardlane.lanes.script]
        cards = 1
        command = ["torchrun", "scripts/train.py"]
    """
    files = {
        "tests/e2e/test_left_out.py": "import unwanted",
        "scripts/train.py": "import wanted",
        "requirements.txt": "wanted\nunwanted\npytest-timeout",
    }
    assert sorted(missing("", files, config)) == ["pytest-timeout", "wanted"]


def test_what_the_base_has_stays(missing):
    assert missing("import fastapi, zmq, pytest", {"requirements.txt": "fastapi<0.124\nzmq\npytest>=6"}) == []


@pytest.mark.parametrize(
    ("pin", "expected"),
    [("<9", ["pytest<9"]), ("==8.3.2", ["pytest==8.3.2"]), ("~=8.1", ["pytest~=8.1"]), ("==7.4.0", []), ("<8", [])],
)
def test_pytest_follows_the_project_unless_cardlane_cannot_use_that_version(missing, pin, expected):
    assert missing("", {"requirements.txt": f"pytest{pin}"}) == expected


def test_a_plugin_is_installed_where_tests_or_settings_use_it(missing):
    test = """
        @pytest.mark.asyncio
        async def test_a(mocker):
            pass
    """
    settings = """
        [tool.pytest.ini_options]
        timeout = 60
        addopts = "-n 2"
        markers = ["slow: left out of cov"]
    """
    plugins = "pytest-asyncio\npytest_mock\npytest-timeout\npytest-xdist\npytest-cov\npytest-randomly"
    found = missing(test, {"requirements-dev.txt": plugins}, settings)
    assert found == ["pytest-asyncio", "pytest-mock", "pytest-timeout", "pytest-xdist"]


def test_versions_come_from_the_test_requirements_first(missing):
    files = {
        "requirements.txt": "a==1\nb==1\nc>=1",
        "tests/requirements.txt": "-r ../more/common.txt\n--constraint=../more/limits.txt\na==2\nb[fast]",
        "more/common.txt": "-r ../tests/requirements.txt\nd>=1\ne; python_version < '3.11'",
        "more/limits.txt": "d<3\nonly_limited==1",
    }
    config = """
        [dependency-groups]
        test = ["c<2", { include-group = "other" }]
        other = ["f"]
        [project.optional-dependencies]
        extra = ["g @ https://example.invalid/g.zip ; python_version == '3.11'"]
    """
    found = missing("import a, b, c, d, e, f, g, only_limited", files, config)
    assert found[:5] == ["a==2", "b[fast]==1", "c<2", "d<3,>=1", "f"]
    assert [line.replace(" ", "") for line in found[5:]] == ["g@https://example.invalid/g.zip"]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffSome_Package == 1.0\r\n".encode(),
        "some-package==1.0\r\n".encode("utf-16"),
        "# 测试\nsome.package==1.0  # 版本".encode("gbk"),
        b"--extra-index-url https://example.invalid\n-e .\n./wheel.whl\n  some-package==1.0 \\\r\n  --hash=sha256:00",
    ],
)
def test_requirements_as_people_save_them(missing, warnings, content):
    assert missing("import some_package", {"requirements.txt": content}) == ["some-package==1.0"]
    assert warnings == []


def test_a_file_that_cannot_be_read_is_named_and_the_rest_counts(missing, warnings):
    assert missing("import a", {"requirements.txt": "-r gone.txt\na"}) == ["a"]
    assert len(warnings) == 1
    assert "gone.txt" in warnings[0]


def test_a_line_that_is_no_requirement_is_named(missing, warnings):
    assert missing("import a, b", {"requirements.txt": "a=1.0\nb"}) == ["b"]
    assert warnings == ["Warning: 'a=1.0' in requirements.txt is not a valid requirement, so cardlane ignores it."]


def test_the_setting_adds_packages_and_outranks_the_projects_version(missing):
    config = '[tool.cardlane.virtual]\npackages = ["a==2", "ray", "fastapi>=0.100"]'
    assert missing("import a", {"requirements.txt": "a==1"}, config) == ["a==2", "ray"]


@pytest.mark.parametrize(("name", "cause"), [("Torch==2.1", "sets up itself"), ("torch_npu", "needs CANN or CUDA")])
def test_the_setting_cannot_name_what_is_never_installed(missing, name, cause):
    with pytest.raises(UsageError, match=cause):
        missing("", {}, f'[tool.cardlane.virtual]\npackages = ["{name}"]')
