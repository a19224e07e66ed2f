"""Decide which faults become findings, by comparing the verdicts of several versions."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from cardlane.checks.rule import make_finding
from cardlane.checks.values import Location
from cardlane.findings import Finding
from cardlane.phrases import name_some
from cardlane.upgrade.analysis.rules.abstract import ABSTRACT_RULE
from cardlane.upgrade.analysis.rules.calls import CALL_RULE, UNPACKING_RULE
from cardlane.upgrade.analysis.rules.signatures import REPLACED
from cardlane.upgrade.analysis.rules.verdict import Fault, Key, Verdict

MOST_FAULTS_IN_MESSAGE = 4
# If such a use seems to fail with the other version too, we have probably misread it.
_RULES_WITH_ONE_ANSWER = (CALL_RULE, UNPACKING_RULE, ABSTRACT_RULE)


class Judgement(NamedTuple):
    """All verdicts for one version."""

    label: str
    verdicts: Mapping[Key, Verdict]


def find_new_faults(old: Judgement, new: Judgement) -> Iterator[Finding]:
    """Yield what fails with the new version, and not with the old."""
    for key, verdict in new.verdicts.items():
        before = old.verdicts.get(key)
        if before is None:
            faults = [fault for fault in verdict.faults if fault.is_certain]
        else:
            faults = _select_new(verdict, before)
        faults = _drop_excused(faults)
        if faults:
            yield _make_finding(verdict, faults, new.label, [old])


def count_old_errors(old: Judgement, new: Judgement) -> int:
    """Count the uses that surely fail with both versions."""
    count = 0
    for key, verdict in new.verdicts.items():
        before = old.verdicts.get(key)
        if before and not _select_new(verdict, before):
            count += bool(_drop_excused([fault for fault in verdict.faults if fault.is_certain and fault.is_error]))
    return count


def find_all_faults(judgements: Sequence[Judgement]) -> Iterator[Finding]:
    """Yield what surely fails with one of the versions, and what fails with one and works with another."""
    reported: set[Key] = set()
    # A use is reported once, for the last version with which it fails.
    for judgement in reversed(judgements):
        others = [other for other in judgements if other is not judgement]
        for key, verdict in judgement.verdicts.items():
            if not verdict.faults or key in reported:
                continue
            faults = [fault for fault in verdict.faults if fault.is_certain]
            for other in others:
                if key in other.verdicts:
                    faults += _select_new(verdict, other.verdicts[key])
            faults = _drop_excused(faults)
            if faults:
                reported.add(key)
                yield _make_finding(verdict, faults, judgement.label, others)


def _select_new(verdict: Verdict, other: Verdict) -> list[Fault]:
    """Return the faults that another version doesn't have, or has only as a warning."""
    if other.is_compiled:
        return []
    errors = {fault.text for fault in other.faults if fault.is_error}
    known = {fault.text for fault in other.faults}
    faults = [
        fault for fault in verdict.faults if fault.text not in known or (fault.is_error and fault.text not in errors)
    ]
    if errors and verdict.key.rule in _RULES_WITH_ONE_ANSWER:
        return [fault for fault in faults if fault.is_certain]
    return faults


def _drop_excused(faults: Sequence[Fault]) -> list[Fault]:
    return [fault for fault in faults if not (fault.find_excuse and fault.find_excuse())]


def _make_finding(verdict: Verdict, faults: Sequence[Fault], label: str, others: Sequence[Judgement]) -> Finding:
    errors = [fault for fault in faults if fault.is_error]
    faults = errors or faults
    texts = list(dict.fromkeys(fault.text for fault in faults))
    texts[1:] = [text.removeprefix(REPLACED) for text in texts[1:]]
    notes = [fault.evidence for fault in faults if fault.evidence][:1]
    for other in others:
        before = other.verdicts.get(verdict.key)
        if before and before.place:
            notes.append(f"{other.label}: {before.place}")
    if verdict.place:
        notes.append(f"{label}: {verdict.place}")

    cause = f"in {label} {name_some(texts, MOST_FAULTS_IN_MESSAGE)}"
    if notes:
        cause += f" ({'; '.join(notes)})"
    location = Location(verdict.key.path, verdict.key.line)
    cure = faults[0].cure or verdict.cure
    return make_finding(verdict.key.rule, location, verdict.subject, cause, cure, is_warning=not errors)
