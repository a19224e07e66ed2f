"""Reading and checking `[tool.cardlane]`."""

import pytest

from cardlane.config import AscendSettings, Lane, VirtualSettings, load_project
from cardlane.errors import UsageError

LANE = "[tool.cardlane.lanes.x]\ncards = 2\n"


@pytest.fixture
def load(tmp_path):
    def write_and_load(text):
        (tmp_path / "pyproject.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_project(tmp_path)

    return write_and_load


def test_every_key(load):
    project = load("""
        [tool.cardlane.lanes.2cards]
        cards = 2
        paths = ["tests/e2e", "tests/test_a.py::test_b[x/../y]"]
        suites = ["hccl", "aclgraph"]
        chip = 950
        timeout = 60
        env = { A = "b", N = 1 }
        python = "/opt/python"
        default = false
        prepare = "python 'my tools/fetch.py'"
        exclusive = ["**/test_latency.py"]
        skip = { "./tests/test_x.py" = "the reason" }
        needs-card = { './tests\\test_y.py::test_z[a/b]' = "real weights" }
        [tool.cardlane.ascend]
        health = ["OK", "Warning"]
        idle-memory-mb = { A2 = 7000 }
        npu-smi-timeout = 2.5
        drain-timeout = 9
        set-env = "/opt/cann/set_env.sh"
        [tool.cardlane.virtual]
        vllm-ascend = "v0.23.0"
        packages = ["numba", " pytest >= 8, <9 "]
        tiny-models = true
        recipes = "./tools/recipes/"
        warm-start = false
    """)
    assert project.lanes["2cards"] == Lane(
        name="2cards",
        cards=2,
        paths=("tests/e2e", "tests/test_a.py::test_b[x/../y]"),
        suites=("hccl", "aclgraph"),
        chip="950",
        timeout=60,
        env={"A": "b", "N": "1"},
        python="/opt/python",
        default=False,
        prepare=("python", "my tools/fetch.py"),
        exclusive=("**/test_latency.py",),
        skip={"tests/test_x.py": "the reason"},
        needs_card={"tests/test_y.py::test_z[a/b]": "real weights"},
    )
    assert project.ascend == AscendSettings(("ok", "warning"), {"a2": 7000}, 2.5, 9, ("/opt/cann/set_env.sh",))
    assert project.virtual_versions == {"vllm-ascend": "0.23.0"}
    assert project.virtual == VirtualSettings(("numba", "pytest<9,>=8"), True, ("tools/recipes",), False)


def test_the_keys_for_static_checks(load):
    check = load("""
        [tool.cardlane.check]
        lists = "./ci/nightly.yaml"
        launchers = { start = ["nodes", 2], run = 1 }
        versions = { vllm = ["v0.23.0", "0.24.0rc1"] }
        ignore = { "tests/multi/" = "Fixed-Port" }
    """).check
    assert check.skip_days == 14
    assert check.lists == ("ci/nightly.yaml",)
    assert check.launchers == {"start": ("nodes", 2), "run": (1,)}
    assert check.versions == {"vllm": ("0.23.0", "0.24.0rc1")}
    assert check.ignore == {"tests/multi": ("fixed-port",)}


def test_one_memory_limit_applies_to_every_chip(load):
    limits = load("[tool.cardlane.ascend]\nidle-memory-mb = 9000").ascend.idle_memory_mb
    assert limits["a3"] == limits["unknown"] == 9000


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + LANE + 'paths = ["tests/e2e"]\nchip = "a3"',
        (LANE + 'paths = ["tests/e2e"]  # 两张卡\nchip = "a3"\n').replace("\n", "\r\n"),
        LANE + 'paths = "./tests/e2e/"\nchip = "A3"',
        LANE + "paths = ['tests\\e2e', ' tests//e2e']\nchip = 'a3'",
    ],
)
def test_a_config_as_people_write_it(load, text):
    assert load(text).lanes == {"x": Lane("x", 2, paths=("tests/e2e",), chip="a3")}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (LANE + "pahts = []", "tool.cardlane.lanes.x.pahts is not a known key.\nDid you mean 'paths'?"),
        ("[tool.cardlane.lane.x]", "Did you mean 'lanes'?"),
        ("[tool.cardlane.lanes.x]", "x.cards is missing"),
        ("[tool.cardlane.lanes.x]\ncards = 0", "x.cards must be a whole number from 1 to 1024, not 0"),
        ("[tool.cardlane.lanes.x]\ncards = true", "not True"),
        ("[tool.cardlane.lanes]\nx = 2", "lanes.x must be a table"),
        ('[tool.cardlane.lanes."a/b"]\ncards = 1', "is not a valid lane name"),
        (LANE + 'suites = ["hcl"]', "Did you mean 'hccl'?"),
        ('[tool.cardlane.lanes.x]\ncards = 1\nsuites = ["hccl"]', "needs 2 cards; the lane has 1"),
        (LANE + 'chip = "gpu"', "Choose from: 310, 310b"),
        (LANE + 'chip = "910B3"', "is 'a2'"),
        (LANE + "timeout = nan", "x.timeout must be a number of seconds"),
        (LANE + 'default = "no"', "true or false"),
        (LANE + "paths = [1]", "a list of strings"),
        (LANE + 'paths = ["../other"]', "not a path inside the project"),
        (LANE + 'paths = ["/tests"]', "not a path inside the project"),
        (LANE + "env = { A = true }", "x.env.A must be a string"),
        (LANE + 'env = { "A=" = "b" }', "not a valid name for an environment variable"),
        (LANE + 'env = { ASCEND_RT_VISIBLE_DEVICES = "0,1" }', "would override the lease"),
        (LANE + 'prepare = "echo \'a"', "can't be split"),
        (LANE + "needs_card = {}", "Did you mean 'needs-card'?"),
        (LANE + 'needs-card = ["a.py"]', "needs-card must be a table"),
        (LANE + 'needs-card = { "a.py" = " " }', "has no reason"),
        ('[tool.cardlane.virtual]\npackages = ["--index-url=x"]', "not a requirement"),
        ("[tool.cardlane.virtual]\ntiny_models = true", "Did you mean 'tiny-models'?"),
        ("[tool.cardlane.ascend]\nhealth = []", "no card could be used"),
        ('[tool.cardlane.virtual]\nvllm = ">=0.2"', "one exact version"),
        ('[tool.cardlane.lint]\nprotected-imports = ["a/b.py"]', "not a module name"),
        ("[tool.cardlane.typecheck]\npython-versions = [3.10]", "a list of strings"),
        ('[tool.cardlane.typecheck]\npython-versions = "py310"', "not a version such as"),
        ("[tool.cardlane.unit]\nfloor = 120", "a percentage"),
        ('[tool.cardlane.check]\nlaunchers = { "a.b" = 1 }', "not the name of a function or class"),
        ("[tool.cardlane.check]\nlaunchers = { a = [-1] }", "by position from 0, not [-1]"),
        ('[tool.cardlane.check]\nversions = { vllm = ">=1" }', "must list exact versions"),
        ("[tool.cardlane.check]\nskip-days = 0", "a whole number from 1 to 3650"),
        (LANE + "cards = 3", "not valid TOML"),
        (LANE.encode("utf-16"), "not UTF-8"),
        pytest.param("x = " + "[" * 5000 + "]" * 5000, "", id="deep"),
        pytest.param("#" * (1 << 21), "larger than the limit", id="large"),
    ],
)
def test_a_mistake_is_named_with_its_file(load, tmp_path, text, complaint):
    with pytest.raises(UsageError) as error:
        load(text)
    assert str(error.value).startswith(str(tmp_path / "pyproject.toml"))
    assert complaint in str(error.value)


def test_the_root_is_found_from_below_but_not_beyond_the_repository(load, tmp_path):
    load(LANE)
    for folder in ("package/src", "other/.git"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "package/pyproject.toml").write_text("[project]")
    assert load_project(tmp_path / "package/src").root == tmp_path
    assert load_project(tmp_path / "other").lanes == {}


def test_a5_is_the_chip_950(load):
    project = load(LANE + 'chip = "A5"\n[tool.cardlane.ascend]\nidle-memory-mb = { a5 = 7000 }')
    assert project.lanes["x"].chip == "950"
    assert project.ascend.idle_memory_mb == {"950": 7000}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("scaled-timeout = 2", "scaled-timeout must be a table"),
        ("scaled-timeout = { factor = 0.5 }", "factor must be a number from 1 to 100"),
        ("scaled-timeout = { factor = nan }", "factor must be a number from 1 to 100"),
        ("scaled-timeout = { extra = -1 }", "extra must be a number of seconds"),
        ("test-timeout = 0", "test-timeout must be a number of seconds"),
        ("card-env = { MASTER_PORT = 1 }", "MASTER_PORT can't be set only for real cards"),
        ("card-env = { ASCEND_RT_VISIBLE_DEVICES = 1 }", "would override the lease"),
    ],
)
def test_bad_limits_and_card_variables(load, line, message):
    with pytest.raises(UsageError, match=message):
        load(LANE + line)
