"""The cause of a failure, from its output."""

import collections
import os
import re
from pathlib import Path

import pytest

from cardlane.results.diagnosis import diagnose
from cardlane.results.diagnosis.signatures import Weight, load_signatures


def traceback(prefix, *error):
    lines = ["Traceback (most recent call last):", '  File "w.py", line 3, in run', "    step()", *error]
    return "".join(f"{prefix}{line}\n" for line in lines)


def stamp(pid, device, rank):
    return f"[ERROR] 2026-01-01-00:00:00 (PID:{pid}, Device:{device}, RankID:{rank}) ERR00100 PTA call acl api failed"


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("RuntimeError: call failed, error code is 507054", "hardware"),
        ("error code:507056", "hardware"),
        ("rtStreamSynchronize failed, runtime result = 507010", "hardware"),
        ("Execution_Error(EZ2001): the error is aivec error", "hardware"),
        ("EJ0003\nUCE ERROR", "hardware"),
        (r"RuntimeError: a worker said 'failed\nUCE ERROR'", "hardware"),
        ("[W101 00:00:00.1 NPUStream.cpp:1] Warning: NPU warning, error code is 507054", "hardware"),
        ("Communication_Error_Bind_IP_Port(EJ0003): ...", "ports"),
        ("[PID: 7] 2026-01-01-00:00:00.000.000 Communication_Error_Bind_IP_Port(EI0020): ...", "ports"),
        ("OSError: [Errno 98] error while attempting to bind on address: address already in use", "ports"),
        ("EI0006: Getting socket times out\nEI0019: the ports have already been bound", "ports"),
        ("dcmi model initialized failed, because the device is used. ret is -8020", "environment"),
        ("Free memory on device (1/60 GiB) on startup is less than desired GPU memory utilization", "environment"),
        ("OSError: [Errno 116] Stale file handle: '/models/config.json'", "environment"),
        ("OSError: [Errno 122] Disk quota exceeded", "environment"),
        ("RuntimeError: unable to write to file </torch_7_1>: failed", "environment"),
        ("ImportError: libgomp.so.1: cannot open shared object file: No such file or directory", "environment"),
        ("ImportError: /opt/ops.so: undefined symbol: _ZN3c105ErrorE", "environment"),
        ("Package_Error_Incorrect_Driver_Version(EE1015): ...", "environment"),
        ("RuntimeError: AclSetCompileopt(option), error code is 500001", "environment"),
        ("EZ9999: Inner Error!\nEZ9999: Op Add does not has any binary.", "environment"),
        ("ModuleNotFoundError: No module named 'triton'", "environment"),
        ("ModuleNotFoundError: No module named 'my_helpers'", "test"),
        ("Free memory on device (59/60 GiB) on startup.", "test"),
        ("EZ9999: Inner Error, error code is 507035", "test"),
        ("error code is 507035\nSUSPECT REMOTE ERROR", "test"),
        ("SUSPECT REMOTE ERROR, error code is 507057", "test"),
        ("Execution_Error_ROCE_CQE(EI0013): ...", "test"),
        ("HCCL OP RETRY FAILED, error code is 507904", "test"),
    ],
)
def test_the_cause_of_a_failure(output, cause):
    assert diagnose(output).cause == cause


@pytest.mark.parametrize(
    "output",
    [
        "pid 507054 loaded 507033 bytes",
        "ERROR 507054 worker started",
        "[ERROR] 12:00:00.507054 failed",
        "the step failed: 507054.25 ms",
        "error code 5070541",
        "secret=507054",
        "AssertionError: result = 507054",
        "address 0xE30004, request 12ab-E30004-9f, file /tmp/EJ0003/x and EJ0003.log",
        "HCCL ALLREDUCE ERROR",
        "AssertionError: assert 'UCE ERROR' in ''",
        "        Solution: search for the keyword EI0019 in the manual.",
        "WARNING 01-01 00:00:00 [ops.py:1] Failed to import: libx.so: cannot open shared object file",
        "[W101 00:00:00.1 socket.cpp:1] [c10d] The server socket has failed to bind (Address already in use).",
        "01/01/2026 00:00:00 - WARNING - trainer - Address already in use",
        "2026-01-01 00:00:00,000 - trainer.io - INFO - retrying after: Stale file handle",
        "[WARNING|2026-01-01 00:00:00] loader:9 >> libx.so: cannot open shared object file",
        "/lib/image.py:13: UserWarning: Failed to load the extension: undefined symbol: _ZN3c10",
        'Traceback (most recent call last):\n  File "w.py", line 1, in f\n    check("UCE ERROR")\nValueError: shape',
    ],
)
def test_what_only_looks_like_a_signature_is_none(output):
    found = diagnose(output)
    assert (found.cause, found.meaning) == ("test", "")


@pytest.mark.parametrize(
    "error", ["ImportError: cannot import name 'a'", "AttributeError: module 'b' has no attribute"]
)
def test_a_failed_import_is_the_environments_only_inside_an_installed_package(error):
    installed, own = '  File "/env/site-packages/lib/a.py", line 1\n    use()', '  File "/project/b.py", line 1'
    assert diagnose(f"{own}\n{installed}\n{error}").cause == "environment"
    assert diagnose(f"{installed}\n{own}\n{error}").cause == "test"
    assert diagnose(f"{installed}\nValueError: other\n{error}").cause == "test"


def test_a_code_of_its_own_outranks_its_family():
    assert diagnose("error code is 107001").meaning == "a device id outside the lease"
    assert diagnose("error code is 107002").meaning == "CANN refused a call or a setting"


def test_the_detail_of_an_error_outranks_its_general_code():
    found = diagnose(traceback("", "RuntimeError: error code is 507033", "E30003: too many processes"))
    assert (found.cause, found.retry_after) == ("environment", 10)


def test_lingering_hccl_asks_for_a_wait():
    assert diagnose("EJ0001: Failed to initialize the HCCP process.").retry_after == 10
    assert diagnose("No space left on device").retry_after is None


def test_a_fork_after_the_npu_was_used_has_a_cure():
    assert "VLLM_WORKER_MULTIPROC_METHOD=spawn" in diagnose("Cannot re-initialize NPU in forked subprocess").cure


def test_a_hardware_fault_that_other_cards_have_shown_is_the_tests():
    found = diagnose(f"UCE ERROR\n{stamp(7, 1, 1)}", ruled_out="memory fault")
    assert (found.cause, found.seen_on_other_cards, found.devices) == ("test", True, ())
    found = diagnose("HCCS LINK ERROR", ruled_out="memory fault")
    assert (found.cause, found.seen_on_other_cards) == ("hardware", False)


ECHOES = [
    "RuntimeError: SUSPECT REMOTE ERROR, error code is 507057",
    "RuntimeError: error code is 507011\n[rank0]: EI0013: an error CQE",
    "RuntimeError: error code is 107020\n[rank0]: EI0002: timed out",
    "RuntimeError: [pair.cc:534] Connection closed by peer [127.0.0.1]:4000",
]


class TestEchoes:
    @pytest.mark.parametrize("echo", ECHOES)
    @pytest.mark.parametrize("order", [list, reversed])
    @pytest.mark.parametrize(
        ("error", "cause"),
        [
            ("ValueError: shape", "test"),
            ("RuntimeError: NPU out of memory", "test"),
            ("OSError: [Errno 28] No space left on device", "environment"),
            ("RuntimeError: UCE ERROR", "hardware"),
        ],
    )
    def test_the_first_cause_outranks_its_echo_in_either_order(self, echo, order, error, cause):
        found = diagnose("".join(order([traceback("[rank0]: ", echo), traceback("[rank1]: ", error)])))
        assert (found.cause, found.evidence) == (cause, traceback("[rank1]: ", error).strip())

    def test_what_a_parent_or_the_same_rank_raises_after_an_echo_explains_nothing(self):
        log = traceback("[rank0]: ", ECHOES[0]) + traceback("[rank0]: ", "ValueError: in cleanup")
        log += traceback("(APIServer pid=1) ", "RuntimeError: no answer") + "AssertionError: exit status 1"
        assert diagnose(log).evidence.endswith(ECHOES[0])

    def test_a_parents_notice_gives_way_to_the_childs_error(self):
        notice = traceback("(APIServer pid=1) ", "RuntimeError: Engine core initialization failed.")
        assert diagnose(notice + traceback("(Worker pid=2) ", "KeyError: 'w'")).evidence.endswith("KeyError: 'w'")
        assert diagnose(notice).evidence == notice.strip()

    def test_a_link_fault_counts_unless_a_rank_failed_before_it(self):
        link, own = traceback("[rank0]: ", "RuntimeError: HCCS LINK ERROR"), traceback("[rank1]: ", "ValueError: x")
        assert diagnose(link + own).cause == "hardware"
        assert diagnose(own + link).cause == "test"


class TestAccusedDevices:
    @pytest.mark.parametrize("prefixes", [("[rank0]: ", "[rank1]: "), ("", "")])
    def test_only_the_device_with_the_fault_is_accused(self, prefixes):
        log = traceback(prefixes[0], "RuntimeError: SUSPECT MEM ERROR", stamp(6, 0, 0))
        log += traceback(prefixes[1], "RuntimeError: UCE ERROR", stamp(7, 3, 1))
        assert diagnose(log).devices == (3,)

    def test_two_faulty_devices_are_both_accused(self):
        log = "".join(traceback(f"[rank{n}]: ", "RuntimeError: UCE ERROR", stamp(n, n, n)) for n in (2, 1))
        assert diagnose(log).devices == (1, 2)

    def test_a_line_of_cann_is_traced_to_its_device_by_its_pid(self):
        log = f"{stamp(6, 0, 0)}\n{stamp(7, 1, 1)}\n"
        log += "[ERROR] RUNTIME(7,python):2026-01-01-00:00:00.000.000 [a.cc:1]7 HBM MULTI BIT ECC, device_id=5"
        assert diagnose(log).devices == (1,)

    @pytest.mark.parametrize(
        "log",
        [
            "[rank1]: UCE ERROR",
            "HBM MULTI BIT ECC, device_id=5, device(chipId:2, dieId:1)",
            f"[rank1]: UCE ERROR\n[rank0]: {stamp(6, 0, 0)}",
            f"UCE ERROR\n{stamp(6, 0, 0)}\n{stamp(7, 1, 1)}",
            f"{stamp(6, 0, 0)}\nEZ2001: [PID: 7] a fault",
            f"UCE ERROR\n{stamp(7, -1, -1)}",
            f"SUSPECT MEM ERROR\n{stamp(7, 1, 1)}",
            f"HCCS LINK ERROR\n{stamp(7, 1, 1)}",
            f"UCE ERROR\n{stamp(7, 0, 3)}",
            traceback("(EngineCore_DP1 pid=7) ", "RuntimeError: UCE ERROR", stamp(7, 0, -1)),
        ],
    )
    def test_no_device_is_accused_in_doubt(self, log):
        found = diagnose(log)
        assert (found.cause, found.devices) == ("hardware", ())


class TestTheSignatures:
    def test_each_code_and_phrase_is_listed_once(self):
        counts = collections.Counter(key for it in load_signatures() for key in (*it.codes, *it.phrases))
        assert [key for key, count in counts.items() if count > 1] == []

    def test_each_code_and_phrase_finds_its_own_signature(self):
        for signature in load_signatures():
            codes = [code for code in signature.codes if not code.endswith("*")]
            for text in (*signature.phrases, *(f"error code is {code}" for code in codes)):
                found = diagnose(f'  File "/env/site-packages/a.py", line 1\nRuntimeError: {text}')
                assert (found.cause, found.meaning) == (signature.cause, signature.meaning), text

    def test_they_are_well_formed(self):
        for signature in load_signatures():
            assert signature.cause in ("hardware", "ports", "environment", "test")
            assert signature.cause == "hardware" or signature.weight is not Weight.CARD
            assert signature.cause == "test" or signature.weight is not Weight.ECHO
            assert signature.cure is None or re.fullmatch(r"[A-Z].*\.", signature.cure)


@pytest.mark.skipif("CARDLANE_LOGS" not in os.environ, reason="CARDLANE_LOGS names no folder of logs")
@pytest.mark.parametrize(
    ("name", "cause", "retry_after", "rank"),
    [
        ("kernel-fault-and-its-echo", "test", None, "(Worker_TP1 pid=11)"),
        ("no-atb", "environment", None, "(Worker pid=10)"),
        ("lingering-hccl", "environment", 10, "[rank1]:"),
        ("long-traceback", "test", None, "(Worker_TP1 pid=11)"),
    ],
)
def test_logs_in_the_shape_of_public_reports(name, cause, retry_after, rank):
    log = Path(os.environ["CARDLANE_LOGS"], f"{name}.log").read_text(encoding="utf-8")
    found = diagnose(log)
    assert (found.cause, found.retry_after, found.devices) == (cause, retry_after, ())
    assert all(line.startswith(rank) for line in found.evidence.splitlines())
    assert found.evidence.splitlines()[-1] == log.splitlines()[-1]
