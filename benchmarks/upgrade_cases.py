"""Score `cardlane upgrade` on labelled cases: `python benchmarks/upgrade_cases.py CLONE CASES.json`.

A case has the keys `commit`, `from`, `to`, `path`, `line` and `real`. It is reported if a finding is on its very line.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

from clones import CARDLANE, copy_of


def main(clone: str, cases_file: str) -> None:
    cases_by_upgrade = defaultdict(list)
    for case in json.loads(Path(cases_file).read_bytes()):
        cases_by_upgrade[case["commit"], case["from"], case["to"]].append(case)

    # For the real cases and for the look-alikes, the severities on each case's line.
    severities: dict[bool, list[set[str]]] = {True: [], False: []}
    with copy_of(clone) as copy:
        for (commit, old, new), cases in cases_by_upgrade.items():
            copy.start_at(commit)
            done = copy.attempt(*CARDLANE, "upgrade", "vllm", f"--from={old}", f"--to={new}", "--format=json")
            if done.returncode > 1:
                sys.exit(done.stderr)
            findings = json.loads(done.stdout)
            for case in cases:
                found = {it["severity"] for it in findings if (it["path"], it["line"]) == (case["path"], case["line"])}
                severities[case["real"]].append(found)
                if case["real"] and not found:
                    print(f"missed: {commit} {case['path']}:{case['line']}")
                elif not case["real"] and "error" in found:
                    print(f"false error: {commit} {case['path']}:{case['line']}")

    for is_real, name in ((True, "real cases"), (False, "look-alikes")):
        results = severities[is_real]
        errors = sum("error" in found for found in results)
        warnings = sum(found == {"warning"} for found in results)
        print(f"{len(results)} {name}: {errors} errors, {warnings} warnings")


if __name__ == "__main__":
    main(*sys.argv[1:])
