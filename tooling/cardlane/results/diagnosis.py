"""Whose fault a failure is, going by the signatures that CANN, HCCL, torch and vLLM leave in its output."""

import re
from dataclasses import dataclass

from cardlane.events import Cause
from cardlane.results.gaps import find_gap
from cardlane.text import plain

MOST_LINES = 30
LONGEST_LINE = 500


@dataclass(frozen=True)
class Signature:
    cause: Cause
    meaning: str
    words: tuple[str, ...]
    codes: tuple[int, ...] = ()
    # Often the echo of a peer's failure, so it counts only where nothing else explains one.
    is_echo: bool = False

    def position_in(self, text: str) -> int | None:
        found = []
        for word in (word for word in self.words if word in text):
            # "UCE ERROR" is also the end of "ALLREDUCE ERROR".
            match = re.search("(?<![A-Z])" * word[0].isupper() + re.escape(word), text)
            found += [match.start()] if match else []
        for code in (code for code in self.codes if str(code) in text):
            # A bare number may be a pid, a size or a time.
            match = re.search(rf"(?i)(?:code|error|ret|result|status)\W{{0,3}}(?:is\W{{1,3}})?{code}\b", text)
            found += [match.start()] if match else []
        return min(found, default=None)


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
    Signature("environment", "the device didn't start", ("Failed to start the device",), (507033,)),
    Signature("environment", "another container holds the card", ("ret is -8020", "ret is -8005")),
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
    Signature("test", "the NPU was used before a fork", ("Cannot re-initialize NPU in forked subprocess",)),
    Signature("test", "out of device memory", ("NPU out of memory",), (207001, 207018)),
    Signature("test", "a rank waited in vain for its peers", ("EI0006", "EI0002", "EI0015"), (507048,), is_echo=True),
)

# torch's `[rank1]:`, and vLLM's `(Worker_TP1 pid=7)`.
_RANK = re.compile(r"\s*(\[rank\d+\]|\([\w:-]+ pid=\d+\))")
_TROUBLE = re.compile(r"Traceback \(most recent call last\)|Fatal Python error")


@dataclass(frozen=True)
class Diagnosis:
    cause: Cause
    meaning: str
    evidence: str


def diagnose(output: str, ruled_out: str | None = None) -> Diagnosis:
    """Hardware outranks the rest, since a faulty card mustn't be used again. Otherwise the first signature counts.

    `ruled_out` is a hardware fault that the same test has already shown on other cards.
    """
    text = plain(output)
    found = [(signature, at) for signature in SIGNATURES if (at := signature.position_in(text)) is not None]
    if not found:
        trouble = _TROUBLE.search(text)
        return Diagnosis("test", "", _lines_of_rank(text, trouble.start()) if trouble else "")
    signature, at = min(found, key=lambda pair: (pair[0].is_echo, pair[0].cause != "hardware", pair[1]))
    if signature.meaning == ruled_out:
        return Diagnosis("test", f"{ruled_out} on other cards as well", _lines_of_rank(text, at))
    return Diagnosis(signature.cause, signature.meaning, _lines_of_rank(text, at))


def diagnose_gap(error: str, output: str) -> Diagnosis | None:
    """On the virtual backend this outranks `diagnose`: what else the output shows only follows from the gap."""
    gap = find_gap(plain(error), plain(output))
    if gap is None:
        return None
    return Diagnosis(gap.cause, gap.meaning, gap.line.strip()[:LONGEST_LINE])


def _lines_of_rank(text: str, at: int) -> str:
    """From that place on, and without the lines of other ranks that came in between."""
    start = text.rfind("\n", 0, at) + 1
    rank = _RANK.match(text, start)
    start = max(start, at - LONGEST_LINE // 2)
    first, *lines = text[start : at + (1 << 18)].split("\n")
    if rank:
        lines = [line for line in lines if line.lstrip().startswith(rank[1])]
    else:
        lines = lines[: next((number for number, line in enumerate(lines) if _RANK.match(line)), MOST_LINES)]
    return "\n".join(line[:LONGEST_LINE] for line in [first, *lines][:MOST_LINES]).strip()
