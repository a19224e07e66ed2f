"""Read unittest's summaries in a command's log. A script may exit with 0 though no test has run, or one has failed."""

import re

# As in "Ran 3 tests in 0.002s", an empty line, and "OK (skipped=3)".
SUMMARY = re.compile(
    r"^Ran (\d{1,9}) tests? in [\d.]+s\r?\n\r?\n(?:OK|NO TESTS RAN)(?: \(skipped=(\d{1,9})[^\n]*)?\r?$", re.MULTILINE
)
FAILURE = re.compile(r"^Ran \d+ tests? in [\d.]+s\r?\n\r?\nFAILED \(", re.MULTILINE)


def has_unittest_failure(log: str) -> bool:
    """Tell whether one of unittest's summaries reports a failure."""
    return FAILURE.search(log) is not None


def explain_idle_unittest(log: str) -> str | None:
    """Say why unittest has run no test. Return None if it has run one, or if the log isn't unittest's."""
    summaries = [(int(found), int(skipped or 0)) for found, skipped in SUMMARY.findall(log)]
    if not summaries or any(found > skipped for found, skipped in summaries):
        return None
    if any(skipped for _, skipped in summaries):
        return "unittest skipped every test"
    return "unittest found no test"
