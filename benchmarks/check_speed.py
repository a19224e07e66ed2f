"""CPU time of `check` beside its peers, and as a project grows: `python benchmarks/check_speed.py CLONE`."""

import shutil
import statistics
import sys
from pathlib import Path

from clones import CARDLANE, Copy, copy_of
from hooks import EMPTY_SESSION, cpu_seconds
from hooks import FILES as SOURCE_FILES

ROUNDS = 7
PARSE_ALL = """
import ast, subprocess
for path in subprocess.check_output(["git", "ls-files", "-z", "*.py"]).split(b"\\0")[:-1]:
    ast.parse(open(path, "rb").read())
"""
TESTS = "tests/e2e/pull_request"
LANES = {"one_card": 1, "two_card": 2, "four_card": 4, "eight_card": 8}
TEST_FILES = ("one_card/test_sampler.py", "two_card/test_xlite.py", "four_card/test_data_parallel_tp2.py")
WORKFLOWS = ("pr_test.yaml", "_selected_tests.yaml", "schedule_nightly_test_a2.yaml")
# To be sure that nothing reaches these, all of CI has to be read.
OPERATORS = "tests/e2e/nightly/single_node/ops/singlecard_ops/triton"
NEVER_RUN = ("test_rope.py", "test_mrope.py", "test_l2norm.py")
CHECK = [*CARDLANE, "check"]


def compare(commands: dict[str, tuple[Copy, list[str]]], count: int = ROUNDS) -> None:
    """The first is the peer. They take turns, so that each meets the same load."""
    rounds = [[cpu_seconds(*command, edit="") for command in commands.values()] for _ in range(count)]
    for at, name in enumerate(commands):
        seconds = statistics.median(times[at] for times in rounds)
        print(f"{name:28} {seconds:6.2f} s  {statistics.median(times[at] / times[0] for times in rounds):5.2f}")


def prepare(copy: Copy, times: int) -> None:
    """The tests and the product, that many times over."""
    copy.start_at("182b75ea84")
    (copy.folder / "noxfile.py").write_text(EMPTY_SESSION)
    for number in range(1, times):
        for folder in ("tests", "vllm_ascend"):
            shutil.copytree(copy.folder / folder, copy.folder / f"copy{number}" / folder)
    with open(copy.folder / "pyproject.toml", "a") as config:
        for name, cards in LANES.items():
            paths = [f"{TESTS}/{name}", *(f"copy{number}/{TESTS}/{name}" for number in range(1, times))]
            config.write(f"\n[tool.cardlane.lanes.{name}]\ncards = {cards}\npaths = {paths}\n")


def main(clone: str) -> None:
    with copy_of(clone) as copy, copy_of(clone) as large:
        prepare(copy, 1)
        compare({"ast.parse of every file": (copy, [sys.executable, "-c", PARSE_ALL]), "check": (copy, CHECK)})
        nox = [str(Path(sys.executable).with_name("nox")), "--session=empty"]
        compare(
            {
                "empty nox session": (copy, nox),
                "the same, no venv": (copy, [*nox, "--no-venv"]),
                "check of 3 test files": (copy, [*CHECK, *(f"{TESTS}/{file}" for file in TEST_FILES)]),
                "check of 3 workflows": (copy, [*CHECK, *(f".github/workflows/{file}" for file in WORKFLOWS)]),
                "check of 3 never-run files": (copy, [*CHECK, *(f"{OPERATORS}/{file}" for file in NEVER_RUN)]),
                "check of the hooks' 3 files": (copy, [*CHECK, *SOURCE_FILES]),
            }
        )
        prepare(large, 10)
        compare({"check": (copy, CHECK), "10 times the files": (large, CHECK)}, count=3)


if __name__ == "__main__":
    main(sys.argv[1])
