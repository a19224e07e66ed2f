"""`check` on labelled faults from a project's history: `python benchmarks/check_faults.py CLONE FAULTS.json`."""

import json
import sys
from pathlib import Path
from typing import Any

from clones import CARDLANE, copy_of

# A finding counts where it is this near to the labelled line. For `never-run` the line is only a hint.
NEARBY_LINES = 12


def is_reported(case: dict[str, Any], findings: list[dict[str, Any]]) -> bool:
    lines = [it["line"] for it in findings if (it["rule"], it["path"]) == (case["rule"], case["path"])]
    if case["rule"] == "never-run" and not case.get("one_test"):
        return bool(lines)
    return any(abs(line - case["line"]) <= (0 if case["rule"] == "missing-target" else NEARBY_LINES) for line in lines)


def main(clone: str, faults: str) -> None:
    cases = json.loads(Path(faults).read_text())
    reported = {True: 0, False: 0}
    with copy_of(clone) as copy:
        for case in cases:
            copy.start_at(case["commit"])
            if "lane_cards" in case:
                with open(copy.folder / "pyproject.toml", "a") as config:
                    config.write(
                        f'\n[tool.cardlane.lanes.main]\ncards = {case["lane_cards"]}\npaths = "{case["path"]}"\n'
                    )
            done = copy.attempt(*CARDLANE, "check", "--format=json", case["path"])
            if done.returncode > 1:
                sys.exit(done.stderr)
            reported[case["fault"]] += (is_found := is_reported(case, json.loads(done.stdout)))
            if is_found != case["fault"]:
                print(
                    "false alarm:" if is_found else "missed:",
                    *(case[key] for key in ("rule", "commit", "path", "line")),
                )
    total = sum(case["fault"] for case in cases)
    print(f"{reported[True]} of {total} faults found; {reported[False]} of {len(cases) - total} look-alikes reported")


if __name__ == "__main__":
    main(*sys.argv[1:])
