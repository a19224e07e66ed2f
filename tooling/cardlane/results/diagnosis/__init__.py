"""Find the cause of a failure, from what CANN, HCCL, torch, vLLM and the host leave in its output.

`log_lines` says which process wrote each line, and `error_reports` gathers each process's lines into reports of errors.
`signatures` knows what the codes and phrases in them mean. `culprit` picks the report that explains the others,
`excerpt` shortens it, and `accused_devices` finds the devices that the reports give evidence against.
"""

from dataclasses import dataclass

from cardlane.events import Cause
from cardlane.results.diagnosis.accused_devices import find_accused_devices
from cardlane.results.diagnosis.culprit import find_culprit
from cardlane.results.diagnosis.error_reports import read_reports
from cardlane.results.diagnosis.excerpt import LONGEST_LINE, make_excerpt
from cardlane.results.gaps import find_gap
from cardlane.text import plain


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
    reports = read_reports(text)
    culprit = find_culprit(reports)
    if culprit is None:
        return Diagnosis("test", "", "")

    evidence = make_excerpt(culprit)
    signature = culprit.signature
    if signature is None:
        return Diagnosis("test", "", evidence)
    if signature.meaning == ruled_out:
        return Diagnosis("test", f"{ruled_out} on other cards as well", evidence, seen_on_other_cards=True)
    return Diagnosis(
        signature.cause,
        signature.meaning,
        evidence,
        devices=find_accused_devices(reports, text),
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
