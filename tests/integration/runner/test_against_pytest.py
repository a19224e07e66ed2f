"""Hold `cardlane run` against plain pytest on made-up projects: the same tests, outcomes and exit status.

`CARDLANE_PYTEST_SEEDS=0-999` runs other seeds, or more.
"""

import os
import re

import pytest

from cardlane.store.read_run import read_run
from support.plain_pytest import run_plain_pytest
from support.sample_projects import make_sample

FIRST_SEED, LAST_SEED = map(int, os.environ.get("CARDLANE_PYTEST_SEEDS", "0-23").split("-"))
BAD = ("failed", "error")


class Comparison:
    """One project, which cardlane and plain pytest run. Each has its own memory of the flaky tests' calls."""

    def __init__(self, quick, seed):
        self.quick = quick
        self.sample = make_sample(seed)
        for name, text in self.sample.files.items():
            (quick.root / name).parent.mkdir(parents=True, exist_ok=True)
            (quick.root / name).write_text(text, encoding="utf-8")
        quick.lane(cards=1)

    def _env_of(self, runner):
        state = self.quick.root.with_name(f"state of {runner}")
        state.mkdir(exist_ok=True)
        return self.sample.env | {"SAMPLE_STATE": str(state)}

    def plans_a_job(self):
        words = ["--cards", 1, "--json", "--", *self.sample.paths, *self.sample.args]
        return '"target"' in self.quick.cardlane("plan", *words, **self.sample.env).stdout

    def run_pytest(self):
        """Return the outcomes, and the exit status that cardlane gives for what pytest's status says."""
        words = [*(self.sample.paths or ["tests"]), *self.sample.args]
        env = self.quick.env | self._env_of("pytest") | {"SAMPLE_IS_PLAIN": "1"}
        result = run_plain_pytest(self.quick.root, self.quick.root.with_name("plain"), words, env)
        print(words, self.sample.env, result.log)
        outcomes = {_without_pid(test): outcome for test, outcome in result.outcomes.items()}
        status = {0: 0, 1: 1, 4: 2, 5: 4}[result.status]
        if status == 0 and set(outcomes.values()) == {"skipped"}:
            # Here the two differ on purpose.
            status = 4
        return outcomes, status

    def run_cardlane(self, *options, pytest_args=(), out="out"):
        words = [*options, "--out", out, "--", *self.sample.paths, *self.sample.args, *pytest_args]
        outcome = self.quick.run(*words, **self._env_of("cardlane"))
        print(outcome.text)
        assert "this is a bug" not in outcome.text
        cases = [case for job in read_run(self.quick.root / out).jobs for case in job.cases]
        return {_without_pid(case.test): case.label for case in cases if case.was_tried}, outcome.status


def _without_pid(test):
    return re.sub(r"pid\d+", "pid", test)


def status_for(outcomes):
    if any(outcome in BAD for outcome in outcomes.values()):
        return 1
    return 0 if set(outcomes.values()) - {"skipped"} else 4


def expect_after_a_retry(comparison):
    first, _ = comparison.run_pytest()
    second, _ = comparison.run_pytest()
    expected = {test: "flaky" if first[test] in BAD and second[test] == "passed" else second[test] for test in first}
    return expected, status_for(expected)


def compare_one_run(comparison):
    assert comparison.run_cardlane() == comparison.run_pytest()


def compare_a_retry(comparison):
    assert comparison.run_cardlane("--retries", 1) == expect_after_a_retry(comparison)


def compare_a_retry_after_the_first_failure(comparison):
    """`-x` stops each try early. The run may then be red with a flaky test left, and is green only if all has run."""
    outcomes, status = comparison.run_cardlane("--retries", 1, pytest_args=["-x"])
    expected, expected_status = expect_after_a_retry(comparison)
    if status != 1:
        assert (outcomes, status) == (expected, expected_status)
    assert status == expected_status or "flaky" in expected.values()
    assert all(expected[test] in (outcome, "flaky") for test, outcome in outcomes.items())


def compare_last_failed(comparison):
    first, first_status = comparison.run_pytest()
    assert comparison.run_cardlane() == (first, first_status)
    second, _ = comparison.run_pytest()
    failed = {test: second[test] for test, outcome in first.items() if outcome in BAD}
    outcomes, status = comparison.run_cardlane("--last-failed")
    assert (failed or second).items() <= outcomes.items() <= second.items()
    assert status == status_for(outcomes)
    if failed and not comparison.sample.may_run_more_again and all("::" in test for test in failed):
        assert outcomes == failed


def compare_shards(comparison):
    first, _ = comparison.run_cardlane("--shard", "1/2", out="first")
    second, _ = comparison.run_cardlane("--shard", "2/2", out="second")
    status = comparison.quick.cardlane("report", "first", "second", "--out", "whole").status
    assert first.keys().isdisjoint(second)
    assert (first | second, status) == comparison.run_pytest()


def compare_an_empty_plan(comparison):
    """No job searches then for the files that only pytest can find. The run is red, and has missed no other file."""
    words = ["--", *comparison.sample.paths, *comparison.sample.args]
    assert comparison.quick.run(*words, **comparison.sample.env).status in (2, 4)
    outcomes, _ = comparison.run_pytest()
    python_tests = [test for test in outcomes if re.search(r"\.py::(test_\w+|check_d|Test|Of)(\[|$|\w*::)", test)]
    assert not python_tests or comparison.sample.hides_files_from_plans


WAYS = [
    compare_one_run,
    compare_a_retry,
    compare_one_run,
    compare_last_failed,
    compare_shards,
    compare_a_retry_after_the_first_failure,
]


@pytest.mark.parametrize("seed", range(FIRST_SEED, LAST_SEED + 1))
def test_a_made_up_project_gives_what_plain_pytest_gives(quick, seed):
    comparison = Comparison(quick, seed)
    if comparison.plans_a_job():
        WAYS[seed % len(WAYS)](comparison)
    else:
        compare_an_empty_plan(comparison)
