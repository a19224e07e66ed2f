"""cardlane right after `init` in vllm-ascend. CARDLANE_CLONE names a full clone of it, which is only read."""

import json
import os
import re
import sys
from collections import Counter
from xml.etree import ElementTree

import pytest

from cardlane.adopt.init.toml_edit import add_to_table
from cardlane.backends.virtual.environment import build_virtual_python
from cardlane.config import load_project
from cardlane.lanes.patterns import covers_file
from cardlane.paths import module_command
from cardlane.pythons.dist_info import write_dist_info
from cardlane.vllm_ascend_project.checkout import find_checkout
from support.workspace import REPOSITORY

pytestmark = [
    pytest.mark.opt_in,
    pytest.mark.skipif(not os.environ.get("CARDLANE_CLONE"), reason="CARDLANE_CLONE names no clone of vllm-ascend"),
]

LOOPBACK_ONLY = str(REPOSITORY / ".ci/loopback-only")
COMMIT = "182b75ea84"
TOO_MANY = """
from tests.e2e.conftest import VllmRunner

def test_new():
    with VllmRunner("model", tensor_parallel_size=4):
        pass
"""
UNIT_NEEDS = ("pytest<9", "pytest-mock", "pytest-asyncio", "quart", "decorator", "modelscope")
# It imports Ray.
LEFT_OUT = "--ignore-glob=*/test_npu_ipc_engine.py"
HOUR = 3600


def adopt(repo, revision):
    objects = repo.git("rev-parse", "--path-format=absolute", "--git-path", "objects", cwd=os.environ["CARDLANE_CLONE"])
    repo.write(".git/objects/info/alternates", objects)
    repo.git("checkout", "--quiet", repo.git("rev-parse", f"{revision}^{{commit}}", cwd=os.environ["CARDLANE_CLONE"]))
    repo.cardlane("init").expect(0)
    return load_project(repo.root)


def nox(repo, session, *words, before=(), **env):
    command = [*before, sys.executable, "-m", "nox", "--script-mode=none", "-s", session, "--"]
    return repo.cardlane(*words, command=command, timeout=HOUR, PYTHONPATH=str(REPOSITORY / "tooling"), **env)


def activate(repo, scripts, lender, without):
    """Put a venv first on PATH, with the packages of a virtual backend's environment behind its own."""
    (borrowed := repo.root.parent / "borrowed").mkdir()
    for package in site_packages(lender.parent).iterdir():
        if not re.fullmatch(without, package.name):
            (borrowed / package.name).symlink_to(package)
    (site_packages(scripts) / "borrowed.pth").write_text(str(borrowed))
    repo.env["PATH"] = f"{scripts}:{repo.env['PATH']}"


def site_packages(scripts):
    return next(scripts.parent.glob("lib/*/site-packages"))


def test_its_lanes_checks_and_plan(repo):
    lanes = adopt(repo, COMMIT).lanes.values()
    default = {lane.name: lane.chip for lane in lanes if lane.default}
    assert default == {
        "1card": "a2",
        **dict.fromkeys(["2cards", "4cards", "8cards"], "a3"),
        **dict.fromkeys(["1card-310p", "4cards-310p"], "310p"),
        "ut-1card": "a2",
        "ut-2cards": "a3",
    }
    assert {"nightly-1card", "nightly-models"} <= {lane.name for lane in lanes}
    repo.cardlane("init").expect(0, "nothing was changed")
    repo.cardlane("check").expect(0)
    nox(repo, "lint").expect(0)

    jobs = json.loads(repo.cardlane("plan", "--cards", 8, "--json").expect(0).stdout)["jobs"]
    patterns = ("tests/e2e/pull_request/**/test_*.py", "tests/ut/**/a2/**/test_*.py", "tests/ut/**/a3_2/**/test_*.py")
    files = {str(file.relative_to(repo.root)) for pattern in patterns for file in repo.root.glob(pattern)}
    assert sorted(job["target"] for job in jobs) == sorted(files - {test for lane in lanes for test in lane.skip})

    repo.write("tests/e2e/pull_request/two_card/test_new.py", TOO_MANY)
    repo.cardlane("check").expect(1, "two_card/test_new.py:5: too-many-cards")


def test_its_settings_for_ci_are_brought_over(repo):
    project = adopt(repo, COMMIT)
    lanes = project.lanes
    assert [lanes[name].shards for name in ("1card", "2cards", "4cards", "8cards")] == [5, 3, 3, 1]
    assert project.coverage_config == "tests/coveragerc"
    for lane in lanes.values():
        if lane.default:
            assert lane.runner
            assert "/cann:9.1.0-" in lane.image
            assert {"HF_HUB_OFFLINE", "VLLM_USE_MODELSCOPE", "VLLM_WORKER_MULTIPROC_METHOD"} <= set(lane.card_env)
            assert lane.scaled_timeout
            assert not lane.env
    assert lanes["weekly-models"].watch == ("tests/e2e/weekly/single_node/configs",)

    def is_ignored(path):
        return any(covers_file(entry, path) for entry in project.changes.ignore)

    assert is_ignored(".github/ISSUE_TEMPLATE/config.yml")
    assert is_ignored(".github/workflows/scripts/test_config.yaml")
    assert not is_ignored(".github/vllm-main-verified.commit")
    assert not is_ignored(".github/workflows/_selected_tests.yaml")
    assert not is_ignored(".github/workflows/scripts/runner_label.json")


def test_new_files_follow_its_routes(repo):
    adopt(repo, COMMIT)
    lane_by_file = {
        "tests/e2e/pull_request/one_card/lora/test_new_310p.py": "1card-310p",
        "tests/e2e/pull_request/four_card/test_new_310p.py": "4cards-310p",
        "tests/ut/worker/a3_2/test_new.py": "ut-2cards",
        "tests/ut/new/deep/a2/test_new.py": "ut-1card",
    }
    for file in lane_by_file:
        repo.write(file, "def test_new(): pass")
    jobs = json.loads(repo.cardlane("plan", "--cards", 8, "--json").expect(0).stdout)["jobs"]
    new_jobs = [(job["target"], job["lane"]) for job in jobs if job["target"] in lane_by_file]
    assert sorted(new_jobs) == sorted(lane_by_file.items())


def test_typecheck_reports_what_its_own_script_does(repo, venv_with):
    python = build_virtual_python(adopt(repo, COMMIT))
    activate(repo, venv_with("--requirement", repo.root / "requirements-lint.txt"), python, without="vllm.*")
    (repo.root / "vllm-empty").mkdir()
    (repo.root / "vllm-empty/vllm").symlink_to(site_packages(python.parent) / "vllm")

    def errors(text):
        return Counter(line for line in text.splitlines() if ": error: " in line)

    ours = nox(repo, "typecheck", MYPY_CACHE_DIR="../our-cache")
    # With 0 its script goes on after a failure.
    loop = 'for version in 3.10 3.11 3.12; do PYTHONPATH="$PWD/vllm-empty" tools/mypy.sh 0 $version; done'
    theirs = repo.cardlane("-c", loop, command=["bash"], timeout=HOUR, MYPY_CACHE_DIR="../their-cache")
    print(re.findall("^(?:typecheck|Found|Success).*", ours.stdout, re.MULTILINE))
    assert errors(ours.expect(1, "of 9 runs passed").stdout) == errors(theirs.stdout) != {}


def test_unit_counts_what_plain_pytest_does(repo, venv_with):
    project = adopt(repo, "v0.23.0")
    versions = {"torch": "2.10.0", "torchvision": "0.25.0"}
    config = add_to_table(project.config_file, repo.read("pyproject.toml"), ("tool", "cardlane", "virtual"), versions)
    repo.write("pyproject.toml", config)
    python = build_virtual_python(load_project(project.root))
    activate(repo, scripts := venv_with(*UNIT_NEEDS), python, without="triton.*|_?pytest.*")
    # What `pip install -e .` would leave, which needs CANN. vLLM finds its platform through the entry points.
    write_dist_info(site_packages(scripts), "vllm_ascend", "0.23.0", find_checkout(project).entry_points())
    repo.write("vllm_ascend/_build_info.py", "__device_type__ = 'A2'")
    del repo.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]

    def counts(text):
        return re.findall(r"^=+ (\d+ .*?)(?:, \d+ warnings?)? in ", text, re.MULTILINE)[-1]

    on_cards = ["--ignore-glob=*/a2", "--ignore-glob=*/a3_2"]
    plain = repo.cardlane(
        "tests/ut", LEFT_OUT, *on_cards, command=[LOOPBACK_ONLY, "pytest"], timeout=HOUR, **project.unit.tool.env
    )
    # Once with a network and no test, which builds the environment that lends coverage.
    nox(repo, "unit", "--version")
    ours = nox(repo, "unit", LEFT_OUT, before=[LOOPBACK_ONLY])
    print(counts(plain.stdout), re.findall("TOTAL.*", ours.stdout))
    assert counts(ours.expect(0).stdout) == counts(plain.expect(0).stdout)
    measured = ElementTree.parse(repo.root / "coverage.xml").iter("class")
    assert any(it.get("filename").endswith("acl_graph.py") and float(it.get("line-rate")) for it in measured)


@pytest.mark.parametrize("is_broken", [False, True])
def test_aclgraph_tries_the_checkouts_own_code(repo, is_broken):
    # Built here, because the run itself has no network.
    build_virtual_python(adopt(repo, COMMIT))
    source = "vllm_ascend/compilation/acl_graph.py"
    if is_broken:
        repo.write(source, repo.read(source).replace("entry.aclgraph.replay()", "pass"))
    command = [LOOPBACK_ONLY, *module_command(sys.executable, "cardlane")]
    outcome = repo.run("--backend", "virtual", "--suite", "aclgraph", command=command, timeout=HOUR)
    print(repo.cases())
    outcome.expect(*((1, "never replayed a graph") if is_broken else (0, "4 passed")))
    assert repo.properties()["vllm-ascend"] == f"0+checkout.g{COMMIT}{'.dirty' if is_broken else ''}"
    assert repo.properties()["vllm"] == "0.27.1"
