"""Tell tests from chores, by the names of programs and scripts."""

import posixpath
import re

from cardlane.checks.ci.expressions import BLANK
from cardlane.checks.ci.tracing.state import HOME, Call
from cardlane.checks.ci.tracing.wrappers import CONTAINER_PROGRAMS
from cardlane.checks.ci.workspace import WORKSPACE
from cardlane.checks.values import HOLE

LONGEST_SHOWN_COMMAND = 100
_UNKNOWN = "<unknown>"

INSTALLERS = ("pip", "pip3", "uv", "conda", "mamba", "apt", "apt-get", "yum", "dnf", "npm", "poetry", "pipx")
# These have tasks of their own, in a file that isn't read.
TASK_RUNNERS = ("make", "tox", "nox", "just", "hatch", "pixi", "ssh", "srun", "sbatch")
# These start another program for each line of their input.
REPEATERS = ("xargs", "parallel", "find")
# None of these tests anything on a card.
_UTILITIES = """
    . source alias awk base64 basename black cat ccache chmod chown clear cmake codecov command coverage cp curl cut
    date df diff dirname dmesg dpkg du echo export fi flake8 flock free g++ gcc getconf gh git grep gzip hash head
    hf hostname huggingface-cli id ip isort jq kill killall ldconfig ldd ln ls lscpu lsof md5sum mkdir mktemp
    modelscope mv mypy ninja nproc npu-smi obsutil pgrep pkill pre-commit printenv printf ps pwd pylint ray readlink
    realpath rm rmdir rsync ruff sed seq sha256sum sleep sort stat sync sysctl tail tar tee touch tr tree twine type
    umask uname uniq unzip update-alternatives wc wget which whoami yq zip EOF bash sh build venv ensurepip compileall
    deactivate json.tool node compgen genhtml getent jobs lcov
"""
UTILITIES = frozenset((*_UTILITIES.split(), *INSTALLERS, *REPEATERS, *CONTAINER_PROGRAMS))

_TEST_FOLDER = re.compile(r"(.*[-_])?(tests?|testing|unittests?|testcases?|e2e|st|ut)([-_].*)?", re.IGNORECASE)
_TEST_NAME = re.compile(
    r"(?<![a-z])((py|unit|doc|run)?test(s|ing|cases?)?|e2e|smoke|suite|ut|st)(?![a-z])", re.IGNORECASE
)
_TEST_FILE = re.compile(r"test[-_].*|.*_test\.py")
_CHORE = re.compile(
    r"(?<![a-z])((un)?install|setup|set_env|prepare|preprocess|download|upload|build|compile|clean(up)?|licen[sc]e"
    r"|lint|format|report|summary|summarize|collect|notify|select|coverage|publish|release|kill|dep(s|endenc(y|ies)))"
    r"(?![a-z])",
    re.IGNORECASE,
)
_USES_DEVICE = re.compile(r"^\s*(import|from)\s+(torch\w*|mindspore|paddle|vllm\w*|sglang|acl|triton)\b", re.MULTILINE)
_STARTS_TESTS = re.compile(
    r"""(pytest|unittest)\.main|['"](pytest|unittest|torchrun)\b|-m (pytest|unittest)|\btest_\w"""
)


def is_chore(path: str) -> bool:
    """Tell whether a script's name, or that of its folder, says that it builds, installs, prepares or reports."""
    folder, name = posixpath.split(path)
    if _TEST_FILE.fullmatch(name) or re.search(r"^run.*test|and[-_](run[-_])?test", name):
        return False
    if _CHORE.search(name):
        return True
    return not _TEST_NAME.search(name) and _CHORE.search(posixpath.basename(folder)) is not None


def looks_like_a_test(path: str) -> bool:
    """Tell whether a script is named like a test, or is in a folder of tests."""
    if is_chore(path):
        return False
    return has_test_in_name(path) or any(map(_TEST_FOLDER.fullmatch, path.split("/")[:-1]))


def has_test_in_name(path: str) -> bool:
    return _TEST_NAME.search(posixpath.basename(path)) is not None


def is_runner_name(path: str) -> bool:
    """Tell whether a Python file is named like a program that runs other tests."""
    name = posixpath.basename(path)
    return not _TEST_FILE.fullmatch(name) and re.search("run|suite|main", name) is not None


def may_use_a_device(source: str) -> bool:
    """Tell whether Python code imports a framework that computes on cards."""
    return _USES_DEVICE.search(source) is not None


def may_start_tests(code: str) -> bool:
    """Tell whether code that is written into a CI step names a test, or a program that runs tests."""
    return _STARTS_TESTS.search(code) is not None


def changes_the_host(call: Call) -> bool:
    """Tell whether a command installs packages or starts a container, which a lane must not do on every run."""
    if call.program in CONTAINER_PROGRAMS:
        return True
    return "install" in call.words and any(posixpath.basename(word) in INSTALLERS for word in call.words[:3])


def show_command(call: Call) -> str:
    """Return the start of a command, for a message."""
    text = " ".join(" ".join(call.words).split())
    for mark, shown in ((f"{WORKSPACE}/", ""), (WORKSPACE, "."), (HOME, "~"), (HOLE, _UNKNOWN), (BLANK, _UNKNOWN)):
        text = text.replace(mark, shown)
    if len(text) > LONGEST_SHOWN_COMMAND:
        return text[:LONGEST_SHOWN_COMMAND] + " ..."
    return text
