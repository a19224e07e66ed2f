"""How many seeded one-line bugs in vllm-ascend turn one of its own tests red on the virtual device.

    python benchmarks/planted_bugs.py CLONE FOLDER

The tests below run once with coverage. Then, in each area, four bugs are drawn from the lines that they ran. Each bug
is planted alone, and the area's tests that ran its line run again. FOLDER keeps the checkout and the runs.
A run that is there already isn't repeated, so delete its folder to repeat it.
"""

import random
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import coverage

from adopted import COMMIT, LOOPBACK_ONLY, adopt
from cardlane.results.verdict import Verdict
from cardlane.store.read_run import read_run
from clones import CARDLANE, Copy
from mutations import Mutation, list_mutations

SEED = 1
BUGS_IN_EACH_AREA = 4
TESTS_FAILED = 1
# A bug can make an engine hang, and the lanes' own limits are an hour or more.
TIMEOUT_SECONDS = 240
ONE_CARD = "tests/e2e/pull_request/one_card"
GRAPH_AGAINST_EAGER = f"{ONE_CARD}/test_qwen3_0_6b.py"


@dataclass(frozen=True)
class Area:
    name: str
    # Globs, counted from the package.
    sources: tuple[str, ...]
    tests: tuple[str, ...]


AREAS = (
    Area(
        "attention", ("attention/attention_v1.py",), ("tests/ut/attention/a2/test_attention_v1.py", GRAPH_AGAINST_EAGER)
    ),
    Area(
        "MoE",
        ("ops/fused_moe/**/*.py",),
        ("tests/ut/ops/a2/test_token_dispatcher.py", f"{ONE_CARD}/test_multistream_overlap_shared_expert.py"),
    ),
    Area("sampling", ("sample/*.py",), (f"{ONE_CARD}/test_sampler.py",)),
    Area("graphs", ("compilation/*.py",), ("tests/ut/compilation/a2/test_acl_graph.py", GRAPH_AGAINST_EAGER)),
    Area(
        "scheduler",
        ("core/*scheduler*.py",),
        (f"{ONE_CARD}/test_batch_job_aware_scheduler_e2e.py::test_batch_job_aware_scheduler_with_chunked_prefill",),
    ),
)


@dataclass(frozen=True)
class Bug:
    file: Path
    mutation: Mutation
    # Those that ran its line.
    tests: tuple[str, ...]


def shorten_timeouts(copy: Copy) -> None:
    file = copy.folder / "pyproject.toml"
    config = file.read_text(encoding="utf-8")
    file.write_text(re.sub(r"(?m)^timeout = \d+$", f"timeout = {TIMEOUT_SECONDS}", config), encoding="utf-8")


def run_tests(copy: Copy, tests: tuple[str, ...], out: Path, *options: str) -> int:
    """Return the exit status of the run, or of an earlier run in the same folder."""
    if out.exists():
        return Verdict([read_run(out)]).status
    lanes = sorted({"1card" if test.startswith(ONE_CARD) else "ut-1card" for test in tests})
    command = [LOOPBACK_ONLY, *CARDLANE, "run", *lanes, "--backend=virtual", f"--out={out}", *options, "--", *tests]
    return copy.attempt(*command).returncode


def record_coverage(copy: Copy, out: Path) -> dict[str, coverage.CoverageData]:
    """Return what each test file ran. All must pass without a bug, or a red result would mean nothing."""
    tests = tuple(dict.fromkeys(test for area in AREAS for test in area.tests))
    if run_tests(copy, tests, out, "--coverage"):
        sys.exit(f"The tests don't pass as they are. See {out}.")
    by_file = {}
    for job in read_run(out).jobs:
        data = coverage.CoverageData(out / "coverage" / Path(job.plan.log).with_suffix(".coverage").name)
        data.read()
        by_file[job.plan.target] = data
    return by_file


def draw_bugs(area: Area, root: Path, by_file: dict[str, coverage.CoverageData]) -> list[Bug]:
    candidates = []
    for file in sorted(file for pattern in area.sources for file in root.glob(f"vllm_ascend/{pattern}")):
        lines = {test: set(by_file[test.partition("::")[0]].lines(str(file)) or ()) for test in area.tests}
        for mutation in list_mutations(file.read_text(encoding="utf-8")):
            tests = tuple(test for test in area.tests if mutation.line in lines[test])
            if tests:
                candidates.append(Bug(file, mutation, tests))
    return random.Random(f"{SEED} {area.name}").sample(candidates, BUGS_IN_EACH_AREA)


def is_caught(bug: Bug, copy: Copy, out: Path) -> bool:
    source = bug.file.read_text(encoding="utf-8")
    bug.file.write_text(bug.mutation.apply(source), encoding="utf-8")
    try:
        status = run_tests(copy, bug.tests, out, "--maxfail=1")
    finally:
        bug.file.write_text(source, encoding="utf-8")
    if status not in (0, TESTS_FAILED):
        sys.exit(f"The run gave no verdict. See {out}.")
    return status == TESTS_FAILED


def main(clone: str, folder_name: str) -> None:
    folder = Path(folder_name).resolve()
    copy = adopt(clone, COMMIT, folder / "checkout")
    shorten_timeouts(copy)
    by_file = record_coverage(copy, folder / "coverage")
    verdicts = []
    for area in AREAS:
        for number, bug in enumerate(draw_bugs(area, copy.folder, by_file)):
            verdicts.append(is_caught(bug, copy, folder / f"{area.name}-{number}"))
            colour = "red" if verdicts[-1] else "green"
            print(f"{colour:6}{area.name}: {bug.file.relative_to(copy.folder)}:{bug.mutation.line}")
            print(f"      - {bug.mutation.before.strip()}\n      + {bug.mutation.after.strip()}", flush=True)
    print(f"{sum(verdicts)} of {len(verdicts)} bugs turned a test red.")


if __name__ == "__main__":
    main(*sys.argv[1:])
