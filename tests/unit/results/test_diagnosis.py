"""The cause of a failure, from its output."""

import pytest

from cardlane.results.diagnosis import diagnose


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("RuntimeError: call failed, error code is 507054", "hardware"),
        ("error code:507056", "hardware"),
        ("Communication_Error_Bind_IP_Port(EJ0003): ...", "ports"),
        ("OSError: [Errno 98] error while attempting to bind on address: address already in use", "ports"),
        ("dcmi model initialized failed, because the device is used. ret is -8020", "environment"),
        ("Free memory on device (1/60 GiB) on startup is less than desired GPU memory utilization", "environment"),
        ("Free memory on device (59/60 GiB) on startup.", "test"),
        ("pid 507054 loaded 507033 bytes", "test"),
        ("EZ9999: Inner Error, error code is 507035", "test"),
        ("EI0006: Getting socket times out\nEI0019: the ports have already been bound", "ports"),
        ("error code is 507035\nSUSPECT REMOTE ERROR", "test"),
        ("SUSPECT REMOTE ERROR", "hardware"),
        ("HCCL ALLREDUCE ERROR", "test"),
        ("EJ0003\nUCE ERROR", "hardware"),
    ],
)
def test_the_class_of_a_failure(output, cause):
    assert diagnose(output).cause == cause


def test_without_a_signature_the_first_rank_with_a_traceback_is_shown():
    lines = ["(Worker_TP0 pid=7) fine", "\x1b[36m(Worker_TP1 pid=8)\x1b[0m Traceback (most recent call last):"]
    lines += ["(Worker_TP0 pid=7) Traceback (most recent call last):", "(Worker_TP1 pid=8) ValueError: shape"]
    assert diagnose("\n".join(lines)).evidence == (
        "(Worker_TP1 pid=8) Traceback (most recent call last):\n(Worker_TP1 pid=8) ValueError: shape"
    )


def test_a_hardware_fault_that_other_cards_have_shown_is_the_tests():
    found = diagnose("UCE ERROR", ruled_out="memory fault")
    assert (found.cause, found.seen_on_other_cards) == ("test", True)
    found = diagnose("HCCS LINK ERROR", ruled_out="memory fault")
    assert (found.cause, found.seen_on_other_cards) == ("hardware", False)


def test_a_hardware_fault_names_the_device_of_its_rank():
    lines = [
        "[rank1]: UCE ERROR",
        "[rank0]: [ERROR] (PID:6, Device:0, RankID:0)",
        "[rank1]: (PID:7, Device:1, RankID:1)",
    ]
    assert diagnose("\n".join(lines)).devices == (1,)


def test_lingering_hccl_asks_for_a_wait():
    assert diagnose("EJ0001: Failed to initialize the HCCP process.").retry_after == 10


def test_a_fork_after_the_npu_was_used_has_a_cure():
    assert "VLLM_WORKER_MULTIPROC_METHOD=spawn" in diagnose("Cannot re-initialize NPU in forked subprocess").cure
