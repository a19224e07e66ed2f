"""Failures from what the virtual backend lacks, and the config line that sets such a test aside."""

import textwrap

import pytest

from cardlane.config import Lane, load_project
from cardlane.lanes import Job
from cardlane.results.diagnosis import diagnose_gap
from cardlane.results.gaps import describe_cure

NO_OP = "npu::npu_x with mode=3 has no stand-in on the virtual device"
OFFLINE = "Cannot reach https://hub/api/models/a/b: offline mode is enabled. To disable it, please unset the variable."
ENGINE_DIED = "RuntimeError: Engine core initialization failed. See root cause above."


@pytest.mark.parametrize(
    "line",
    [
        f"NotImplementedError: {NO_OP}",
        f"[rank1]: NotImplementedError: {NO_OP}",
        f"\x1b[36m(EngineCore pid=7)\x1b[0m ERROR 12-26 10:01:02 [core.py:1108] NotImplementedError: {NO_OP}",
        f"(Worker_TP1 pid=8) ERROR 12-26 10:01:02 [executor.py:9] RuntimeError: Worker failed with error '{NO_OP}'",
        f"(APIServer pid=3) torch._dynamo.exc.TorchRuntimeError: Dynamo failed: got NotImplementedError('{NO_OP}')",
        f"triton.runtime.errors.InterpreterError: NotImplementedError('{NO_OP}')",
    ],
)
def test_a_missing_op_is_named_from_another_processes_traceback(line):
    found = diagnose_gap(ENGINE_DIED, f"starting\n{line}\nerror code is 507054")
    assert (found.cause, found.meaning) == ("missing-op", NO_OP)


@pytest.mark.parametrize(
    "line",
    [
        "huggingface_hub.errors.LocalEntryNotFoundError: Cannot find an appropriate cached snapshot folder for the",
        "huggingface_hub.errors.LocalEntryNotFoundError: Cannot find the requested files in the disk cache and",
        "huggingface_hub.errors.LocalEntryNotFoundError: and we cannot find the requested files in the local cache.",
        f"huggingface_hub.errors.OfflineModeIsEnabled: {OFFLINE}",
        "OSError: We couldn't connect to 'hub' to load the files, and couldn't find them in the cached files.",
        "ValueError: Cannot find the requested files in the cached path and outgoing traffic has been disabled.",
        "requests.exceptions.ConnectionError: Pool(host='hub'): Max retries exceeded with url: /api/v1/models/a/b",
        "ValueError: Invalid repository ID or local directory specified: 'a/b'.",
    ],
)
def test_a_missing_model_counts_in_the_error_and_in_the_output(line):
    assert diagnose_gap(line, "").cause == "missing-model"
    assert diagnose_gap(ENGINE_DIED, f"(APIServer pid=3) {line}").cause == "missing-model"


@pytest.mark.parametrize(
    "line",
    [
        f"(EngineCore pid=7) ERROR 12-26 10:01:02 [repo_utils.py:47] Error retrieving safetensors: {OFFLINE}",
        f"(EngineCore pid=7) WARNING 12-26 10:01:02 [utils.py:9] NotImplementedError: {NO_OP}",
        f"Falling back after NotImplementedError: {NO_OP}",
        '    raise NotImplementedError(f"{name} has no stand-in on the virtual device")',
    ],
)
def test_what_was_only_logged_does_not_excuse_a_failure(line):
    assert diagnose_gap("AssertionError: the outputs differ", line) is None


@pytest.mark.parametrize(
    "listed",
    [
        "",
        'needs-card = { "old.py" = "slow" }',
        'needs-card."old.py" = "slow"',
        'needs-card."old.py" = "slow"\nneeds-card."older.py" = "slow"',
        '[tool.cardlane.lanes."a.b".needs-card]\n"old.py" = "slow"',
        '[tool.cardlane.lanes."a.b".needs-card]',
        '[tool.other]\nkey = 1\n[tool.cardlane.lanes."a.b".needs-card]\n"old.py" = "slow"',
    ],
)
def test_following_the_cure_lists_the_test_and_keeps_the_others(tmp_path, listed):
    config = f'[tool.cardlane.lanes."a.b"]\ncards = 1\n{listed}\n'
    (tmp_path / "pyproject.toml").write_text(config)
    project = load_project(tmp_path)
    lane = project.lanes["a.b"]
    test = 'tests/test_a.py::test_b[Qwen/x-"q"-\\u4e24-两]'
    advice, line = describe_cure(project, Job(lane, "tests/test_a.py"), test, "op('x') is \"new\"").split("\n")
    header = advice[advice.index("[") : advice.rindex("]") + 1]
    if "replace" in advice:
        config = config.replace(listed, "")
    (tmp_path / "pyproject.toml").write_text(config.replace(f"{header}\n", f"{header}\n{line}\n"))
    assert load_project(tmp_path).lanes["a.b"].needs_card == {**lane.needs_card, test: "op('x') is \"new\""}


def test_a_lane_that_is_not_in_the_config_has_no_cure(tmp_path):
    (tmp_path / "pyproject.toml").write_text(
        textwrap.dedent("""
            [tool.cardlane.lanes.main]
            cards = 1
        """)
    )
    assert describe_cure(load_project(tmp_path), Job(Lane("lora", 1), "test_lora.py"), "test_lora.py", "why") == ""
