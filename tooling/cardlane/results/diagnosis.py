"""Find the cause of a failure, from the signatures that CANN, HCCL, torch and vLLM leave in its output."""

import itertools
import re
from dataclasses import dataclass

from cardlane.events import Cause
from cardlane.results.gaps import find_gap
from cardlane.text import plain

MOST_LINES = 30
LONGEST_LINE = 500
# How far past a signature the lines of its rank are looked for.
EVIDENCE_CHARACTERS = 1 << 18


@dataclass(frozen=True)
class Signature:
    """The words and the error codes by which one kind of failure shows in the output."""

    cause: Cause
    meaning: str
    words: tuple[str, ...]
    codes: tuple[int, ...] = ()
    # Often the echo of a peer's failure, so it counts only where nothing else explains one.
    is_echo: bool = False
    retry_after: float | None = None
    cure: str | None = None

    def find_in(self, text: str) -> int | None:
        """Return the first position at which the text has this signature."""
        # `in` comes first because it is much faster than a pattern, and the text may have megabytes.
        patterns = [_pattern_for_word(word) for word in self.words if word in text]
        patterns += [_pattern_for_code(code) for code in self.codes if str(code) in text]
        matches = [re.search(pattern, text) for pattern in patterns]
        return min((match.start() for match in matches if match), default=None)


def _pattern_for_word(word: str) -> str:
    if word[0].isupper():
        # "UCE ERROR" is also the end of "ALLREDUCE ERROR".
        return "(?<![A-Z])" + re.escape(word)
    return re.escape(word)


def _pattern_for_code(code: int) -> str:
    # A bare number may be a pid, a size or a time.
    return rf"(?i)(?:code|error|ret|result|status)\W{{0,3}}(?:is\W{{1,3}})?{code}\b"


SIGNATURES = (
    Signature(
        "hardware",
        "memory fault",
        ("UCE ERROR", "HBM MULTI BIT ECC ERROR", "SUSPECT MEM ERROR"),
        (507053, 507054, 507055),
    ),
    Signature("hardware", "link fault", ("HCCS LINK ERROR", "HCCL OP RETRY FAILED", "EI0013"), (507056, 507010)),
    Signature("hardware", "fault on a peer's card", ("SUSPECT REMOTE ERROR",), (507057,), is_echo=True),
    Signature(
        "ports", "HCCL's port is in use", ("EJ0003", "Failed to bind the IP port", "EI0019", "already been bound")
    ),
    Signature("ports", "a port is in use", ("ddress already in use", "EADDRINUSE")),
    Signature("environment", "an earlier job's HCCL was still running", ("EJ0001",), retry_after=10),
    Signature("environment", "the device didn't start", ("Failed to start the device",), (507033,)),
    Signature("environment", "another container is using the card", ("ret is -8020", "ret is -8005")),
    Signature("environment", "the card's memory wasn't free", ("is less than desired",)),
    Signature("environment", "the driver is too old", ("lloc sq cq fail", "lloc SQ CQ fail", "ALLOC SQ CQ FAIL")),
    Signature("environment", "CANN isn't loaded", ("libhccl.so: cannot open", "libascend_hal.so: cannot open")),
    Signature("environment", "torch_npu is missing", ("No module named 'torch_npu'",)),
    Signature("environment", "a disk is full", ("No space left on device",)),
    Signature("test", "a device id outside the lease", ("input data rang", "EE2002"), (107001, 207004)),
    Signature("test", "kernel fault", ("exception of aivec error",), (507015, 507035)),
    Signature(
        "test", "graph capture ran out of streams", ("EL0009", "Stream resources are insuff", "EE1023"), (207008,)
    ),
    Signature("test", "a call that graph capture forbids", (), (107025, 107027, 107030)),
    Signature(
        "test",
        "the NPU was used before a fork",
        ("Cannot re-initialize NPU in forked subprocess",),
        cure="Start processes with spawn; for vLLM, set VLLM_WORKER_MULTIPROC_METHOD=spawn.",
    ),
    Signature("test", "out of device memory", ("NPU out of memory",), (207001, 207018)),
    Signature("test", "a rank waited in vain for its peers", ("EI0006", "EI0002", "EI0015"), (507048,), is_echo=True),
)

# torch's `[rank1]:`, and vLLM's `(Worker_TP1 pid=7)`.
_RANK = re.compile(r"\s*(\[rank\d+\]|\([\w:-]+ pid=\d+\))")
_DEVICE = re.compile(r"\(PID:\d+, Device:(\d{1,4}),")
_TRACEBACK = re.compile(r"Traceback \(most recent call last\)|Fatal Python error")


@dataclass(frozen=True)
class Diagnosis:
    """The cause of a failure, what it means in words, and the lines that show it."""

    cause: Cause
    meaning: str
    evidence: str
    seen_on_other_cards: bool = False
    # The devices that the output gives evidence against, as the job's processes number them.
    devices: tuple[int, ...] = ()
    # How many seconds to wait before one more try, if the fault passes by itself.
    retry_after: float | None = None
    # What the user can do, in one sentence.
    cure: str | None = None


def diagnose(output: str, ruled_out: str | None = None) -> Diagnosis:
    """Find the cause of a failure in its output.

    `ruled_out` is the meaning of a hardware fault that the same job has already shown on other cards.
    """
    text = plain(output)
    positions = {}
    for signature in SIGNATURES:
        position = signature.find_in(text)
        if position is not None:
            positions[signature] = position
    if not positions:
        return Diagnosis("test", "", _first_traceback(text))

    # Hardware outranks the rest, since a faulty card mustn't be used again. Otherwise the first signature counts.
    signature = min(positions, key=lambda found: (found.is_echo, found.cause != "hardware", positions[found]))
    evidence = _lines_of_rank(text, positions[signature])
    if signature.meaning == ruled_out:
        return Diagnosis("test", f"{ruled_out} on other cards as well", evidence, seen_on_other_cards=True)
    devices: tuple[int, ...] = ()
    if signature.cause == "hardware" and not signature.is_echo:
        devices = tuple(int(number) for number in _DEVICE.findall(evidence)[:1])
    return Diagnosis(
        signature.cause,
        signature.meaning,
        evidence,
        devices=devices,
        retry_after=signature.retry_after,
        cure=signature.cure,
    )


def diagnose_gap(error: str, output: str) -> Diagnosis | None:
    """Find an op or a model that the virtual backend lacks.

    On that backend this outranks `diagnose`, because what else the output shows only follows from the gap.
    """
    gap = find_gap(plain(error), plain(output))
    if gap is None:
        return None
    return Diagnosis(gap.cause, gap.meaning, gap.line.strip()[:LONGEST_LINE])


def _first_traceback(text: str) -> str:
    traceback = _TRACEBACK.search(text)
    if traceback is None:
        return ""
    return _lines_of_rank(text, traceback.start())


def _lines_of_rank(text: str, position: int) -> str:
    """Return the lines from a position on, without the lines of other ranks that came in between."""
    line_start = text.rfind("\n", 0, position) + 1
    rank = _RANK.match(text, line_start)
    start = max(line_start, position - LONGEST_LINE // 2)
    first, *later = text[start : position + EVIDENCE_CHARACTERS].split("\n")
    if rank:
        later = [line for line in later if line.lstrip().startswith(rank[1])]
    else:
        later = list(itertools.takewhile(lambda line: not _RANK.match(line), later))
    lines = [first, *later][:MOST_LINES]
    return "\n".join(line[:LONGEST_LINE] for line in lines).strip()
