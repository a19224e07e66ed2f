"""The excerpt is one rank's, and ends with the error."""

import random
import tracemalloc

import pytest

from cardlane.results.diagnosis import diagnose
from cardlane.results.diagnosis.excerpt import LONGEST_LINE, MOST_LINES

HEADING = "Traceback (most recent call last):"
PREFIXES = [
    "[rank{rank}]: ",
    "[default{rank}]:",
    "[default{rank}]:[rank{rank}]: ",
    "[1,{rank}]<stderr>:",
    "{rank}: ",
    "worker-{rank}  | ",
    "(Worker_TP{rank} pid=1{rank}) ",
    "\x1b[1;36m(VllmWorker rank={rank} pid=1{rank})\x1b[0;0m ERROR 01-01 00:00:{second:02} [executor.py:9] ",
    "(EngineCore_DP0 pid=5) (RayWorkerWrapper pid=1{rank}, ip=10.0.0.1) ERROR 01-01 00:00:{second:02} base.py:9] ",
    "(TaskRunner pid=5) (WorkerDict pid=1{rank}) [rank{rank}]: ",
    "(pid=1{rank}) ",
    "2026-01-01T00:00:{second:02}.1234567Z (Worker_TP{rank} pid=1{rank}) ",
    "[2026-01-01 00:00:{second:02},123] [server] [rank{rank}]: ",
    "Jan  1 00:00:{second:02} [rank{rank}]: ",
    "host-a vllm[77]: (Worker_TP{rank} pid=1{rank}) ",
    "[2026-01-01 00:00:{second:02} DP0 TP{rank} EP{rank}] ",
    "E       (Worker_TP{rank} pid=1{rank}) ",
]


def frames(count, file="w.py"):
    return [line for n in range(count) for line in (f'  File "{file}", line {n}, in f{n}', f"    g{n}()", "    ^^^^")]


def excerpt(*lines):
    return diagnose("\n".join(lines)).evidence.splitlines()


@pytest.mark.parametrize("prefix", PREFIXES)
@pytest.mark.parametrize("seed", range(5))
def test_the_culprit_is_picked_from_ranks_whose_lines_are_mixed(prefix, seed):
    chance = random.Random(seed)
    error = chance.choice(["ValueError: shape", "pkg.Refused: no", "RuntimeError: failed, error code is 507035"])
    pending = {rank: [HEADING, *frames(3, "peer.py"), "RuntimeError: SUSPECT REMOTE ERROR"] for rank in range(3)}
    pending[chance.randrange(3)] = ["loading", HEADING, *frames(chance.randint(1, 40), "culprit.py"), error]
    lines = []
    while any(pending.values()):
        rank = chance.choice([rank for rank in pending if pending[rank]])
        lines.append(prefix.format(rank=rank, second=len(lines) % 60) + pending[rank].pop(0))

    shown = diagnose(chance.choice(["\n", "\r\n"]).join(lines)).evidence.splitlines()
    assert shown[0].endswith(HEADING)
    assert shown[-1].endswith(error)
    assert "culprit.py" in shown[-3]
    assert "peer.py" not in "".join(shown)
    assert len(shown) <= MOST_LINES


def test_a_long_traceback_keeps_its_last_frames_and_marks_the_cut():
    shown = excerpt(HEADING, *frames(100), "ValueError: shape", "shutting down")
    assert (shown[:2], shown[-2:]) == ([HEADING, "  [...]"], ["    g99()", "ValueError: shape"])


def test_lines_without_a_prefix_belong_to_the_record_that_sglang_began():
    lines = ["[2026-01-01 00:00:00 TP0] Scheduler hit an exception: " + HEADING, *frames(1), "RuntimeError: EI0002"]
    lines += ["[2026-01-01 00:00:00 TP1] Scheduler hit an exception: " + HEADING, *frames(1), "KeyError: 1"]
    assert excerpt(*lines) == [line for line in lines[5:] if "^" not in line]


def test_a_chain_of_errors_shows_the_first_and_ends_with_the_last():
    link = "The above exception was the direct cause of the following exception:"
    shown = excerpt(HEADING, *frames(30), "KeyError: 1", "", link, "", HEADING, *frames(30), "ValueError: 2")
    assert "KeyError: 1" in shown
    assert shown[-1] == "ValueError: 2"


def test_an_exception_group_ends_with_its_first_member():
    group = [
        "  + Exception Group " + HEADING,
        '  |   File "w.py", line 1',
        "  | ExceptionGroup: tasks (1 sub-exception)",
    ]
    member = ["  +-+---------------- 1 ----------------", "    | " + HEADING, "    | ValueError: shape"]
    assert excerpt(*group, *member, "    +------------------------------------")[-1] == member[-1]


def test_a_message_of_several_lines_is_kept():
    message = ["AssertionError: Tensor-likes are not close!", "Mismatched elements: 1 / 4"]
    assert excerpt(HEADING, *frames(1), *message)[-2:] == message


def test_the_line_with_the_cause_survives_many_others():
    others = [f"        call {n} failed, runtime result = 507011" for n in range(100)]
    shown = excerpt(HEADING, *frames(30), "RuntimeError: x", *others, "EL0004: no memory", *others)
    assert {"RuntimeError: x", "EL0004: no memory"} <= set(shown)


def test_what_cann_wrote_before_the_traceback_is_shown_with_it():
    shown = excerpt("[rank0]: EZ1001: wrong dtype", *(f"[rank0]: {line}" for line in (HEADING, "RuntimeError: above")))
    assert (shown[0], shown[-1]) == ("[rank0]: EZ1001: wrong dtype", "[rank0]: RuntimeError: above")


def test_a_title_of_cann_continues_the_error_before_it():
    lines = [
        HEADING,
        '  File "w.py", line 1, in f',
        "RuntimeError: call failed",
        "AclNN_Parameter_Error(EZ1001): dtype",
    ]
    assert excerpt(*lines) == lines


def test_a_crash_shows_its_innermost_frames():
    stack = [f'  File "w.py", line {n} in f{n}' for n in range(100)]
    assert excerpt("Fatal Python error: Segmentation fault", "", "Current thread 0x1:", *stack)[2] == stack[0]


def test_the_tests_own_error_alone_gives_no_excerpt():
    assert excerpt("some output", "AssertionError: 1 != 2") == []


def test_a_long_line_keeps_its_start_and_its_signature():
    [line] = excerpt("RuntimeError: " + "x " * 5000 + "UCE ERROR" + " y" * 5000)
    assert line.startswith("RuntimeError: x")
    assert "UCE ERROR" in line
    assert len(line) <= LONGEST_LINE


@pytest.mark.parametrize("piece", ["(", "[", " ", "a.", "1", "[rank1]: ", "(a pid=1", "code ", "AUCE ERROR", "EI0002 "])
def test_a_very_long_line_takes_little_more_memory_than_itself(piece):
    log = piece * (200_000 // len(piece)) + "\nRuntimeError: error code is 507035"
    diagnose("")
    tracemalloc.start()
    found = diagnose(log)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.meaning == "kernel fault"
    assert peak < 10 * len(log)


def test_an_error_is_found_between_long_stretches_of_other_output():
    ordinary = ["[rank0]: step done"] * 20_000
    error = [f"[rank1]: {line}" for line in (HEADING, '  File "w.py", line 1, in f', "pkg.Refused: no")]
    assert excerpt("Errors: 0", *ordinary, *error, *ordinary) == error
